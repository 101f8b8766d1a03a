import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from dataprep.core.imaging.pixels import opened_image
from tests.support.pictures import encoded, noise


@pytest.fixture
def large(monkeypatch):
    """An image that Pillow warns of. The suite turns warnings into errors."""
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 50)
    return encoded(noise(8, 8, 0))


def test_threads_that_overlap_silence_only_themselves(large):
    first_in, second_in, checked, first_out = (threading.Event() for _ in range(4))

    def hold(entered, leave):
        with opened_image(large):
            entered.set()
            assert leave.wait(10)
            warnings.warn("odd metadata", stacklevel=1)

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(hold, first_in, checked)
        assert first_in.wait(10)
        second = pool.submit(hold, second_in, first_out)
        assert second_in.wait(10)
        with pytest.raises(UserWarning):
            warnings.warn("meanwhile", stacklevel=1)
        checked.set()
        first.result()
        first_out.set()
        second.result()
    with pytest.raises(UserWarning):
        warnings.warn("afterwards", stacklevel=1)


def test_a_later_filter_holds_for_the_program_and_not_for_us(large, tmp_path):
    (path := tmp_path / "large.jpg").write_bytes(large)
    for _ in range(2):
        warnings.simplefilter("error", Image.DecompressionBombWarning)
        with opened_image(large) as image:
            assert image.size == (8, 8)
    with pytest.raises(Image.DecompressionBombWarning), path.open("rb") as file:
        Image.open(file)
