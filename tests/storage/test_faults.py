"""Outages, crashes, rivals and refusals."""

import threading
from contextlib import contextmanager

import fsspec
import pytest

from dataprep.converters import convert
from dataprep.core import OutputError, StorageError, read_ledger
from dataprep.core.storage.remote import RemotePath
from dataprep.readers import open_split
from dataprep.verifiers import verify
from tests.support.crashes import AfterTheFirstShard
from tests.support.files import dataprep, snapshot
from tests.support.growing import GROWING, NEW, OLD


@pytest.fixture
def job(drawn, s3, tmp_path):
    """Converts into the bucket; `check` compares that with an undisturbed local conversion."""
    convert("coco", drawn, tmp_path / "local", workers=1, shards=3)
    raw = s3.upload(drawn, "raw")

    def run(**options):
        return convert("coco", raw, s3 / "out", **{"workers": 1, "shards": 3} | options)

    run.files = lambda: snapshot(s3.download("out", tmp_path / "copy"))
    run.expected = snapshot(tmp_path / "local")
    return run


def test_a_restart_of_the_server_is_ridden_out(job, server):
    job(workers=2, progress=AfterTheFirstShard(lambda: (server.stop(), server.start())))
    assert job.files() == job.expected


def test_a_long_outage_stops_the_run_and_skips_nothing(job, s3, server, monkeypatch, caplog):
    caplog.set_level("INFO", "dataprep")
    try:
        with monkeypatch.context() as patch:
            patch.setenv("DATAPREP_RETRY_SECONDS", "0.5")
            patch.setenv("AWS_MAX_ATTEMPTS", "1")
            fsspec.get_filesystem_class("s3").clear_instance_cache()
            with pytest.raises(StorageError, match=r"(?s)could not be reached.*finished work is kept"):
                job(on_error="skip", progress=AfterTheFirstShard(server.stop))
    finally:
        server.start()
        server.wait()
    assert "unfinished" in verify(s3 / "out").findings[0].problem
    job(on_error="skip")
    assert (job.files(), "kept 1 of 6" in caplog.text) == (job.expected, True)


class Crash(BaseException):
    pass


@contextmanager
def crashing(monkeypatch, method, calls):
    """From the crash on, nothing more reaches the server."""
    counter, crashed = iter(range(calls)), threading.Event()
    original, call = getattr(RemotePath, method), RemotePath._call

    def counted(*arguments, **keywords):
        if next(counter, None) is None:
            crashed.set()
        return original(*arguments, **keywords)

    def guarded(path, action):
        if crashed.is_set():
            raise StorageError("gone") if threading.current_thread().name == "dataprep-lease" else Crash
        return call(path, action)

    with monkeypatch.context() as patch:
        patch.setattr(RemotePath, method, counted)
        patch.setattr(RemotePath, "_call", guarded)
        with pytest.raises(Crash):
            yield


@pytest.mark.parametrize("method", ["upload", "replace", "unlink"])
@pytest.mark.parametrize("calls", [3, 14])
def test_a_crash_leaves_out_complete_or_visibly_not(method, calls, job, s3, monkeypatch):
    with crashing(monkeypatch, method, calls):
        job()
    report = verify(s3 / "out")
    assert report.ok == s3.files.exists(s3 / "out/manifest.json")
    assert report.ok or "unfinished" in report.findings[0].problem
    job()
    assert job.files() == job.expected


@pytest.mark.parametrize(("method", "calls"), [("upload", 2), *(("replace", calls) for calls in (0, 3, 6, 7, 8))])
def test_a_crash_in_an_append_leaves_the_old_dataset_or_the_new(method, calls, s3, tmp_path, monkeypatch):
    """Its moves are two shards with two side files each, the manifest, two ledgers and two descriptions."""
    growing, out = GROWING["imagenet-webdataset"], s3 / "out"
    old, new = growing.draw(tmp_path / "old", OLD), growing.draw(tmp_path / "new", NEW)
    for target in (out, tmp_path / "local"):
        growing.convert(old, target)
    growing.append(new, tmp_path / "local", shards=1)
    with crashing(monkeypatch, method, calls):
        growing.append(new, out, shards=1)
    assert verify(out).ok
    assert len(list(read_ledger(out, "train"))) == len(open_split(out)) == (18 if calls > 6 else 12)
    growing.append(new, out, shards=1)
    assert snapshot(s3.download("out", tmp_path / "copy")) == snapshot(tmp_path / "local")


def test_a_second_run_is_refused_while_the_first_lives(job):
    def rival():
        with pytest.raises(OutputError, match="Another conversion is writing"):
            job(seed=1)

    job(progress=AfterTheFirstShard(rival))
    assert job.files() == job.expected


def test_a_run_that_has_lost_its_lease_does_not_commit(job, s3):
    def take_over():
        for _ in range(5):  # A heartbeat that is under way may write over one.
            s3.files.pipe_file(s3 / "out/.dataprep/lock", b"another run")

    with pytest.raises(OutputError, match="Another conversion is writing"):
        job(progress=AfterTheFirstShard(take_over))
    assert not s3.files.exists(s3 / "out/manifest.json")


def test_credentials_reach_no_file_and_no_message(job, s3, server, drawn, tmp_path, monkeypatch):
    job()
    secrets = [server.environment[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")]
    stored = b"".join(path.read_bytes() for path in s3.download("out", tmp_path / "all").rglob("*.json*"))
    assert not any(text.encode() in stored for text in (*secrets, "s3://", "127.0.0.1"))

    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-wrong-secret")
    refused = dataprep("convert", "coco", s3 / "raw", tmp_path / "new", "--on-error", "skip")
    in_url = dataprep("verify", f"s3://{secrets[0]}:a/b+{secrets[1]}@bucket/out")
    assert (refused.returncode, "was refused" in refused.stderr, in_url.returncode) == (1, True, 2)
    assert not any(text in refused.stderr + in_url.stderr for text in (*secrets, "a-wrong-secret"))
