import pytest

from tests.support.reader_modes import MODES, assert_same_batches

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("number", [0, 1])
@pytest.mark.parametrize("name", MODES)
def test_batches_equal_the_cpus(jax, card_among, open_mode, name, number):
    cards = [each for each in jax.local_devices() if each.platform == "gpu"]
    device = card_among(len(cards), number)
    place = jax.local_devices(backend="cpu")[0] if device == "cpu" else cards[number]
    found = open_mode(name, "jax", device)
    assert_same_batches(found, open_mode(name), MODES[name].gap, lambda array: array.devices() == {place})
