"""Every reader in every mode that sends something else to a device, on small drawn data.

It needs only the core dependencies, since the tests for a real card use it on machines that have little else.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image

from dataprep.converters import convert, write_dataset
from dataprep.converters.demo import draw_dataset
from dataprep.readers import CocoReader, ImageNetReader, InriaReader, RecordReader, SegmentationReader, VolumeReader
from tests.support import cubes, masked, records, tiles
from tests.support.files import put
from tests.support.pictures import encoded, noise

# Half of one of the 256 levels in which a COCO image crosses: of its noisy range, or of a pixel that was resized.
NOISY, SHRUNK = 0.02, 0.014


class Mode(NamedTuple):
    """`stored` is the type in which the largest array must cross, and `gap` how far pixels may be from NumPy's."""

    reader: type
    dataset: str
    options: dict
    stored: str
    gap: float = 1e-5


def _mirrored(sample, rng):
    return sample | {"image": sample["image"][..., ::-1]}


def _through_pillow(sample, rng):
    """Pillow's pixels are read-only."""
    return sample | {"image": np.asarray(Image.fromarray(sample["image"]))}


def _cropped(sample, rng):
    return sample | {"image": sample["image"][:24, :24], "weight": np.float32(rng.random())}


def _nested(record, rng):
    return {"target": {"reversed": np.arange(40, dtype=np.int16)[::-1], "number": int(record["number"])}}


def _doubled(sample, rng):
    return sample | {"data": sample["data"] * 2}


_PHOTOS = {"backend": "cpu", "size": 32}
# The drawn pictures are 168 to 384 pixels a side, so they shrink to the first size and grow to the second.
_SMALL, _LARGE = {"image_size": (96, 128), "gt_mask_size": 8}, {"image_size": (400, 420), "gt_mask_size": 8}
_TRUTH = {"include_groundtruth_in_features": True, "visualize_images_summary": True}
_CUBES = {"backend": "cpu", "crop": 6, "samples": 7}
_VECTORS = {"vectors": {"data": (1, 2, 3)}}
_OBLONG = {"crop": (5, 8, 8), "pad_mask": True}

MODES = {
    "imagenet": Mode(ImageNetReader, "photos", _PHOTOS, "uint8"),
    "imagenet-nchw-float16": Mode(ImageNetReader, "photos", _PHOTOS | {"layout": "NCHW", "dtype": "float16"}, "uint8"),
    "imagenet-uint8": Mode(ImageNetReader, "photos", _PHOTOS | {"layout": "NCHW", "dtype": "uint8"}, "uint8"),
    "imagenet-eval-short": Mode(
        ImageNetReader, "photos", _PHOTOS | {"training": False, "last_batch": "short"}, "uint8"
    ),
    "imagenet-transform": Mode(ImageNetReader, "photos", _PHOTOS | {"transform": _cropped}, "uint8"),
    "coco-train": Mode(CocoReader, "coco", _LARGE | {"mode": "train"}, "uint8", NOISY),
    "coco-train-shrunk-float16": Mode(CocoReader, "coco", _SMALL | {"dtype": "float16"}, "uint8", NOISY),
    "coco-eval": Mode(CocoReader, "coco", _LARGE | {"mode": "eval"}, "uint8", 1e-4),
    "coco-eval-shrunk": Mode(CocoReader, "coco", _SMALL | {"mode": "predict"}, "uint8", SHRUNK),
    "coco-eval-truth": Mode(CocoReader, "coco", _SMALL | _TRUTH | {"mode": "eval"}, "float32", SHRUNK),
    "coco-plain": Mode(CocoReader, "coco", {"mode": "plain"}, "uint8"),
    "coco-plain-resized": Mode(CocoReader, "coco", _SMALL | {"mode": "plain", "resize": True}, "uint8"),
    "coco-plain-transform": Mode(
        CocoReader, "coco", {"mode": "plain", "dtype": "uint8", "transform": _through_pillow}, "uint8"
    ),
    "inria": Mode(InriaReader, "tiles", {}, "uint8"),
    "inria-float16": Mode(InriaReader, "tiles", {"normalize": "zero_one", "dtype": "float16", "loss": "bce"}, "uint8"),
    "inria-standardised": Mode(InriaReader, "tiles", {"normalize": "standard_score", "mask_dtype": "int32"}, "uint8"),
    "inria-transform": Mode(InriaReader, "tiles", {"normalize": None, "transform": _mirrored}, "uint8"),
    "inria-uint16-nodata": Mode(InriaReader, "deep tiles", {"mask_dtype": "bool"}, "uint16"),
    "segmentation": Mode(SegmentationReader, "scenes", {"crop": 24, "scale": (0.5, 2), "mask_dtype": "uint8"}, "uint8"),
    "segmentation-eval-padded": Mode(SegmentationReader, "scenes", {"training": False, "crop": 48}, "uint8"),
    "segmentation-bands": Mode(SegmentationReader, "land", {"bands": (4, 0), "dtype": "float16"}, "uint16"),
    "volumes": Mode(VolumeReader, "flows", _CUBES | _VECTORS, "float32", 0),
    "volumes-float16": Mode(VolumeReader, "flows", _CUBES | _VECTORS | {"dtype": "float16"}, "float16", 0),
    "volumes-int16-padded": Mode(VolumeReader, "scans", _CUBES | {"crop": 8, "pad": True}, "int16", 0),
    "volumes-oblong-masked": Mode(VolumeReader, "scans", _CUBES | _OBLONG | {"pad_value": -9}, "int16", 0),
    "volumes-fraction-padded": Mode(VolumeReader, "scans", _CUBES | _OBLONG | {"pad_value": 0.5}, "float32", 0),
    "volumes-transform": Mode(VolumeReader, "flows", _CUBES | {"transform": _doubled}, "float32", 0),
    "volumes-packed": Mode(VolumeReader, "packed", {"backend": "cpu"}, "float32", 0),
    "volumes-packed-cropped": Mode(VolumeReader, "packed", {"backend": "cpu", "crop": 5}, "float32", 0),
    "records": Mode(RecordReader, "records", {}, "float32", 0),
    "records-nested": Mode(RecordReader, "records", {"transform": _nested}, "int16", 0),
}


def _draw(name, raw, out):
    """Five to eight samples, so that the last batch of three is incomplete."""
    if name == "photos":
        for number in range(7):
            picture = noise(4, 4, number).resize((60 + 9 * number, 90 - 7 * number), Image.Resampling.BICUBIC)
            put(raw / "train" / "ab"[number % 2] / f"{number}.jpg", encoded(picture))
        convert("imagenet", raw, out, workers=1)
    elif name == "coco":
        draw_dataset(raw, train=5, val=1)
        convert("coco", raw, out, workers=1)
    elif name.endswith("tiles"):
        image, mask = tiles.random_tile(0, 32, 64, dtype=np.uint16 if "deep" in name else np.uint8)
        image[:16, :16] = 7  # A blank patch has no deviation to divide by.
        tiles.write_pair(raw / "train", "a", image, mask)
        if "deep" in name:
            mask[3:9, 20:40] = 255
            tiles.write_tiff(raw / "train/gt/a.tif", mask, extratags=[(42113, "s", 0, "255", True)])
        convert("inria", raw, out, workers=1, patch=16)
    elif name == "scenes":
        convert("segmentation", masked.draw_photos(raw, "train", 7), out, workers=1)
    elif name == "land":
        image, mask = masked.land_cover(0, 32, 64)
        image[3:9, 20:40] = 0
        masked.write_land(raw, "train", "a", image, mask, nodata=0)
        convert("segmentation", raw, out, workers=1, patch=16)
    elif name == "packed":
        convert("volumes", cubes.draw_small(raw), out, workers=1, pack=True, target_files="*/params/*")
    elif name == "records":
        write_dataset(out, {"train": range(7)}, records.build, workers=1)
    else:
        data, label, step = (np.float32, np.uint8, 2) if name == "flows" else (np.int16, np.uint16, 600)
        cubes.save(raw / "train/images/a", "npy", cubes.random_volume(0, (9, 7, 11, 4), data) - 50)
        cubes.save(raw / "train/labels/a", "npy", cubes.random_volume(1, (9, 7, 11, 1), label) * label(step))
        convert("volumes", raw, out, workers=1, axes="DHWC")
    return out


@pytest.fixture(scope="session")
def drawn_shards(tmp_path_factory):
    """`drawn_shards(dataset)` is the folder of a mode's dataset."""
    folder = tmp_path_factory.mktemp("modes")
    return cache(lambda name: _draw(name, folder / name / "raw", folder / name / "out"))


@pytest.fixture(scope="session")
def open_mode(drawn_shards):
    """`open_mode(name, output, device)` is a reader. On the CPU too, a framework's batches go through the stage."""

    def opened(name, output="numpy", device="cpu", **more):
        mode = MODES[name]
        options = {"batch_size": 3, "workers": 0 if mode.reader is InriaReader else 2} | mode.options | more
        reader = mode.reader(drawn_shards(mode.dataset), "train", output=output, device=device, **options)
        reader._outputs.rehearses = output != "numpy"
        return reader

    return opened


def leaves(value, path=()):
    """Every array, text and number of some batches, by the keys and positions that lead to it."""
    if not isinstance(value, dict | list):
        return {path: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {place: leaf for key, part in parts for place, leaf in leaves(part, (*path, key)).items()}


def assert_same_batches(found, expected, gap, is_placed):
    """`is_placed(tensor)` says whether it is the framework's own and on the right device."""
    found, expected = leaves(list(found)), leaves(list(expected))
    assert expected
    assert found.keys() == expected.keys()
    for place, values in expected.items():
        if not isinstance(values, np.ndarray):
            assert found[place] == values, place
            continue
        tensor = found[place]
        assert is_placed(tensor), place
        copied = np.asarray(tensor.cpu() if hasattr(tensor, "is_cuda") else tensor)
        if type(tensor).__module__.startswith("jax") and values.dtype == np.int64:
            values = values.astype(np.int32)
        if place[1] in ("image", "images") and values.dtype.kind == "f":
            rounding = np.finfo(values.dtype).eps
            np.testing.assert_allclose(copied, values, rounding, gap, err_msg=str(place))
            assert (copied.shape, copied.dtype) == (values.shape, values.dtype), place
        else:
            np.testing.assert_array_equal(copied, values, str(place), strict=True)
