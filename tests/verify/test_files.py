"""Faults that leave every checksum valid."""

import msgspec
import pytest

from dataprep.converters import convert
from dataprep.converters.sources.coco.builder import CocoBuilder
from dataprep.converters.sources.coco.join import Joiner
from dataprep.core import DataError
from dataprep.core.model.manifest import compute_fingerprints, encode_manifest
from dataprep.core.storage.files import FileSum
from dataprep.readers import open_split
from dataprep.verifiers import verify
from tests.support.files import flip_bit, put, spans

SHARD = "val-00000-of-00002.tfrecord"


@pytest.fixture
def manifest(drawn, out):
    return convert("coco", drawn, out, workers=1, shards=2)


def rearrange(out, order):
    data = (out / SHARD).read_bytes()
    frames = [data[offset : offset + size] for offset, size in spans(out / f"index/{SHARD}.idx")]
    (out / SHARD).write_bytes(b"".join(frames[number] for number in order))


def reseal(out, manifest, name):
    """As if a faulty writer had made the file, and vouched for it."""
    files = manifest.files | {name: FileSum.of((out / name).read_bytes())}
    sealed = msgspec.structs.replace(manifest, files=files, fingerprints=compute_fingerprints(manifest.splits, files))
    put(out / "manifest.json", encode_manifest(sealed))


def problems(out):
    report = verify(out)
    assert not report.ok
    return "\n".join(map(str, report.findings))


@pytest.mark.parametrize(
    ("order", "words"),
    [
        ([0, 1, 3, 4], "record 2: the record of '27' is gone"),
        ([0, 1, 2, 3], "record 4: the record of '29' is gone"),
        ([0, 1, 2, 3, 4, 1], "record 5: its id '26' is also that of"),
        ([0, 2, 1, 3, 4], "record 1: it is not the record of '26'"),
    ],
)
def test_records_removed_repeated_or_moved(order, words, manifest, out):
    rearrange(out, order)
    assert words in problems(out)


def test_every_fault_in_a_shard_is_reported(manifest, out):
    found = spans(out / f"index/{SHARD}.idx")
    for number, inside in ((0, 2), (2, 9), (3, 300)):
        flip_bit(out / SHARD, found[number][0] + inside)
    findings = verify(out).findings
    assert [(finding.record, finding.offset) for finding in findings] == [(n, found[n][0]) for n in (0, 2, 3)]


def test_a_ledger_that_does_not_balance(manifest, out):
    ledger = out / "ledger/val.jsonl"
    ledger.write_text("".join(ledger.read_text().splitlines(keepends=True)[:-1]))
    reseal(out, manifest, "ledger/val.jsonl")
    assert "9 images were found, but 8 written and 0 skipped" in problems(out)


def test_an_index_that_was_wrong_from_the_start(manifest, out):
    put(out / f"index/{SHARD}.idx", "0 10\n")
    reseal(out, manifest, f"index/{SHARD}.idx")
    assert "does not describe its shard" in problems(out)


def test_a_converter_that_repeats_an_id(drawn, out, monkeypatch):
    build = CocoBuilder.build

    def faulty(self, item):
        built = build(self, item)
        return built._replace(record=built.record | {"source_id": b"7"})

    monkeypatch.setattr(CocoBuilder, "build", faulty)
    convert("coco", drawn, out, workers=1, splits="val")
    assert [finding.check for finding in verify(out).findings] == ["duplicate"] * 8


def test_a_source_that_loses_an_item_cannot_commit(drawn, out, monkeypatch):
    locate = Joiner.locate
    monkeypatch.setattr(Joiner, "locate", lambda *arguments: locate(*arguments)[1:])
    with pytest.raises(DataError, match="24 images were found, but 23 written"):
        convert("coco", drawn, out, workers=1)
    assert not verify(out).ok


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: put(path, b""), lambda p: flip_bit(p, 90)])
def test_a_lost_manifest(damage, manifest, out):
    damage(out / "manifest.json")
    assert [finding.check for finding in verify(out).findings] == ["manifest"]
    with pytest.raises(DataError, match=r"manifest\.json"):
        open_split(out)


def test_strays_fail_only_if_a_reader_would_take_them(manifest, out):
    put(out / "notes.txt", "mine")
    put(out / ".DS_Store", "")
    assert (verify(out).ok, len(verify(out).findings)) == (True, 1)
    for name in ("train.log", f"{SHARD}.bak"):
        put(out / name, "x")
        assert name in problems(out)


def test_an_empty_or_absent_folder_is_not_ok(tmp_path):
    assert not verify(tmp_path).ok
    assert not verify(tmp_path / "absent").ok
