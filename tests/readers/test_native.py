"""ImageNetReader gives the same batches with its C code as without."""

import os
import pickle

import numpy as np
import pytest

from dataprep.core import DataError
from dataprep.core.imaging import crops
from dataprep.readers import ImageNetReader
from dataprep.readers.classification import cpu_backend
from dataprep.readers.classification.cpu_images import decode_window
from dataprep.readers.classification.recipes import make_recipe, random_windows
from dataprep.readers.classification.samples import SampleLoader
from tests.support.files import copy_tree
from tests.support.pictures import encoded, noise

pytestmark = pytest.mark.skipif(not crops.IS_COMPILED, reason="it needs a C compiler and x86-64 with AVX2")

OPTIONS = {"batch_size": 40, "size": 224, "output": "numpy", "workers": 4, "backend": "cpu"}


def whole(path, **options):
    [batch] = ImageNetReader(path, **OPTIONS | options)
    return {key: values.tobytes() for key, values in batch.items()}


def counted(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or original(*given))
    return calls


@pytest.mark.parametrize("format", ["tfrecord", "ofrecord", "webdataset"])
@pytest.mark.parametrize(
    "options", [{}, {"training": False, "layout": "NCHW", "dtype": "float16"}, {"cache": "memory"}]
)
def test_python_takes_only_the_progressive_file(format, options, shards, monkeypatch):
    reads, decodes = counted(monkeypatch, SampleLoader, "_read"), counted(monkeypatch, cpu_backend, "decode_window")
    compiled = whole(shards[format], batch_size=23, **options)
    assert (len(reads), len(decodes)) == (0, 1)
    monkeypatch.setattr(crops, "IS_COMPILED", False)
    assert whole(shards[format], batch_size=23, **options) == compiled
    assert (len(reads), len(decodes)) == (23, 24)


def test_runs_of_a_batch_and_smaller_scales_change_nothing(shards, monkeypatch):
    compiled = whole(shards["tfrecord"], size=40)
    monkeypatch.setattr(crops, "IS_COMPILED", False)
    assert whole(shards["tfrecord"], size=40, workers=1) == compiled


def test_tensorflows_records_with_other_keys_and_odd_images(tf, tmp_path, monkeypatch):
    images = [encoded(noise(30, 20, seed)) for seed in range(4)]
    images += [encoded(noise(30, 20), "PNG"), encoded(noise(30, 20), orientation=6)]
    with tf.io.TFRecordWriter(str(tmp_path / "x-train.tfrecord-00000-of-00001")) as writer:
        for image, label in zip(images, (0, -1, 300, 2**40, 1, 2), strict=True):
            example = tf.train.Example()
            example.features.feature["image"].bytes_list.value.append(image)
            example.features.feature["label"].int64_list.value.append(label)
            writer.write(example.SerializeToString())
    options = {"key_map": "tfds", "batch_size": 6, "shuffle": False, "size": 16}
    reads = counted(monkeypatch, SampleLoader, "_read")
    compiled = whole(tmp_path, **options)
    assert [index for _, index in reads] == [4, 5]
    assert np.frombuffer(compiled["label"], np.int64).tolist() == [0, -1, 300, 2**40, 1, 2]
    monkeypatch.setattr(crops, "IS_COMPILED", False)
    assert whole(tmp_path, **options) == compiled


def test_a_touched_shard_returns_to_c_and_a_changed_one_is_refused(shards, tmp_path, monkeypatch):
    path = copy_tree(shards["tfrecord"], tmp_path / "copy")
    reader = ImageNetReader(path, **OPTIONS | {"size": 16, "workers": 1, "training": False})
    [before], shard = reader, next(path.glob("train-*"))
    os.utime(shard, (1, 1))
    [touched] = reader
    reads = counted(monkeypatch, SampleLoader, "_read")
    [after] = pickle.loads(pickle.dumps(reader))
    assert (before["image"].tobytes(), reads) == (touched["image"].tobytes(), [])
    assert np.array_equal(before["image"], after["image"])
    shard.write_bytes(shard.read_bytes()[:-1] + b"?")
    with pytest.raises(DataError, match="replaced or changed"):
        list(reader)


def test_batches_that_are_kept_are_not_overwritten(shards, backend):
    def epoch():
        return ImageNetReader(shards["tfrecord"], **OPTIONS | {"batch_size": 1, "size": 16, "backend": backend})

    assert [batch["image"].tobytes() for batch in list(epoch())] == [batch["image"].tobytes() for batch in epoch()]


@pytest.mark.parametrize("name", ["nvidia", "oneflow", "torchvision"])
@pytest.mark.parametrize("changes", [{}, {"tries": 1, "flip": False}, {"area": [0.9, 1], "aspect": np.array([2, 3])}])
def test_the_windows_are_numpys(name, changes, monkeypatch):
    rng, recipe = np.random.default_rng(0), make_recipe(name, changes)
    sizes, keys = (2 ** rng.uniform(0, 13, (5000, 2))).astype(np.int64), rng.integers(0, 1 << 45, 5000)
    compiled = random_windows(recipe, sizes, 7, 3, keys)
    monkeypatch.setattr(crops, "IS_COMPILED", False)
    assert all(map(np.array_equal, compiled, random_windows(recipe, sizes, 7, 3, keys)))


def test_a_tiny_window_is_found_in_a_tiny_image_at_a_smaller_scale():
    for side in range(2, 26):
        for corner in range(side - 1):
            assert decode_window(encoded(noise(side, side)), [corner, corner, *[side - corner] * 2], 1).shape == (
                1,
                1,
                3,
            )
