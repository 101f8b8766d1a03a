"""What only a GPU can show: make test-gpu."""

import numpy as np
import pytest

from dataprep.converters import convert
from dataprep.readers import ImageNetReader, InriaReader, VolumeReader
from tests.support import cubes, tiles

pytestmark = pytest.mark.gpu


def batches(shards, format="tfrecord", **options):
    return list(ImageNetReader(shards[format], batch_size=5, size=48, workers=2, **options))


@pytest.fixture
def cuda(torch):
    if not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_the_cpu_backend_uploads_and_normalises(cuda, shards, dtype, layout):
    options = {"backend": "cpu", "dtype": dtype, "layout": layout}
    for found, expected in zip(batches(shards, **options), batches(shards, output="numpy", **options), strict=True):
        for key, value in found.items():
            assert value.is_cuda
            np.testing.assert_allclose(value.cpu().numpy(), expected[key], atol=2e-3, strict=True)


@pytest.mark.parametrize("format", ["tfrecord", "npy"])
@pytest.mark.parametrize("decode", ["mixed", "cpu"])
def test_dali_gives_on_the_gpu_what_it_gives_on_the_cpu(cuda, dali, shards, format, decode):
    on_gpu = batches(shards, format, backend="dali", decode=decode)
    for found, expected in zip(on_gpu, batches(shards, format, backend="dali", output="numpy"), strict=True):
        assert found["image"].is_cuda
        assert np.abs(found["image"].cpu().numpy() - expected["image"]).mean() < 0.04
        assert found["label"].tolist() == expected["label"].tolist()


def test_tensorflow_takes_dalis_gpu_memory(tf, dali, shards):
    if not tf.config.list_physical_devices("GPU"):
        pytest.skip("TensorFlow sees no GPU")
    for found, expected in zip(batches(shards, output="tf"), batches(shards, output="numpy"), strict=True):
        assert "GPU" in found["image"].device
        assert np.abs(found["image"].numpy() - expected["image"]).mean() < 0.04


def test_inria_augments_on_the_gpu_as_on_the_cpu(cuda, tmp_path, out):
    convert("inria", tiles.draw(tmp_path / "raw"), out, workers=1, patch=16)
    on_gpu, on_cpu = (InriaReader(out, batch_size=5, workers=0, device=device) for device in ("cuda", "cpu"))
    for found, expected in zip(on_gpu, on_cpu, strict=True):
        for key in ("image", "mask"):
            assert found[key].is_cuda
            np.testing.assert_allclose(found[key].cpu(), expected[key], atol=1e-6)


def test_volumes_turn_on_the_gpu_as_on_the_cpu(cuda, dali, tmp_path, out):
    cubes.save(tmp_path / "x", "npy", cubes.random_volume(0, (9, 10, 11, 4)))
    convert("volumes", tmp_path / "x.npy", out, workers=1)
    options = {"batch_size": 8, "crop": 4, "samples": 200, "vectors": {"data": (1, 2, 3)}}
    on_gpu, on_cpu = VolumeReader(out, backend="dali", **options), VolumeReader(out, output="numpy", **options)
    for found, expected in zip(on_gpu, on_cpu, strict=True):
        assert found["data"].is_cuda
        np.testing.assert_array_equal(found["data"].cpu(), expected["data"])
