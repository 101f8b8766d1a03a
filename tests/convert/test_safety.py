"""Nothing is lost: signals, a full disk, other people's files and a second conversion."""

import json
import logging
import subprocess
import sys
import time
from pathlib import Path

import pytest

from dataprep.converters import convert
from dataprep.converters.demo import draw_dataset
from dataprep.core import DataError, OutputError, UsageError, read_ledger
from dataprep.verifiers import verify
from tests.support.files import copy_tree, cut, dataprep, flip_bit, put, snapshot

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
ARGUMENTS = ["--shards", "train=150", "--workers", "2"]


@pytest.fixture(scope="module")
def long_job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    draw_dataset(folder / "raw", train=300, val=4)
    convert("coco", folder / "raw", folder / "out", shards={"train": 150}, workers=1)
    return folder / "raw", snapshot(folder / "out")


def sabotaged(mode, raw, out):
    command = [sys.executable, "-m", "tests.support.crashes", mode, "convert", "coco", raw, out, *ARGUMENTS]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(command, text=True, start_new_session=True, **pipes)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@linux_only
@pytest.mark.parametrize(
    ("mode", "code", "words"), [("kill", -9, ""), ("interrupt", 130, "to resume"), ("worker", 1, "worker process")]
)
@pytest.mark.slow
def test_a_disturbed_run_resumes(mode, code, words, long_job, out):
    raw, expected = long_job
    process = sabotaged(mode, raw, out)
    workers, errors = process.communicate(timeout=60)
    assert (process.returncode, words in errors, "Traceback" in errors) == (code, True, False), errors
    assert len(workers.split()) == 2
    for _ in range(200):
        if any(map(is_running, workers.split())):
            time.sleep(0.05)
    assert not any(map(is_running, workers.split()))
    assert not list(out.glob("train*"))
    checked = dataprep("verify", out)
    assert (checked.returncode, "unfinished" in checked.stdout) == (1, True)
    resumed = dataprep("convert", "coco", raw, out, *ARGUMENTS)
    assert "Resumed: kept" in resumed.stderr
    assert snapshot(out) == expected


@linux_only
def test_a_second_conversion_is_refused(long_job, out):
    raw, expected = long_job
    first = sabotaged("pause", raw, out)
    first.stdout.readline()
    second = dataprep("convert", "coco", raw, out, "--overwrite")
    first.communicate("\n", timeout=60)
    assert (second.returncode, "Another conversion" in second.stderr) == (1, True)
    assert (first.returncode, snapshot(out)) == (0, expected)


@pytest.mark.parametrize("limit", [9_000, 60_000], ids=["in a shard", "in the ledger"])
@pytest.mark.slow
def test_a_disk_that_refuses_more(limit, long_job, out):
    raw, expected = long_job
    script = f"import resource as r; r.setrlimit(r.RLIMIT_FSIZE, ({limit},) * 2); from dataprep.cli import main; main()"
    command = [sys.executable, "-B", "-c", script, "convert", "coco", raw, out, *ARGUMENTS]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "Free some space" in result.stderr, "Traceback" in result.stderr) == (1, True, False)
    assert not verify(out).ok
    assert dataprep("convert", "coco", raw, out, *ARGUMENTS).returncode == 0
    assert snapshot(out) == expected


@pytest.fixture
def stalled(drawn, tmp_path, out):
    """A conversion that stopped at two bad images, since restored."""
    raw = copy_tree(drawn, tmp_path / "raw")
    for name in ("train/000003.jpg", "val/000030.jpg"):
        cut(raw / name, 900)
    with pytest.raises(DataError) as caught:
        convert("coco", raw, out, workers=1)
    assert [problem.split(":")[0] for problem in caught.value.problems] == ["train/000003.jpg", "val/000030.jpg"]
    return copy_tree(drawn, raw)


def resumes_like_new(raw, out, caplog, **options):
    with caplog.at_level(logging.INFO, "dataprep"):
        convert("coco", raw, out, workers=1, **options)
    convert("coco", raw, out.with_name("new"), workers=1, **options)
    assert snapshot(out) == snapshot(out.with_name("new"))
    return caplog.text


def test_only_shards_with_mended_images_are_written_again(stalled, out, caplog):
    assert "kept 14 of 16" in resumes_like_new(stalled, out, caplog)


def test_a_resume_notices_changed_labels(stalled, out, caplog):
    path = stalled / "annotations/instances_val.json"
    content = json.loads(path.read_text())
    content["annotations"][0]["bbox"][2] -= 1
    path.write_text(json.dumps(content, indent=3))
    assert "kept 13 of 16" in resumes_like_new(stalled, out, caplog)


def test_a_resume_notices_changed_options(stalled, out, caplog):
    assert "options have changed" in resumes_like_new(stalled, out, caplog, masks=False)


@pytest.mark.parametrize("pattern", ["*.0", "*.receipt"])
def test_a_resume_distrusts_damaged_work(pattern, stalled, out, caplog):
    for path in (out / ".dataprep").glob(pattern):
        flip_bit(path, path.stat().st_size // 2) if path.stat().st_size else None
    assert "kept" not in resumes_like_new(stalled, out, caplog)


def test_skips_can_empty_a_shard(drawn, tmp_path, out):
    raw = copy_tree(drawn, tmp_path / "raw")
    put(raw / "val/000026.jpg", b"")
    for _ in range(2):
        convert("coco", raw, out, workers=1, splits="val", shards=9, on_error="skip")
        assert sorted(path.name for path in out.glob("val*")) == [f"val-0000{n}-of-00008.tfrecord" for n in range(8)]
        assert verify(out).ok
        (out / "val-00004-of-00008.tfrecord").unlink()


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("name", ["notes.txt", "train-00000-of-00008.tfrecord", "index/x", "manifest.json"])
def test_someone_elses_folder_is_refused(name, overwrite, drawn, out):
    put(out / name, "{}")
    with pytest.raises(OutputError, match=name):
        convert("coco", drawn, out, workers=1, overwrite=overwrite)
    assert list(snapshot(out)) == [name]


def test_overwrite_removes_only_ours_and_only_on_success(drawn, tmp_path, out):
    convert("coco", drawn, out, workers=1, format="ofrecord")
    with pytest.raises(OutputError, match=r"(?s)format was ofrecord, and is now tfrecord.*--overwrite"):
        convert("coco", drawn, out, workers=1)
    put(out / "notes.txt", "mine")
    before = snapshot(out)
    raw = copy_tree(drawn, tmp_path / "raw")
    cut(raw / "val/000030.jpg", 900)
    with pytest.raises(DataError):
        convert("coco", raw, out, workers=1, overwrite=True)
    assert before.items() <= snapshot(out).items()
    assert verify(out).ok
    manifest = convert("coco", drawn, out, workers=1, overwrite=True)
    assert set(snapshot(out)) == {*manifest.files, "manifest.json", "notes.txt"}
    assert not (out / "train").exists()


def test_out_inside_raw_is_refused(drawn):
    with pytest.raises(UsageError, match="never written to"):
        convert("coco", drawn, drawn / "out", workers=1)
    assert not (drawn / "out").exists()


def test_train_is_shuffled_across_shards_and_val_is_not(drawn, out):
    convert("coco", drawn, out, workers=1)
    train, val = ([int(entry.id) for entry in read_ledger(out, split)] for split in ("train", "val"))
    assert (sorted(train), val) == (list(range(1, 25)), list(range(25, 34)))
    assert set(train[:12]) != set(range(1, 13))


@pytest.mark.parametrize(
    ("options", "counts"),
    [
        ({}, [8, 8]),
        ({"shard_size": "20kB"}, [16, 8]),
        ({"shard_size": 1}, [24, 9]),
        ({"shards": 5}, [5, 5]),
        ({"shards": {"validation": 2}}, [8, 2]),
    ],
)
def test_shard_counts(options, counts, drawn, out):
    manifest = convert("coco", drawn, out, workers=1, **options)
    assert [len(split.shards) for split in manifest.splits.values()] == counts
    for split in manifest.splits.values():
        sizes = [shard.records for shard in split.shards]
        assert max(sizes) - min(sizes) <= 1 <= min(sizes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shards": 10}, "val has 9 records, too few for 10 shards"),
        ({"shards": 0}, "whole number"),
        ({"shards": {"tset": 1}}, "tset"),
        ({"shards": 2, "shard_size": "1MB"}, "not both"),
        ({"shard_size": "big"}, "128MB"),
        ({"format": "npy"}, "tfrecord, ofrecord"),
        ({"on_error": "ignore"}, "fail, skip"),
        ({"maks": True}, "no option maks"),
    ],
)
def test_wrong_options(options, message, drawn, out):
    with pytest.raises(UsageError, match=message):
        convert("coco", drawn, out, workers=1, **options)
    assert not out.exists()
