"""index, verify and open_split on shards that have no manifest."""

import gzip
import runpy
import sys
import zlib
from pathlib import Path

import pytest

from dataprep.converters import convert
from dataprep.core import DataError, UsageError
from dataprep.indexers import index
from dataprep.readers import open_split
from dataprep.verifiers import verify
from tests.support.coco import plain, records
from tests.support.files import copy_tree, cut, flip_bit, put, snapshot, spans
from tests.support.pictures import encoded, quadrants


class Bare:
    """Our shards with everything else taken away, and the spans of the second one."""

    def __init__(self, own, folder, manifest):
        self.own, self.folder = own, folder
        self.names = [shard.files[0] for shard in manifest.splits["train"].shards]
        for shard in manifest.shards():
            put(folder / shard.files[0], (own / shard.files[0]).read_bytes())
        self.shard, self.index = folder / self.names[1], folder / "index" / f"{self.names[1]}.idx"
        self.spans = spans(own / "index" / f"{self.names[1]}.idx")


@pytest.fixture(scope="module", params=["tfrecord", "ofrecord"])
def own(request, drawn, tmp_path_factory):
    out = tmp_path_factory.mktemp(request.param) / "out"
    return out, convert("coco", drawn, out, workers=1, shards=3, format=request.param)


@pytest.fixture
def bare(own, tmp_path):
    return Bare(own[0], tmp_path / "bare", own[1])


def test_sound_shards(bare):
    report = verify(bare.folder)
    assert (report.ok, report.splits["train"].records, report.splits["val"].records) == (True, 24, 9)
    assert any("no manifest" in sentence for sentence in report.unchecked)
    assert [plain(record) for record in open_split(bare.folder, "validation")] == records(bare.own)
    assert all(file.written for file in index(bare.folder, workers=2))
    assert snapshot(bare.folder / "index") == snapshot(bare.own / "index")
    assert [plain(record) for record in open_split(bare.folder)] == records(bare.own, "train")
    assert len(verify(bare.folder).unchecked) == len(report.unchecked) - 1


def test_files_globs_and_out(bare, tmp_path):
    [single] = index(bare.shard)
    assert single.path == bare.shard.parent / "index" / f"{bare.shard.name}.idx"
    assert spans(single.path) == bare.spans
    pattern = str(bare.shard).replace("00001", "*", 1)
    assert [file.path.parent for file in index([pattern, bare.shard], out=tmp_path / "i")] == [tmp_path / "i"] * 3
    twin = put(tmp_path / "twin" / bare.shard.name, bare.shard.read_bytes())
    with pytest.raises(UsageError, match="share one index"):
        index([bare.shard, twin], out=tmp_path / "i")
    with pytest.raises(DataError, match="matches no shard"):
        index(tmp_path / "nothing*")


@pytest.mark.parametrize("damage", ["cut in a payload", "cut in a header", "wild length"])
def test_damage_is_located_in_every_shard(damage, bare):
    offset = bare.spans[2][0]
    if damage == "wild length":
        flip_bit(bare.shard, offset + 6)
    else:
        cut(bare.shard, offset + (500 if "payload" in damage else 5))
    cut(bare.folder / bare.names[2], 100)
    findings = [(finding.file, finding.record, finding.offset) for finding in verify(bare.folder).findings]
    assert findings == [(bare.names[1], 2, offset), (bare.names[2], 0, 0)]
    with pytest.raises(DataError, match=rf"record 2 \(byte {offset:,}\)") as caught:
        index(bare.folder)
    assert len(caught.value.problems) == 2
    assert (bare.index.exists(), len(snapshot(bare.folder / "index"))) == (False, 4)
    with pytest.raises(DataError, match="record 2"):
        open_split(bare.folder)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (gzip.compress, "gzip-compressed"),
        (zlib.compress, "zlib-compressed"),
        (lambda _: encoded(quadrants()), "a JPEG image"),
        (lambda _: b"<html>Access denied</html>", "text"),
    ],
    ids=["gzip", "zlib", "jpeg", "html"],
)
def test_what_is_not_a_record_file_is_named(change, words, bare):
    bare.shard.write_bytes(change(bare.shard.read_bytes()))
    with pytest.raises(DataError, match=f"it is {words}"):
        index(bare.folder)
    assert not bare.index.exists()
    assert [words in finding.problem for finding in verify(bare.folder).findings] == [True]


@pytest.mark.parametrize("kind", ["empty", "short", "another shard's", "garbage"])
def test_a_wrong_index_is_refused(kind, bare):
    index(bare.folder)
    lines = bare.index.read_bytes().splitlines(keepends=True)
    other = (bare.folder / "index" / f"{bare.names[0]}.idx").read_bytes()
    bare.index.write_bytes({"empty": b"", "short": b"".join(lines[:-1]), "garbage": lines[0] + b"x y"}.get(kind, other))
    before = snapshot(bare.folder)
    for attempt in (lambda: open_split(bare.folder), lambda: index(bare.folder, check=True)):
        with pytest.raises(DataError, match=bare.index.name):
            attempt()
    assert snapshot(bare.folder) == before
    assert [finding.check for finding in verify(bare.folder).findings] == ["index"]
    assert [file.path for file in index(bare.folder) if file.written] == [bare.index]


def test_a_gap_in_the_numbers(bare):
    bare.shard.unlink()
    assert ["lacks number 1" in finding.problem for finding in verify(bare.folder).findings] == [True]
    for attempt in (open_split, index):
        with pytest.raises(DataError, match="lacks number 1"):
            attempt(bare.folder)


def test_a_repeated_record(bare):
    data = bare.shard.read_bytes()
    bare.shard.write_bytes(data + data[: bare.spans[0][1]])
    [finding] = verify(bare.folder).findings
    assert (finding.check, finding.record, "record 0" in finding.problem) == ("duplicate", 8, True)


def test_real_shards_of_another_writer(samples, tmp_path):
    folder = copy_tree(samples / "foreign", tmp_path / "foreign")
    assert [file.entries for file in index(folder)] == [1, 1, 1]
    assert verify(folder).ok
    assert open_split(folder, "val")[0]["image/encoded"][:2] in (b"\xff\xd8", b"\x89P")
    assert len(open_split(samples / "reference/coco", "val")) == 50


@pytest.mark.filterwarnings("ignore")
def test_indexes_equal_dalis_tfrecord2idx(tf, dali, drawn, tmp_path, out, monkeypatch):
    convert("coco", drawn, out, workers=1, shards=2)
    with tf.io.TFRecordWriter(str(tmp_path / "odd.tfrecord")) as writer:
        for payload in (b"", b"not an Example", bytes(100_000)):
            writer.write(payload)
    put(tmp_path / "empty.tfrecord", b"")
    tool = Path(sys.executable).with_name("tfrecord2idx")
    for shard in [*out.glob("*.tfrecord"), *tmp_path.glob("*.tfrecord")]:
        monkeypatch.setattr(sys, "argv", ["tfrecord2idx", str(shard), str(tmp_path / "theirs")])
        runpy.run_path(str(tool), run_name="__main__")
        [ours] = index(shard)
        assert ours.path.read_bytes() == (tmp_path / "theirs").read_bytes()
        assert ours.written == (shard.parent != out)


@pytest.mark.parametrize("pattern", ["train_{}", "part-r-0000{}", "train{}.rec", "train_00{}.tfrecord"])
def test_damage_and_gaps_in_series_of_any_name(pattern, bare, tmp_path):
    paths = [put(tmp_path / "odd" / pattern.format(n), (bare.folder / bare.names[n]).read_bytes()) for n in range(3)]
    flip_bit(paths[1], 6)
    assert [finding.file for finding in verify(tmp_path / "odd").findings] == [paths[1].name]
    paths[1].unlink()
    assert ["lacks number 1" in finding.problem for finding in verify(tmp_path / "odd").findings] == [True]


def test_an_index_is_mended_where_it_lies_and_outlives_no_shard(bare):
    beside = put(bare.shard.with_name(bare.shard.name + ".idx"), "0 5\n")
    index(bare.folder)
    assert (spans(beside), bare.index.exists()) == (bare.spans, False)
    (bare.folder / bare.names[2]).unlink()
    assert "its shard is gone" in [finding.problem for finding in verify(bare.folder).findings]


def test_part_of_our_output_is_checked_against_its_manifest(own, tmp_path):
    out, name = copy_tree(own[0], tmp_path / "out"), own[1].splits["train"].shards[0].files[0]
    assert len(index(str(out / "*"))) == 6
    flip_bit(out / name, 3000)
    assert [(finding.file, finding.record) for finding in verify(out / name).findings] == [(name, 0)]
