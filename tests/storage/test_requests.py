"""Copies in parts and conditional writes."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from dataprep.converters.output import locking
from dataprep.core import OutputError, StorageError
from dataprep.core.storage import s3 as requests
from dataprep.core.storage.files import write_synced
from dataprep.core.storage.remote import RemotePath

MIB, GIB = 1 << 20, 1 << 30


@pytest.mark.parametrize("size", [1, 64 * MIB + 1, 489 * GIB, 625 * GIB + 1, 5 * 1024 * GIB])
def test_parts_stay_within_the_limits_of_s3(size):
    spans = requests.copy_spans(size)
    assert [span.start for span in spans] + [size] == [0] + [span.stop for span in spans]
    assert len(spans) <= 10_000
    assert all(5 * MIB <= len(span) <= 5 * GIB for span in spans[:-1])


def test_a_large_file_is_moved_in_parts_side_by_side(s3, monkeypatch):
    data, source = random.Random(0).randbytes(10 * MIB + 7), RemotePath.parse(s3 / "é +%41.staged")
    write_synced(source, data)
    monkeypatch.setattr(requests, "COPY_PART_BYTES", 5 * MIB)
    together, spell = threading.Barrier(3, timeout=30), requests._bytes
    with monkeypatch.context() as patch:
        patch.setattr(requests, "_bytes", lambda span: (together.wait(), spell(span))[1])
        source.replace(RemotePath.parse(s3 / "final"))
    assert (s3.files.cat_file(s3 / "final") == data, source.exists()) == (True, False)
    assert s3.files.info(s3 / "final")["ETag"].strip('"').endswith("-3")


def test_a_failed_copy_leaves_no_upload(s3):
    target = RemotePath.parse(s3 / "final")
    with pytest.raises((StorageError, FileNotFoundError)):
        requests.assemble(target._call, [requests.Part("bucket/absent")])
    uploads = s3.files.list_multipart_uploads("bucket")
    assert not [upload for upload in uploads if upload["Key"] == str(target.key)[1:]]


def test_a_write_happens_only_if_its_condition_holds(s3):
    path = RemotePath.parse(s3 / "lock")
    assert [path.change_if(b"one", None), path.change_if(b"two", None)] == [True, False]
    content, version = path.read_versioned(0, 9)
    assert (content, version) == (b"one", path.stat().version)
    assert [path.change_if(b"three", version), path.change_if(b"four", version)] == [True, False]
    assert (path.change_if(None, version), s3.files.cat_file(s3 / "lock")) == (False, b"three")
    assert (path.change_if(None, path.stat().version), path.exists()) == (True, False)
    assert (path.change_if(b"five", version), path.exists()) == (False, False)


@pytest.mark.parametrize("stale", [None, b"a dead run", b""])
def test_of_rivals_that_saw_the_same_only_one_writes(stale, s3, monkeypatch):
    """The second rival writes only once the first believes that it holds the lease."""
    if stale is not None:
        s3.files.pipe_file(s3 / "work/lock", stale)
    both_have_read, held, tried = threading.Barrier(2, timeout=30), threading.Event(), threading.Event()
    monkeypatch.setattr(RemotePath, "mkdir", lambda _: both_have_read.wait() and held.wait(30))

    def run(_):
        try:
            with locking.holding(RemotePath.parse(s3 / "work")):
                (tried if held.is_set() else held).set()
                return tried.wait(30)
        except OutputError:
            tried.set()
            return False

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(run, range(2))) == [False, True]
    assert not s3.files.exists(s3 / "work/lock")


def test_a_store_without_conditions_still_refuses_a_second_run(monkeypatch):
    monkeypatch.setattr(locking, "BEAT_SECONDS", 0.1)
    work = RemotePath.parse("memory://leases/work")
    with locking.holding(work) as confirm:
        with pytest.raises(OutputError, match="Another conversion"), locking.holding(work):
            pass
        confirm()
    assert not (work / "lock").exists()
