import multiprocessing

import numpy as np
import pytest
from PIL import Image

from dataprep.converters import convert
from dataprep.core import UsageError
from dataprep.readers import InriaReader, stitch_tiles
from tests.support.reader_contract import ReaderRecipe, RecordContract, digest
from tests.support.tiles import random_tile, write_pair

pytestmark = [pytest.mark.usefixtures("torch"), pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")]
IMAGE, MASK = random_tile(0)


@pytest.fixture(scope="module")
def aerial(tmp_path_factory):
    """Train is 23 patches in a row, and val the tile of IMAGE and MASK."""
    folder = tmp_path_factory.mktemp("aerial")
    write_pair(folder / "raw/train", "t1", *random_tile(1, 16, 16 + 22 * 12))
    write_pair(folder / "raw/val", "t2", IMAGE, MASK)
    write_pair(folder / "raw/test", "t3", IMAGE)
    patches = {"patch": 16, "stride": 12, "shards": 2}
    for name, options in (("npy", patches), ("tfrecord", patches | {"format": "tfrecord"}), ("whole", {"whole": True})):
        convert("inria", folder / "raw", folder / name, workers=1, **options)
    return folder


class TestContract(RecordContract):
    @pytest.fixture
    def recipe(self, aerial):
        return ReaderRecipe(InriaReader, aerial / "npy", aerial / "tfrecord", 23, {"output": "numpy", "workers": 0})


def open_whole(aerial, **options):
    return InriaReader(aerial / "whole", "val", **{"batch_size": 1, "workers": 0, "output": "numpy"} | options)


def many(reader, epochs):
    for epoch in range(epochs):
        reader.set_epoch(epoch)
        yield from reader


def symmetries(array):
    return [np.rot90(each, turns, (-2, -1)) for each in (array, array[..., ::-1]) for turns in range(4)]


@pytest.mark.parametrize(("crop", "count"), [(38, 8), (None, 4)])
def test_image_and_mask_stay_aligned_under_every_symmetry(crop, count, aerial):
    seen, corners = [], set()
    for batch in many(open_whole(aerial, training=True, crop=crop, normalize=None, brightness=0), 400):
        [[y, x]] = batch["offset"]
        source = np.vstack([IMAGE.transpose(2, 0, 1), MASK[None]])[:, y : y + (crop or 40), x : x + (crop or 50)]
        [which] = [
            k
            for k, each in enumerate(symmetries(source))
            if np.array_equal(each, np.vstack([*batch["image"], *batch["mask"]]))
        ]
        seen.append(which)
        corners.add((y, x))
    counts = np.unique(seen, return_counts=True)[1]
    assert (len(counts), counts.min() > 0.6 * 400 / count) == (count, True)
    assert corners == ({(y, x) for y in range(3) for x in range(13)} if crop else {(0, 0)})


@pytest.mark.parametrize("format", ["npy", "tfrecord"])
def test_stitched_evaluation_masks_are_the_source(format, aerial):
    pairs = []
    for rank in range(2):
        for batch in InriaReader(
            aerial / format, "val", batch_size=5, rank=rank, world_size=2, workers=1, device="cpu"
        ):
            pairs += zip(batch["index"], batch["mask"], strict=True)
            assert batch["tile"] == ["t2"] * 5
    np.testing.assert_array_equal(dict(stitch_tiles(aerial / format, "val", pairs))["t2"], MASK)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("normalize", "formula"),
    [
        (None, lambda x: x),
        ("zero_one", lambda x: x / 255),
        ("zero_centered", lambda x: x / 127.5 - 1),
        ("standard_score", lambda x: (x - x.mean()) / x.std(ddof=1)),
    ],
)
def test_normalisations(normalize, formula, channels, aerial):
    pixels = np.atleast_3d(Image.fromarray(IMAGE).convert("L") if channels == 1 else IMAGE).transpose(2, 0, 1)
    [batch] = open_whole(aerial, normalize=normalize, channels=channels)
    np.testing.assert_allclose(batch["image"][0], formula(pixels.astype(np.float64)), atol=1e-5)


def test_half_of_the_images_are_brightened(aerial):
    shifts = [
        batch["image"].mean() - IMAGE.mean() / 255
        for batch in many(open_whole(aerial, training=True, normalize="zero_one"), 100)
    ]
    assert set(np.abs(np.round(shifts, 3)).tolist()) == {0, 0.2}
    assert 0.07 < np.mean(shifts) < 0.13


@pytest.mark.parametrize("synthetic", [False, True])
@pytest.mark.parametrize(
    ("options", "image", "mask"),
    [
        ({"dtype": "float16"}, "float16", "float32"),
        ({"dtype": "bfloat16", "loss": "bce"}, "bfloat16", "bfloat16"),
        ({"mask_dtype": "int64"}, "float32", "int64"),
    ],
)
def test_types(options, image, mask, synthetic, aerial, torch):
    [batch] = open_whole(aerial, output="torch", synthetic=synthetic, **options)
    assert (batch["image"].dtype, batch["mask"].dtype) == (getattr(torch, image), getattr(torch, mask))


def test_the_test_split_and_an_overfit_subset(aerial):
    assert "mask" not in next(iter(InriaReader(aerial / "npy", "test", batch_size=2, workers=0)))
    [batch] = InriaReader(aerial / "npy", batch_size=4, workers=0, indices=[20, 3, 7])
    assert sorted(batch["index"][batch["valid"]].tolist()) == [3, 7, 20]
    for options in ({"indices": [23]}, {"indices": [1, 1]}, {"crop": 17}, {"channels": 2}):
        with pytest.raises(UsageError):
            InriaReader(aerial / "npy", batch_size=1, **options)


def test_persistent_workers_serve_every_pass_until_closed(aerial):
    options = {"batch_size": 4, "output": "numpy"}
    with InriaReader(aerial / "npy", workers=2, persistent_workers=True, prefetch_factor=3, **options) as reader:
        next(iter(reader))
        workers = set(multiprocessing.active_children())
        assert digest(many(reader, 2)) == digest(many(InriaReader(aerial / "npy", workers=0, **options), 2))
        assert (len(workers), set(multiprocessing.active_children())) == (2, workers)
    assert not multiprocessing.active_children()


def test_the_dataset_and_sampler_work_in_a_plain_dataloader(aerial, torch):
    reader = InriaReader(aerial / "npy", "val", batch_size=5, workers=0, normalize=None, device="cpu")
    for raw, batch in zip(
        torch.utils.data.DataLoader(reader.dataset, batch_sampler=reader.sampler), reader, strict=True
    ):
        assert torch.equal(raw["image"].float(), batch["image"])


def test_a_transform_replaces_the_augmentation(aerial):
    [batch] = open_whole(aerial, training=True, normalize=None, transform=lambda s, rng: s | {"image": s["image"][:1]})
    np.testing.assert_array_equal(batch["image"][0, 0], IMAGE[..., 0])
