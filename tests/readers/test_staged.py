"""The device stage on the CPU: its values must be those that NumPy and OpenCV give without it."""

import threading

import numpy as np
import pytest

from dataprep.converters import convert
from dataprep.core import DataError
from dataprep.readers import CocoReader, VolumeReader
from dataprep.readers.classification import dali_backend as dali_photos
from dataprep.readers.outputs.base import Output
from dataprep.readers.outputs.stage import delivered
from dataprep.readers.volumes import dali_backend as dali_volumes
from tests.support.reader_modes import MODES, assert_same_batches

# JAX compiles each operation for each shape, so most modes are slow there.
QUICK_IN_JAX = ("imagenet", "records")


@pytest.mark.parametrize("name", MODES)
def test_pytorch(torch, open_mode, name):
    def is_placed(tensor):
        return torch.is_tensor(tensor) and tensor.is_contiguous()

    assert_same_batches(open_mode(name, "torch"), open_mode(name), MODES[name].gap, is_placed)


@pytest.mark.parametrize("name", MODES)
def test_tensorflow(tf, open_mode, name):
    assert_same_batches(open_mode(name, "tf"), open_mode(name), MODES[name].gap, tf.is_tensor)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK_IN_JAX else pytest.mark.slow) for name in MODES]
)
def test_jax(jax, open_mode, name):
    found = open_mode(name, "jax")
    assert_same_batches(found, open_mode(name), MODES[name].gap, lambda array: isinstance(array, jax.Array))


def test_bfloat16_is_float32_rounded(torch, open_mode):
    for found, expected in zip(open_mode("inria", "torch", dtype="bfloat16"), open_mode("inria"), strict=True):
        assert torch.equal(found["image"], torch.from_numpy(expected["image"]).bfloat16())


@pytest.mark.parametrize("output", ["torch", "tf", "jax"])
@pytest.mark.parametrize("name", ["imagenet-eval-short", "volumes", "volumes-float16"])
def test_dalis_tensors_are_taken_through_dlpack(torch, tf, jax, dali, open_mode, name, output, monkeypatch):
    expected = list(open_mode(name, backend="dali"))
    for module in (dali_photos, dali_volumes):
        monkeypatch.setattr(module, "output_of", lambda batch, gpu: batch.as_tensor())  # As on a card.
    own = {"torch": torch.Tensor, "tf": tf.Tensor, "jax": jax.Array}[output]
    assert_same_batches(open_mode(name, output, backend="dali"), expected, 0, lambda tensor: isinstance(tensor, own))


@pytest.mark.slow
def test_real_pictures_at_the_default_size(torch, samples, out):
    convert("coco", samples / "coco", out, workers=1, splits="val")
    there, here = (
        CocoReader(out, "val", mode="train", batch_size=2, limit=6, output=name, device="cpu")
        for name in ("torch", "numpy")
    )
    there._outputs.rehearses = True
    assert_same_batches(there, here, MODES["coco-train"].gap, torch.is_tensor)


def staged():
    output = Output()
    output.is_staged = True
    return output


def test_a_loaders_error_comes_after_the_batches_before_it():
    def loaded():
        yield from ((number, np.full(2, number)) for number in range(3))
        raise DataError("The fourth is bad.")

    batches = delivered(loaded(), staged())
    assert [next(batches)[1].tolist() for _ in range(3)] == [[0, 0], [1, 1], [2, 2]]
    with pytest.raises(DataError, match="fourth"):
        next(batches)


def test_leaving_a_loop_ends_the_stages_thread_and_keeps_the_position(torch, open_mode):
    before, reader = set(threading.enumerate()), open_mode("imagenet", "torch")
    for _ in reader:
        break
    assert (set(threading.enumerate()) - before, reader.state_dict()["samples"]) == (set(), 3)


def test_jax_refuses_a_number_that_it_would_cut(jax, open_mode):
    reader = open_mode("records", "jax", transform=lambda record, rng: {"id": np.int64(2**40)})
    with pytest.raises(DataError, match=r"(?s)1099511627776.*jax_enable_x64"):
        list(reader)


@pytest.mark.parametrize("stored", ["float16", "float32", "float64", "int16"])
def test_both_backends_round_volumes_to_float16_alike(dali, stored, tmp_path, out):
    # float16 has only the even numbers here, so the odd ones are ties. The last becomes one in float32.
    given = np.resize([2049, 2051, -2049, 3, 0, 2049.00001], (3, 3, 3))
    given = given if stored == "float64" else given.astype(np.float32).astype(stored)
    np.save(tmp_path / "x.npy", given)
    convert("volumes", tmp_path / "x.npy", out, workers=1)
    for backend in ("cpu", "dali"):
        options = {"crop": 3, "training": False, "dtype": "float16", "output": "numpy", "backend": backend}
        [batch] = VolumeReader(out, batch_size=1, **options)
        expected = np.resize(np.array([2048, 2052, -2048, 3, 0, 2048], np.float16), (1, 1, 3, 3, 3))
        np.testing.assert_array_equal(batch["data"], expected, backend, strict=True)
