"""Real OneFlow, in a process of its own: it aborts on what it dislikes."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from dataprep.converters import convert
from dataprep.core import read_ledger
from dataprep.indexers import index
from dataprep.verifiers import verify
from tests.support import imagenet
from tests.support.coco import records
from tests.support.files import dataprep
from tests.support.pictures import decoded, distance


def peer(*arguments):
    command = [os.environ["ONEFLOW_PYTHON"], Path(__file__).with_name("peer.py"), *arguments]
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr[-3000:]


def convert_and_read(dataset, raw, out, split, label_key="class/label"):
    """With exactly the arguments that the summary prints. Gives (ledger entry, image, label) per record."""
    summary = dataprep("convert", dataset, raw, out, "--format", "ofrecord", "--split", split).stdout
    count = re.search(r"(\d+) records", summary)[1]
    arguments = re.search(r"data_part_num=(\d+), part_name_suffix_length=(\d+)", summary).groups()
    peer("read", out / split, *arguments, count, label_key, out.with_name("read.npz"))
    with np.load(out.with_name("read.npz")) as found:
        return [(entry, found[f"image{k}"], found[f"label{k}"]) for k, entry in enumerate(read_ledger(out, split))]


def test_irregular_sources_decode_to_the_right_pixels(tmp_path, out):
    expected = imagenet.irregular(tmp_path / "raw")
    rows = convert_and_read("imagenet", tmp_path / "raw", out, "train")
    assert sorted(label for _, _, label in rows) == list(range(len(expected)))
    for _, image, label in rows:
        assert distance(image, expected[sorted(expected)[label]]) < 2


@pytest.mark.parametrize(("split", "count"), [("train", 201), ("validation", 50)])
def test_real_images(split, count, samples, out):
    raw = samples / "imagenet"
    synsets = sorted(line.split()[0] for line in (raw / "LOC_synset_mapping.txt").read_text().splitlines())
    validation = (raw / "synset_labels.txt").read_text().split()
    rows = convert_and_read("imagenet", raw, out, split)
    assert len({entry.source for entry, _, _ in rows}) == count
    for entry, image, label in rows:
        path = raw / entry.source
        assert synsets[label] == (path.parent.name if split == "train" else validation[int(path.stem[-8:]) - 1])
        assert distance(image, decoded(path.read_bytes(), "RGB")) < 2


def test_coco(drawn, out):
    for entry, image, width in convert_and_read("coco", drawn, out, "val", label_key="width"):
        assert distance(image, decoded((drawn / entry.source).read_bytes())) < 2
        assert width == image.shape[1]


def test_parts_that_oneflows_protobuf_wrote(tmp_path, out):
    convert("imagenet", imagenet.flat(tmp_path / "raw"), out, format="ofrecord", shards=1)
    (tmp_path / "theirs/train").mkdir(parents=True)
    peer("reserialize", out / "train/part-00000", tmp_path / "theirs/train/part-00000")
    assert [file.entries for file in index(tmp_path / "theirs")] == [9]
    assert verify(tmp_path / "theirs").ok
    added = {"i32": [-1, 2**31 - 1], "i64": [-(2**63), 5], "f64": [0.1]}
    assert records(tmp_path / "theirs", "train") == [record | added for record in records(out, "train")]
