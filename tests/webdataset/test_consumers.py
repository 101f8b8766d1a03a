"""Our tars in the libraries that people read them with. Expected values come from the raw data."""

import base64
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

from dataprep.converters import convert, write_dataset
from dataprep.indexers import index
from dataprep.readers import dali_reader_arguments
from tests.support import scenes, stock
from tests.support.files import put, run_script
from tests.support.growing import ALL, ANIMALS, GROWING, NEW, OLD, class_of, coco, photo, split_of
from tests.support.pictures import decoded, opened

ROOT = Path(__file__).parents[2]
VAL = [n for n in ALL if split_of(n) == "val"]


@pytest.fixture
def read(tmp_path):
    if not (ROOT / "build/consumers/.done").exists():
        pytest.skip("make test-slow installs the consumers")
    environment = {"PYTHONPATH": str(ROOT / "build/consumers"), "HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    return lambda *arguments: json.loads(
        run_script("-P", ROOT / "tests/support/consumers.py", *arguments, **environment)
    )


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    """Appended to, so that the lists of shards must have been renewed."""
    folder, growing = tmp_path_factory.mktemp("tars"), GROWING["imagenet-webdataset"]
    growing.convert(growing.draw(folder / "old", OLD), folder / "out")
    growing.append(growing.draw(folder / "new", NEW), folder / "out")
    return folder / "out"


def pixels(array):
    return hashlib.sha256(np.asarray(array).tobytes()).hexdigest()


@pytest.mark.slow
@pytest.mark.parametrize("library", ["webdataset", "timm", "datasets"])
def test_images_and_classes(library, read, grown):
    rows = read(library, grown, "validation")
    assert sorted((row["jpg"], row["cls"]) for row in rows) == sorted(
        (pixels(decoded(photo(n))), class_of(n)) for n in VAL
    )
    assert rows[0].get("length", len(VAL)) == len(VAL)
    assert rows[0].get("names", ANIMALS) == ANIMALS


@pytest.mark.slow
@pytest.mark.parametrize("library", ["webdataset", "datasets"])
def test_objects_that_come_after_five_samples_with_none(library, read, tmp_path, out):
    coco(raw := tmp_path / "raw", range(8), lambda n: "val")
    document = json.loads((path := raw / "annotations/instances_val.json").read_text())
    document["annotations"] = [document["annotations"][6], document["annotations"][7] | {"area": 1.5}]
    path.write_text(json.dumps(document))
    convert("coco", raw, out, format="webdataset", workers=1, shards=1)
    values = [row["json"] for row in read(library, out, "val")]
    assert [each["object/area"] for each in values] == [[]] * 6 + [[320.0], [1.5]]
    assert (values[7]["object/class/text"], values[7]["object/bbox/xmin"]) == (["dog"], [4 / 64])
    assert np.asarray(opened(base64.b64decode(values[7]["object/mask"][0]))).sum() == 320


@pytest.mark.slow
@pytest.mark.parametrize("library", ["webdataset", "datasets"])
def test_masks_and_a_users_own_values(library, read, tmp_path, out):
    mask = scenes.pair(tmp_path / "raw", "images/a.jpg", "masks/a.png")
    convert("segmentation", tmp_path / "raw", tmp_path / "masks", format="webdataset", workers=1)
    assert [row["mask.png"] for row in read(library, tmp_path / "masks", "train")] == [pixels(mask)]

    def build(n):
        grid = np.full((2, n + 1), n, np.int16)
        return {
            "photo.jpg": photo(n),
            "txt": f"caf\u00e9 {n}",
            "id": b"\xff",
            "grid": grid,
            "score": n if n < 6 else n + 0.5,
        }

    write_dataset(out, {"test-dev": range(7)}, build, format="webdataset", workers=1, shards=1)
    row = read(library, out, "test_dev" if library == "datasets" else "test-dev")[6]
    assert (row["photo.jpg"], row["txt"], row["id.bin"]) == (pixels(decoded(photo(6))), "caf\u00e9 6", "ff")
    assert (row["grid.npy"], row["json"]) == ([[6] * 7] * 2, {"score": 6.5})


def test_dali_reads_images_and_binary_labels(dali, grown):
    def graph():
        types = [dali.types.UINT8, dali.types.INT64]
        arguments = dali_reader_arguments(grown, "val", rank=0, world_size=1)
        return tuple(dali.fn.readers.webdataset(ext=["jpg", "int64"], dtypes=types, name="reader", **arguments))

    found = sorted((image.tobytes(), label.item()) for image, label in stock.run_dali(dali, graph))
    assert found == sorted((photo(n), class_of(n)) for n in VAL)


def wds2idx(shard, folder):
    tool = shutil.which("wds2idx", path=os.path.dirname(sys.executable))
    if tool is None:
        pytest.skip("DALI is not installed")
    subprocess.run([sys.executable, tool, shard, folder / "theirs.idx"], check=True, capture_output=True)
    return (folder / "theirs.idx").read_bytes()


def test_our_tars_are_plain_and_have_the_index_of_wds2idx(grown, tmp_path):
    shard = grown / "train/train-000000.tar"
    assert (grown / "index/train/train-000000.idx").read_bytes() == wds2idx(shard, tmp_path)
    with tarfile.open(shard) as archive:
        assert {(each.mtime, each.uid, each.uname, each.offset_data - each.offset) for each in archive} == {
            (0, 0, "", 512)
        }


@pytest.mark.parametrize("name", ["mpdata.tar", "compressed.tar"])
def test_the_samples_indexes_equal_those_of_wds2idx(name, samples, tmp_path):
    [written] = index(shard := samples / "webdataset" / name, out=tmp_path)
    assert written.path.read_bytes() == wds2idx(shard, tmp_path)


@pytest.mark.parametrize("dialect", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT])
def test_every_dialect_gets_the_index_of_wds2idx(dialect, tmp_path):
    for name in ("a.b/0.JPG", "a.b/0.seg.png", "a.b/.hidden", f"{'long' * 20}/{'x' * 60}.cls", "1.cls"):
        put(tmp_path / "files" / name, name * 40)
    with tarfile.open(shard := tmp_path / "x.tar", "w", format=dialect) as archive:
        archive.add(tmp_path / "files", ".")
    [written] = index(shard)
    with tarfile.open(shard) as archive:
        assert written.path.read_bytes().split()[-3] == b"%d" % archive.getmembers()[-1].offset_data
    lines = 3 if dialect == tarfile.GNU_FORMAT else 4  # After GNU's long name, wds2idx gives the name's own offset.
    assert written.path.read_bytes().splitlines()[:lines] == wds2idx(shard, tmp_path).splitlines()[:lines]
    assert written.entries == 3
