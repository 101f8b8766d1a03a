"""Converters with a planted bug, whose output has valid checksums and a ledger that balances."""

import itertools

import numpy as np
import pytest

from dataprep.converters import convert
from dataprep.converters.sources.coco import source as coco_source
from dataprep.converters.sources.coco.builder import CocoBuilder
from dataprep.converters.sources.imagenet import source as imagenet_source
from dataprep.converters.sources.imagenet.builder import EncodedBuilder
from dataprep.converters.sources.segmentation import patches
from dataprep.converters.sources.volumes import builder as volume_builder
from dataprep.converters.sources.volumes import source as volume_source
from dataprep.core import UsageError
from dataprep.verifiers import verify
from tests.support import cubes, imagenet, tiles
from tests.support.coco import PICTURES, document, write_raw
from tests.support.files import put
from tests.support.pictures import encoded, noise
from tests.support.planted import tamper


def caught(dataset, raw, out, **options):
    """The bug stays planted while verifying, so only a route of verify's own can see it."""
    convert(dataset, raw, out, workers=1, **options)
    assert verify(out).findings == []
    report = verify(out, against=raw, workers=1)
    assert {finding.check for finding in report.faults} == {"source"}
    return "\n".join(map(str, report.faults))


@pytest.fixture
def coco(tmp_path):
    return write_raw(tmp_path / "raw")


@pytest.mark.parametrize(
    ("kind", "words"),
    [("annotations", "annotation 12 is neither in the record nor in the ledger"), ("images", "image 2 is neither")],
)
def test_a_parser_that_drops_an_entry(kind, words, coco, out, monkeypatch):
    load = coco_source.load_document

    def lossy(*arguments):
        parsed = load(*arguments)
        for name in {"annotations", kind}:
            getattr(parsed, name).pop()
        return parsed

    monkeypatch.setattr(coco_source, "load_document", lossy)
    assert words in caught("coco", coco, out)


@pytest.mark.parametrize(
    ("key", "change", "words"),
    [
        ("object/bbox/xmin", lambda values: [value + 0.01 for value in values], "its box is not the JSON's"),
        ("object/class/label", lambda values: [1] * len(values), "its class is"),
        ("object/mask", lambda values: values[::-1], "its mask is not what pycocotools gives"),
        ("object/is_crowd", lambda values: [0] * len(values), "its iscrowd"),
        ("object/area", lambda values: [1.0] * len(values), "its area"),
        ("caption", lambda _: [b"invented"], "captions are not the JSON's"),
        ("encoded", lambda _: PICTURES["a.jpg"], "not the file's bytes"),
    ],
)
def test_a_builder_that_changes_a_coco_value(key, change, words, coco, out, monkeypatch):
    tamper(monkeypatch, CocoBuilder, lambda record: {key: change(record[key])})
    assert words in caught("coco", coco, out)


@pytest.mark.parametrize(
    ("key", "change", "words"),
    [
        ("class/label", lambda label: label - 1, "its folder or label file gives"),
        ("object/bbox/xmin", lambda values: [0.0] * len(values), "its boxes are not those of"),
    ],
)
@pytest.mark.parametrize("layout", [imagenet.official, imagenet.kaggle])
def test_a_builder_that_changes_an_imagenet_value(layout, key, change, words, tmp_path, out, monkeypatch):
    tamper(monkeypatch, EncodedBuilder, lambda record: {key: change(record[key])})
    assert words in caught("imagenet", layout(tmp_path / "raw"), out)


def test_a_listing_that_overlooks_an_image(tmp_path, out, monkeypatch):
    listed = imagenet_source._list_with_archives
    monkeypatch.setattr(
        imagenet_source,
        "_list_with_archives",
        lambda request: {name: blob for name, blob in listed(request).items() if "n02119789_10" not in name},
    )
    assert "n02119789_10.JPEG: this image is neither" in caught("imagenet", imagenet.official(tmp_path / "raw"), out)


def test_patches_that_leave_out_a_tiles_edge(tmp_path, out, monkeypatch):
    monkeypatch.setattr(patches, "window_starts", lambda side, patch, stride: list(range(0, side - patch + 1, stride)))
    assert "are in no undamaged record" in caught("inria", tiles.draw(tmp_path / "raw"), out, patch=32)


def test_a_mirrored_mask(tmp_path, out, monkeypatch):
    tamper(monkeypatch, patches.PatchBuilder, lambda record: {"mask": np.fliplr(record["mask"])})
    assert "its mask is not that of" in caught("inria", tiles.draw(tmp_path / "raw"), out, patch=32, splits="train")


def test_one_changed_voxel(tmp_path, out, monkeypatch):
    def off_by_one(values, source):
        values = values.copy()
        values[-1, -1, -1, -1] += 1
        return values

    monkeypatch.setattr(volume_builder, "_cast", off_by_one)
    assert "its data is not that of train/images/a.npy" in caught("volumes", cubes.draw(tmp_path / "raw"), out)


def test_a_lost_block(tmp_path, out, monkeypatch):
    cut_blocks = volume_source.cut_blocks
    monkeypatch.setattr(volume_source, "cut_blocks", lambda *arguments: cut_blocks(*arguments)[:-1])
    assert "is in no block" in caught("volumes", cubes.draw(tmp_path / "raw"), out, block=8)


def test_a_converter_whose_bytes_vary_fails_the_rebuild(coco, out, monkeypatch):
    counter = itertools.count()
    tamper(monkeypatch, CocoBuilder, lambda _: {"format": b"%d" % next(counter)})
    convert("coco", coco, out, workers=1)
    assert [finding.check for finding in verify(out, against=coco, workers=1).faults] == ["rebuild"]


def test_raw_that_has_gained_an_image_or_an_annotation(coco, tmp_path):
    convert("imagenet", raw := imagenet.flat(tmp_path / "imagenet"), tmp_path / "a", workers=1)
    put(raw / "train/n01440764/n01440764_99.JPEG", encoded(noise(9, 9)))
    assert any("n01440764_99.JPEG" in str(finding) for finding in verify(tmp_path / "a", against=raw).faults)

    convert("coco", coco, tmp_path / "b", workers=1)
    content = document()
    content["annotations"].append(content["annotations"][0] | {"id": 77})
    write_raw(coco, content)
    assert any("annotation 77" in str(finding) for finding in verify(tmp_path / "b", against=coco).faults)


def test_against_needs_a_manifest_and_the_right_raw(coco, out, tmp_path):
    convert("coco", coco, out, workers=1, shards=1)
    assert not verify(out, against=tmp_path / "absent").ok
    shard = put(tmp_path / "bare/val.tfrecord", next(out.glob("val-*")).read_bytes())
    with pytest.raises(UsageError, match="whole output"):
        verify(shard.parent, against=coco)


@pytest.mark.parametrize("dataset", ["coco", "imagenet", "inria", "volumes"])
def test_the_real_samples_are_proved(dataset, samples, out):
    raw, options = samples / dataset, {"dtype": "float32"} if dataset == "volumes" else {}
    convert(dataset, raw, out, workers=1, **options)
    report = verify(out, deep=True, against=raw, workers=1)
    assert (report.faults, len(report.proved)) == ([], 4)
