import numpy as np
import pytest

from dataprep.converters import convert
from dataprep.readers import ImageNetReader
from dataprep.readers.outputs.base import as_array
from dataprep.readers.outputs.choice import OUTPUTS
from tests.support.reader_modes import assert_same_batches

pytestmark = pytest.mark.gpu


@pytest.fixture(params=["torch", "tf", "jax"])
def output(request, dali):
    request.getfixturevalue(request.param)
    return request.param


@pytest.fixture(params=[0, 1])
def device(request, output, card_among):
    return card_among(len(OUTPUTS[output].gpus()), request.param)


def is_on(device):
    """PyTorch and JAX say `cuda:1`, and TensorFlow `GPU:1`."""
    return lambda tensor: device in str(tensor.device).lower().replace("gpu", "cuda")


@pytest.mark.parametrize("stored", [{}, {"size": 64}], ids=["jpeg", "npy"])
@pytest.mark.parametrize("decode", ["mixed", "cpu"])
def test_photos_are_near_the_cpus(output, device, drawn_shards, stored, decode, out):
    convert("imagenet", drawn_shards("photos").with_name("raw"), out, workers=1, **stored)
    options = {"batch_size": 3, "size": 48, "workers": 2, "backend": "dali", "decode": decode}
    on_card = list(ImageNetReader(out, output=output, device=device, **options))
    for found, expected in zip(on_card, ImageNetReader(out, output="numpy", **options), strict=True):
        assert is_on(device)(found["image"])
        assert np.abs(as_array(found["image"]) - expected["image"]).mean() < 0.04
        assert as_array(found["label"]).tolist() == expected["label"].tolist()


@pytest.mark.parametrize("name", ["volumes", "volumes-float16", "volumes-int16-padded"])
def test_volumes_equal_the_cpu_backends(output, device, open_mode, name):
    found = open_mode(name, output, device, backend="dali", samples=200)
    assert_same_batches(found, open_mode(name, samples=200), 0, is_on(device))


@pytest.mark.parametrize("name", ["volumes", "volumes-float16"])
def test_a_busy_consumer_reads_its_batch_before_dali_uses_the_memory_again(torch, dali, card_among, open_mode, name):
    device, found = card_among(torch.cuda.device_count()), []
    for batch in open_mode(name, "torch", device, backend="dali", samples=60):
        if device != "cpu":
            torch.cuda._sleep(10**8)
        found.append({key: tensor.clone() for key, tensor in batch.items()})
    assert_same_batches(found, open_mode(name, samples=60), 0, is_on(device))
