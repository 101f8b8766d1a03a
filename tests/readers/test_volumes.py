from collections import Counter

import numpy as np
import pytest

from dataprep.converters import convert
from dataprep.core import DataError, UsageError
from dataprep.readers import VolumeReader
from dataprep.readers.volumes.dali_backend import DaliBackend
from tests.support.cubes import read_crops, save
from tests.support.files import copy_tree, cut
from tests.support.reader_contract import ReaderContract, ReaderRecipe

SHAPES = {"a": (7, 5, 9), "b": (4, 6, 3)}
VECTORS = {"label": (1, 2, 3)}


def coordinates(name):
    """Data is the volume's number and each voxel's own place. The label is a potential, and its gradient."""
    d, h, w = np.indices(SHAPES[name], np.float32)
    data = np.stack([np.full_like(d, "ab".index(name)), d, h, w], 3)
    return data, np.stack([d + 10 * h + 100 * w, *(np.full_like(d, slope) for slope in (1, 10, 100))], 3)


@pytest.fixture(scope="module")
def cubes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cubes")
    for split in ("train", "val"):
        for name in SHAPES:
            for kind, array in zip(("images", "labels"), coordinates(name), strict=True):
                save(folder / "raw" / split / kind / name, "npy", array)
    for name, options in (("whole", {}), ("blocks", {"block": 5, "overlap": 2})):
        convert("volumes", folder / "raw", folder / name, workers=1, axes="DHWC", **options)
    return folder


class TestContract(ReaderContract):
    @pytest.fixture
    def recipe(self, cubes, backend):
        options = {"crop": 3, "samples": 23, "backend": backend, "output": "numpy"}
        return ReaderRecipe(VolumeReader, cubes / "blocks", cubes / "whole", 23, options)

    def test_a_bad_record_is_named_after_the_good_batches(self, recipe, tmp_path):
        """Mapped crops have no checksum, so what can be known is known at the start."""
        path = copy_tree(recipe.path, tmp_path / "copy")
        cut(path / "train/label-00001.npy", 200)
        with pytest.raises(DataError, match=r"label-00001\.npy has 200 bytes"):
            recipe.open(path=path)

    @pytest.mark.parametrize("kind", ["memory", "folder"])
    def test_a_cache_serves_the_second_epoch(self, recipe, kind, tmp_path):
        if (kind, recipe.options["backend"]) == ("memory", "dali"):
            with pytest.raises(UsageError, match='backend="cpu"'):
                recipe.open(cache=kind)
        else:
            super().test_a_cache_serves_the_second_epoch(recipe, kind, tmp_path)


def test_symmetries_and_origins_are_equally_likely_and_fields_agree(cubes):
    crops = read_crops(cubes / "blocks", samples=6000, vectors=VECTORS)
    data, label = crops["data"], crops["label"]
    # Where one step along each axis of the crop leads in the source is the symmetry's matrix.
    steps = np.stack([np.diff(data[:, 1:], axis=axis)[:, :, 0, 0, 0] for axis in (2, 3, 4)], 1)
    symmetries = Counter(matrix.astype(int).tobytes() for matrix in steps)
    assert (len(symmetries), min(symmetries.values()) > 85, max(symmetries.values()) < 170) == (48, True, True)
    np.testing.assert_array_equal(label[:, 0], np.tensordot([1, 10, 100], data[:, 1:], (0, 1)))
    for axis in range(3):  # The vector is still the potential's gradient.
        np.testing.assert_array_equal(np.diff(label[:, 0], axis=axis + 1)[:, 0, 0, 0], label[:, axis + 1, 1, 1, 1])

    np.testing.assert_array_equal(np.c_[crops["volume"], crops["origin"]], data.min((2, 3, 4)))
    origins = Counter(map(tuple, data.min((2, 3, 4)).tolist()))
    assert len(origins) == 5 * 3 * 7 + 2 * 4 * 1
    assert sum((count - 6000 / 113) ** 2 / (6000 / 113) for count in origins.values()) < 170
    np.testing.assert_equal(read_crops(cubes / "whole", samples=6000, vectors=VECTORS), crops)


@pytest.mark.parametrize(
    "options", [{"vectors": VECTORS}, {"crop": 5, "pad": True}, {"dtype": "float16", "vectors": VECTORS}], ids=str
)
def test_both_backends_give_identical_batches(dali, options, cubes):
    cpu, by_dali = (read_crops(cubes / "whole", samples=300, backend=backend, **options) for backend in ("cpu", "dali"))
    for key, value in cpu.items():
        np.testing.assert_array_equal(by_dali[key], value, strict=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_whole_number_labels_keep_their_type(dtype, backend, tmp_path, out):
    values = np.arange(27).reshape(3, 3, 3)
    save(tmp_path / "raw/x_data", "npy", values.astype(np.int16))
    save(tmp_path / "raw/x_label", "npy", values.astype(dtype))
    convert("volumes", tmp_path / "raw", out, workers=1)
    crops = read_crops(out, samples=20, backend=backend)
    assert (crops["data"].dtype, crops["label"].dtype) == (np.float32, dtype)
    np.testing.assert_array_equal(crops["data"], crops["label"])


def test_tiling_covers_every_voxel(cubes):
    crops, rebuilt = (
        read_crops(cubes / "blocks", "val", tile=True),
        [np.full((4, *shape), -1.0) for shape in SHAPES.values()],
    )
    for volume, (d, h, w), data in zip(crops["volume"], crops["origin"], crops["data"], strict=True):
        rebuilt[volume][:, d : d + 3, h : h + 3, w : w + 3] = data
    np.testing.assert_equal(rebuilt, [np.moveaxis(coordinates(name)[0], 3, 0) for name in SHAPES])
    assert len(crops["data"]) == 3 * 2 * 3 + 2 * 2 * 1


def test_small_volumes_and_thin_overlaps_are_refused(cubes):
    with pytest.raises(UsageError, match=r"(?s)b is \(4, 6, 3\).*pad=True"):
        read_crops(cubes / "whole", crop=4)
    with pytest.raises(UsageError, match=r"(?s)overlap by 2.*--overlap 3"):
        read_crops(cubes / "blocks", crop=4, pad=True)
    with pytest.raises(UsageError, match="three different"):
        read_crops(cubes / "whole", vectors={"data": (1, 2, 4)})
    padded = read_crops(cubes / "whole", "val", crop=9, pad=True, tile=True)["label"][1]
    assert (padded[1, :4, :6, :3].all(), padded[1].sum()) == (True, 4 * 6 * 3)


def test_a_transform_replaces_the_symmetry(cubes):
    crops = read_crops(cubes / "whole", samples=9, transform=lambda sample, rng: sample | {"label": sample["data"]})
    np.testing.assert_array_equal(crops["label"][:, 1:, 0, 0, 0], crops["origin"])


def test_the_gpu_graph_can_be_defined(dali, cubes, monkeypatch):
    outputs = []
    monkeypatch.setattr(dali.Pipeline, "set_outputs", lambda _, *nodes: outputs.extend(nodes))
    reader = VolumeReader(cubes / "whole", batch_size=1, crop=3, vectors=VECTORS, output="numpy")
    DaliBackend(reader._maps, reader._keys, reader._fields, 1, 1).pipeline([[reader._crops.crop(0, 0)]], gpu=0)
    assert [node.device for node in outputs] == ["gpu", "gpu"]
