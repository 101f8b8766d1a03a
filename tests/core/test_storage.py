import errno
import os
import threading

import pytest

from dataprep.core.errors import OutputError
from dataprep.core.storage.files import SyncedFile, writing_to


def write_large_file(path):
    with writing_to(path.parent), SyncedFile(path) as file:
        for _ in range(4):
            file.write(bytes(5 << 20))
        return file.finish()


def test_a_large_file_is_whole_and_leaves_no_thread(tmp_path):
    before = set(threading.enumerate())
    assert write_large_file(tmp_path / "file").matches(tmp_path / "file")
    assert set(threading.enumerate()) <= before


def test_a_disk_error_that_only_an_early_sync_hears_of_fails_the_file(tmp_path, monkeypatch):
    errors = [OSError(errno.EIO, "Input/output error")]

    def fail_once_in_the_background(descriptor):
        if errors and threading.current_thread() is not threading.main_thread():
            raise errors.pop()

    monkeypatch.setattr(os, "fsync", fail_once_in_the_background)
    with pytest.raises(OutputError, match="Input/output error"):
        write_large_file(tmp_path / "file")
