import json
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from dataprep.converters import convert
from dataprep.core import DataError, MissingExtraError, UsageError, read_ledger
from dataprep.indexers import index
from dataprep.readers import ImageNetReader, dali_reader_arguments, open_split
from dataprep.readers.classification.dali_backend import DaliBackend
from dataprep.readers.classification.recipes import make_recipe, random_windows
from tests.support import imagenet
from tests.support.files import dataprep, put
from tests.support.pictures import decoded, distance, encoded, noise
from tests.support.reader_contract import ReaderRecipe, RecordContract

SMALL = {"size": 32, "output": "numpy", "workers": 1}


def one_batch(path, split="val", count=7, **options):
    [batch] = ImageNetReader(path, split, batch_size=count, **SMALL | options)
    return batch


class TestContract(RecordContract):
    @pytest.fixture(params=["tfrecord-cpu", "tfrecord-dali", "ofrecord-cpu", "npy-cpu", "npy-dali", "webdataset-cpu"])
    def recipe(self, request, shards):
        format, backend = request.param.split("-")
        if backend == "dali":
            request.getfixturevalue("dali")
        return ReaderRecipe(ImageNetReader, shards[format], shards["other"], 23, SMALL | {"backend": backend})


def sources(pictures, path, split):
    return [pictures / entry.source for entry in read_ledger(path, split)]


@pytest.mark.parametrize("format", ["tfrecord", "ofrecord", "npy", "webdataset"])
def test_evaluation_equals_pillows_resize_and_crop(format, backend, pictures, shards):
    batch = one_batch(shards[format], backend=backend, dtype="uint8", size=28, resize=32)
    for image, label, path in zip(
        batch["image"], batch["label"], sources(pictures, shards[format], "val"), strict=True
    ):
        source = Image.fromarray(decoded(path.read_bytes(), "RGB"))
        side = min(source.size) * 28 / 32
        box = [(length + sign * side) / 2 for sign in (-1, 1) for length in source.size]
        assert distance(image, source.resize((28, 28), Image.Resampling.BILINEAR, box)) < 4  # Half a pixel's shift.
        assert "abc"[label] == path.parent.name
    classes = ImageNetReader(shards[format], batch_size=1, output="numpy").classes
    assert [(entry.label, entry.name) for entry in classes] == [(0, "a"), (1, "b"), (2, "c")]


@pytest.mark.parametrize("size", [16, 96])
def test_training_shows_the_window_that_the_plan_drew(size, backend, pictures, shards):
    batch = one_batch(shards["tfrecord"], "train", 23, backend=backend, dtype="uint8", size=size, seed=7)
    paths = sources(pictures, shards["tfrecord"], "train")
    images = [Image.fromarray(decoded(paths[number].read_bytes(), "RGB")) for number in batch["index"]]
    windows, flips = random_windows(
        make_recipe("nvidia", {}), np.array([i.size[::-1] for i in images]), 7, 0, batch["index"]
    )
    assert 4 < flips.sum() < 19
    for found, image, (top, left, height, width), flip in zip(batch["image"], images, windows, flips, strict=True):
        expected = image.crop((left, top, left + width, top + height)).resize((size, size), Image.Resampling.BILINEAR)
        assert distance(found[:, ::-1] if flip else found, expected) < 4


@pytest.mark.parametrize("name", ["nvidia", "oneflow", "torchvision"])
def test_windows_keep_to_the_recipe(name):
    recipe, sizes = make_recipe(name, {}), np.tile([375, 500], (4000, 1))
    windows, flips = random_windows(recipe, sizes, 0, 0, np.arange(4000))
    area, aspect = windows[:, 2:].prod(1) / (375 * 500), windows[:, 3] / windows[:, 2]
    assert (area.min(), aspect.min(), aspect.max()) == pytest.approx((recipe.area[0], *recipe.aspect), abs=0.02)
    assert (windows[:, :2].min(), (windows[:, :2] + windows[:, 2:]).max(0).tolist()) == (0, [375, 500])
    assert (area.max() > 0.85, flips.mean()) == (True, pytest.approx(0.5, abs=0.03))
    [thin], _ = random_windows(recipe, np.array([[2, 4000]]), 0, 0, np.arange(1))
    assert thin[[0, 2]].tolist() == [0, 2]


def test_resizing_is_antialiased(backend, tmp_path, out):
    stripes = np.tile(np.array([0, 0, 255], np.uint8), (300, 100))
    put(tmp_path / "raw/val/a/x.jpg", encoded(Image.fromarray(stripes), quality=100))
    convert("imagenet", tmp_path / "raw", out, workers=1)
    [image] = one_batch(out, count=1, backend=backend, dtype="uint8")["image"]
    assert np.abs(image[:, 1:-1] - 85.0).max() < 25  # A box of 8 pixels leaves 21; no filter, 85 or more.


@pytest.mark.parametrize(
    ("options", "mean", "std", "channels_first"),
    [
        ({}, [121, 115, 100], [70, 68, 71], False),
        ({"recipe": "oneflow"}, [123.68, 116.779, 103.939], [58.393, 57.12, 57.375], True),
        (
            {"recipe": "torchvision"},
            np.multiply([0.485, 0.456, 0.406], 255),
            np.multiply([0.229, 0.224, 0.225], 255),
            True,
        ),
        ({"mean": (1, 2, 3), "std": (40, 50, 60), "layout": "NCHW"}, [1, 2, 3], [40, 50, 60], True),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", np.float16])
def test_normalisation_and_layout(options, mean, std, channels_first, dtype, backend, shards):
    pixels = one_batch(shards["tfrecord"], backend=backend, dtype="uint8")["image"]
    found = one_batch(shards["tfrecord"], backend=backend, dtype=dtype, **options)["image"]
    expected = (pixels - np.array(mean)) / std
    assert (found.dtype, found.flags.c_contiguous, found.flags.writeable) == (dtype, True, True)
    np.testing.assert_allclose(found, expected.transpose(0, 3, 1, 2) if channels_first else expected, atol=4e-3)


def test_pytorch_and_tensorflow_get_the_same_values(torch, tf, backend, shards):
    expected = one_batch(shards["tfrecord"], backend=backend)
    for output, kind in ((None, torch.Tensor), ("tf", tf.Tensor)):
        batch = one_batch(shards["tfrecord"], backend=backend, output=output, device="cpu")
        assert all(isinstance(value, kind) for value in batch.values())
        np.testing.assert_equal({key: value.numpy() for key, value in batch.items()}, expected)


def test_as_a_tf_dataset(tf, backend, shards):
    reader = ImageNetReader(shards["tfrecord"], batch_size=5, backend=backend, **SMALL)
    dataset = reader.as_dataset(step=2).prefetch(2)
    assert dataset.element_spec["image"] == tf.TensorSpec((5, 32, 32, 3), tf.float32)
    np.testing.assert_equal(list(dataset.as_numpy_iterator()), list(reader)[2:])
    np.testing.assert_equal(list(dataset.as_numpy_iterator()), list(reader))
    reader.set_epoch(1)
    np.testing.assert_equal(list(dataset.as_numpy_iterator()), list(reader))


def test_a_transform_replaces_the_augmentation(shards):
    def transform(sample, rng):
        return sample | {"image": sample["image"][:9, :8], "height": len(sample["image"]), "draw": rng.random()}

    first, second = (one_batch(shards["tfrecord"], "train", 23, transform=transform, workers=w) for w in (1, 2))
    np.testing.assert_equal(first, second)
    assert (first["image"].shape, len(set(first["draw"])), first["height"].min() >= 60) == ((23, 9, 8, 3), 23, True)
    with pytest.raises(UsageError, match="of one size"):
        one_batch(shards["tfrecord"], transform=lambda sample, rng: sample)
    with pytest.raises(UsageError, match='backend="cpu"'):
        one_batch(shards["tfrecord"], transform=transform, backend="dali")


def write_like_upstream(tf, folder, images, first_label=1):
    folder.mkdir()
    with tf.io.TFRecordWriter(str(folder / "validation-00000-of-00001")) as writer:
        for label, data in enumerate(images, first_label):
            feature = {
                "image/encoded": {"bytes_list": {"value": [data]}},
                "image/class/label": {"int64_list": {"value": [label]}},
            }
            writer.write(tf.train.Example(features={"feature": feature}).SerializeToString())
    index(folder)
    return folder


def test_upstreams_shards_with_their_irregular_images(tf, backend, tmp_path):
    expected = imagenet.irregular(tmp_path / "raw")
    folder = write_like_upstream(
        tf, tmp_path / "theirs", [(tmp_path / f"raw/train/{k}/x.JPEG").read_bytes() for k in expected]
    )
    batch = one_batch(folder, count=6, backend=backend, dtype="uint8", size=48, resize=48)
    assert batch["label"].tolist() == list(range(6))
    for image, pixels in zip(batch["image"], expected.values(), strict=True):
        assert distance(image, pixels[:, 8:56]) < 2


@pytest.mark.parametrize(
    ("second", "first_label", "words"),
    [
        (encoded(noise(40, 40))[:900], 1, "record 1: .*cut short"),
        (b"junk", 1, "record 1: not an image"),
        (b"", 0, "record 0: its label is 0"),
    ],
    ids=["cut", "junk", "labels from 0"],
)
def test_upstreams_bad_records_are_named(second, first_label, words, tf, backend, tmp_path):
    folder = write_like_upstream(tf, tmp_path / "theirs", [encoded(noise(40, 40)), second], first_label)
    with pytest.raises(DataError, match=f"validation-00000-of-00001, {words}"):
        one_batch(folder, count=2, backend=backend)


def test_without_dali(shards, monkeypatch):
    monkeypatch.setitem(sys.modules, "nvidia.dali", None)
    assert ImageNetReader(shards["npy"], batch_size=1, output="numpy").backend == "cpu"
    with pytest.raises(MissingExtraError, match=r"\[dali\]"):
        ImageNetReader(shards["npy"], batch_size=1, output="numpy", backend="dali")


@pytest.mark.parametrize("format", ["tfrecord", "npy"])
@pytest.mark.parametrize("decode_on_gpu", [True, False])
def test_the_gpu_graphs_can_be_defined(dali, format, decode_on_gpu, shards, monkeypatch):
    pending, devices = [], {}
    monkeypatch.setattr(dali.Pipeline, "set_outputs", lambda _, output: pending.append(output))
    loader = ImageNetReader(shards[format], batch_size=2, **SMALL)._loader
    DaliBackend(loader, "float16", 1, 2, decode_on_gpu).pipeline(lambda: None, gpu=0)
    while pending:
        operator = pending.pop().source
        devices[getattr(operator._op, "schema_name", "")] = operator._op.device
        pending += operator.inputs
    assert (devices["CropMirrorNormalize"], devices["Resize"]) == ("gpu", "gpu" if decode_on_gpu else "cpu")
    assert devices.get("decoders__ImageSlice") == (None if format == "npy" else "mixed" if decode_on_gpu else "cpu")


@pytest.mark.filterwarnings("ignore")
def test_the_arguments_for_dalis_own_reader(dali, torch, shards):
    from nvidia.dali.plugin.pytorch import DALIGenericIterator, LastBatchPolicy

    def graph(rank):
        features = {"image/height": dali.tfrecord.FixedLenFeature([1], dali.tfrecord.int64, -1)}
        arguments = dali_reader_arguments(shards["tfrecord"], "train", rank=rank, world_size=3, training=False)
        return dali.fn.readers.tfrecord(features=features, name="reader", **arguments)["image/height"]

    epochs = []
    for rank in range(3):
        pipeline = dali.pipeline_def(partial(graph, rank), batch_size=3, num_threads=1, device_id=None)()
        batches = DALIGenericIterator(
            pipeline, ["height"], reader_name="reader", last_batch_policy=LastBatchPolicy.PARTIAL
        )
        epochs.append([batch["height"].flatten().tolist() for [batch] in batches])

    assert [len(epoch) for epoch in epochs] == [3, 3, 3]
    assert [h for epoch in epochs for batch in epoch for h in batch] == [
        r["image/height"] for r in open_split(shards["tfrecord"])
    ]
    with pytest.raises(UsageError, match="TFRecord only"):
        dali_reader_arguments(shards["ofrecord"], "train")


@pytest.mark.slow
def test_two_torchrun_ranks_finish_an_uneven_epoch_and_one_resumes(torch, shards, tmp_path, monkeypatch):
    # Ranks meet through files, so that nothing listens beyond the loopback interface.
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    monkeypatch.setenv("TORCH_DISABLE_SHARE_RDZV_TCP_STORE", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")

    def train(ranks, *arguments):
        launcher = [
            f"--nproc-per-node={ranks}",
            "--local-addr=127.0.0.1",
            "--rdzv-backend=c10d",
            "--rdzv-conf=store_type=file",
        ]
        script = [Path("examples/train_imagenet.py").absolute(), shards["tfrecord"], "--batch-size=5", *arguments]
        meeting = [
            f"--rdzv-endpoint={tmp_path}/launch{ranks}",
            *script,
            f"--init-method=file://{tmp_path}/group{ranks}",
        ]
        command = [sys.executable, "-m", "torch.distributed.run", *launcher, *meeting]
        result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=200)
        assert result.returncode == 0, result.stderr
        return re.findall(r"epoch (\d): trained on (\d+)", result.stdout)

    assert train(2, "--stop-after=4") == [("0", "23"), ("1", "10")]
    assert train(1) == [("1", "13")]


@pytest.mark.parametrize("flags", [["--backend=cpu"], ["--synthetic"]])
@pytest.mark.slow
def test_the_bench_command(flags, shards):
    timing = json.loads(
        dataprep("bench", shards["npy"], "--steps=5", "--warmup=1", "--batch-size=8", "--json", *flags).stdout
    )
    assert timing["samples_per_second"] > 0 < timing["step_ms"]["p50"] <= timing["step_ms"]["p99"]
