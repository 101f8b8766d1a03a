"""What only a GPU can show: make test-gpu."""

import numpy as np
import pytest

from dataprep.readers import ImageNetReader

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
