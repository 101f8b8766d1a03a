"""Anyone's tars, and going between tars and the other containers."""

import gzip
import io
import pickle
import random
import tarfile

import numpy as np
import pytest

from dataprep.converters import reshard
from dataprep.core import DataError, read_ledger
from dataprep.indexers import index
from dataprep.readers import CocoReader, ImageNetReader, RecordReader, SegmentationReader, open_split
from dataprep.reports import inspect, preview
from dataprep.verifiers import diff, verify
from tests.support.cases import CASES
from tests.support.files import cut, flip_bit, put
from tests.support.growing import photo
from tests.support.pictures import decoded
from tests.support.reader_contract import digest


def write_tar(path, members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as archive:
        for name, data in members:
            info = tarfile.TarInfo(name)
            info.size, info.mtime = len(data), 1.5  # A fraction needs a pax header, as the library's writer makes.
            archive.addfile(info, io.BytesIO(data))
    return path


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def sample(n):
    fields = {
        "cls": b"%d" % (n % 3),
        "emb.npy": npy(np.full((1, 2), n, ">f4")),
        "JPG": photo(n),
        "json": b'{"n": %d}' % n,
        "objects.npy": npy(np.array([{"n": n}])),
        "pyd": pickle.dumps(n),
    }
    return [(f"dir.v1/{n:04d}.{field}", data) for field, data in fields.items()]


@pytest.fixture
def theirs(tmp_path):
    for shard in range(2):
        write_tar(
            tmp_path / f"theirs/train-{shard:06d}.tar", [each for n in range(5) for each in sample(5 * shard + n)]
        )
    return tmp_path / "theirs"


@pytest.mark.parametrize("state", ["bare", "indexed", "compressed", "adopted", "as tfrecord"])
def test_values_are_decoded_and_pickles_stay_bytes(state, theirs, out):
    if state == "indexed":
        assert [each.entries for each in index(theirs)] == [5, 5]
    for path in theirs.glob("*.tar") if state == "compressed" else ():
        put(path.with_suffix(".tgz"), gzip.compress(path.read_bytes()))
        path.unlink()
    if state in ("adopted", "as tfrecord"):
        reshard(theirs, theirs := out, workers=1, shards=3, format="tfrecord" if state == "as tfrecord" else None)
    assert verify(theirs, deep=True, workers=1).findings == []
    [batch] = RecordReader(theirs, batch_size=10, output="numpy")
    numbers = [int(each[0, 0]) for each in batch["emb.npy"]]
    assert sorted(numbers) == list(range(10))
    assert batch["key" if state == "as tfrecord" else "__key__"] == [f"dir.v1/{n:04d}" for n in numbers]
    assert batch["cls"].tolist() == [n % 3 for n in numbers]
    assert batch["jpg"] == [photo(n) for n in numbers]
    assert batch["json"] == [f'{{"n": {n}}}' for n in numbers]
    assert batch["pyd"] == [pickle.dumps(n) for n in numbers]
    assert all(each.startswith(b"\x93NUMPY") for each in batch["objects.npy"])


def test_an_image_and_its_class_need_no_key_map(theirs, out):
    options = {"batch_size": 10, "training": False, "size": 48, "resize": 48, "dtype": "uint8", "backend": "cpu"}
    [batch] = ImageNetReader(theirs, output="numpy", **options)
    assert batch["label"].tolist() == [n % 3 for n in range(10)]
    assert np.abs(batch["image"][7].astype(int) - decoded(photo(7))[:, 8:56]).max() <= 2
    assert reshard(theirs, out, workers=1, format="tfrecord", key_map="webdataset").dataset == "imagenet"
    assert {each["image/encoded"]: each["image/class/label"] for each in open_split(out)} == {
        photo(n): n % 3 + 1 for n in range(10)
    }
    assert verify(out, deep=True, workers=1).findings == []


def test_the_librarys_samples(samples, tmp_path, out):
    folder = samples / "webdataset"
    with tarfile.open(folder / "sample.tgz") as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive}
    counts = {"compressed": 3, "mpdata": 100, "sample": len(files) // 2}
    assert {name: split.records for name, split in inspect(folder).splits.items()} == counts
    assert {name: split.records for name, split in verify(folder, workers=1).splits.items()} == counts
    assert preview(folder, tmp_path / "page.html").read_text().count("data:image") >= 8
    with pytest.raises(DataError, match="gzip-compressed"):
        index(folder / "sample.tgz", out=tmp_path)
    reshard(folder, out, workers=1)
    assert verify(out, deep=True, workers=1).ok
    for where in (folder, out):
        for record in open_split(where, "sample"):
            assert (record["png"], b"%d" % record["cls"]) == (
                files[f"{record['__key__']}.png"],
                files[f"{record['__key__']}.cls"],
            )


@pytest.mark.parametrize("damage", ["cut in data", "cut between files", "header", "joined"])
def test_damage_is_located(damage, theirs, out):
    with tarfile.open(shard := theirs / "train-000001.tar") as archive:
        member = archive.getmember("dir.v1/0007.JPG")
    {
        "cut in data": lambda: cut(shard, member.offset_data + 100),
        "cut between files": lambda: cut(shard, member.offset),
        "header": lambda: flip_bit(shard, member.offset_data - 400),
        "joined": lambda: put(shard, shard.read_bytes() * 2),
    }[damage]()
    record = 4 if damage == "joined" else 2
    [fault] = verify(theirs, workers=1).faults
    assert (fault.file, fault.record) == (shard.name, record)
    for operation in (index, open_split, inspect, lambda path: reshard(path, out, workers=1, on_error="skip")):
        with pytest.raises(DataError, match=rf"{shard.name}, record {record} \(byte"):
            operation(theirs)


def test_a_stale_index_is_refused(theirs):
    index(theirs)
    for count in (4, 6):
        write_tar(theirs / "train-000000.tar", [each for n in range(count) for each in sample(n)])
        with pytest.raises(DataError, match=r"does not fit|cut short"):
            list(open_split(theirs))
        assert [fault.check for fault in verify(theirs, workers=1).faults] == ["index"]


def test_what_readers_lose_in_silence_is_reported(tmp_path, out):
    names = ["0.txt", "README", "1.txt", "0.cls", "a b.txt"]
    write_tar(tmp_path / "theirs/val.tar", [(name, b"1") for name in names])
    problems = " ".join(each.problem for each in verify(tmp_path / "theirs", workers=1).findings)
    assert "skip 1 file in it: README" in problems
    assert "'0 in theirs/val.tar'" in problems
    with pytest.raises(DataError, match="record 3 has white space"):
        index(tmp_path / "theirs")
    assert [each["__key__"] for each in open_split(tmp_path / "theirs", "val")] == ["0", "1", "0", "a b"]
    manifest = reshard(tmp_path / "theirs", out, workers=1)
    assert manifest.unused[0].names == ("val.tar/README",)
    assert [each["__key__"] for each in open_split(out, "val")] == ["0", "1", "0_copy2", "a_b"]
    assert [entry.status for entry in read_ledger(out, "val")] == ["written", "written", "repaired", "repaired"]
    assert verify(out, workers=1).ok


def test_mutated_tars_give_clear_errors(theirs):
    shard, rng = theirs / "train-000000.tar", random.Random(0)
    sound = write_tar(shard, [(f"{n}.{field}", b"12") for n in range(3) for field in ("cls", "npy")]).read_bytes()
    outcomes = set()
    for _ in range(300):
        data = bytearray(sound[: rng.choice([len(sound), rng.randrange(len(sound))])])
        for _ in range(rng.randrange(3) if data else 0):
            data[rng.randrange(len(data))] = rng.choice(b"\0 09xL.\xff")
        put(shard, bytes(data))
        try:
            outcomes.add((verify(shard, workers=1).ok, len(list(open_split(shard)))))
        except DataError:
            outcomes.add((verify(shard, workers=1).ok, None))
    assert {(True, 3), (False, None)} <= outcomes
    assert (True, None) not in outcomes


def test_a_tar_beside_other_shards_is_no_shard(theirs, out):
    reshard(theirs, out, workers=1, format="tfrecord", shards=1)
    put(out / "backup.tar", (theirs / "train-000000.tar").read_bytes())
    assert verify(out, workers=1).ok
    put(theirs / "train.tfrecord", next(out.glob("train-*")).read_bytes())
    assert inspect(theirs).format == "tfrecord"


@pytest.mark.parametrize(
    ("name", "reader", "options"),
    [
        ("imagenet-ofrecord", ImageNetReader, {"size": 16, "backend": "cpu"}),
        ("coco-panoptic", CocoReader, {"image_size": (64, 64)}),
        ("voc-ofrecord", CocoReader, {"image_size": (64, 64)}),
        ("table-tfrecord", ImageNetReader, {"size": 16, "backend": "cpu"}),
        ("table-ofrecord", None, {}),
        ("inria-tfrecord", SegmentationReader, {"crop": 16}),
        ("segmentation-tfrecord", SegmentationReader, {"crop": 16}),
    ],
)
def test_tars_hold_what_tfrecord_holds(name, reader, options, tmp_path):
    (case := CASES[name]).draw(raw := tmp_path / "raw")
    formats = ["tfrecord", "webdataset", *(["ofrecord"] if "ofrecord" in name else [])]
    made = {format: case.convert(raw, tmp_path / format, format=format, shards=1) for format in formats}
    for other in formats[::2]:
        for old, new in ((other, "webdataset"), ("webdataset", other)):
            resharded = reshard(tmp_path / old, tmp_path / f"{old} to {new}", format=new, shards=1, workers=1)
            assert (resharded.fingerprints.content, resharded.classes) == (
                made[new].fingerprints.content,
                made[new].classes,
            )
    assert diff(tmp_path / "tfrecord", tmp_path / "webdataset", workers=1).same_content
    assert verify(tmp_path / "webdataset", deep=True, against=raw, workers=1).ok
    if reader:
        first, second = (
            digest(reader(tmp_path / each, batch_size=3, output="numpy", workers=1, **options)) for each in formats[:2]
        )
        assert first == second
