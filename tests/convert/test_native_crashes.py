"""An item that crashes native code is named, and can be skipped."""

import os
import re
import subprocess
import sys

import pytest

from dataprep.converters import convert, write_dataset
from dataprep.converters.sources.imagenet.builder import EncodedBuilder
from dataprep.core import DataError, read_ledger
from dataprep.readers import open_split
from tests.support.coco import PICTURES, write_raw
from tests.support.files import dataprep, put
from tests.support.pictures import encoded, noise

# Every process of the run loads this, and then really crashes on one file.
CRASHING = """
import ctypes
from dataprep.core.imaging import jpeg
read_header = jpeg.read_header
jpeg.read_header = lambda data: ctypes.string_at(0) if data.endswith(b"poison") else read_header(data)
"""


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_a_segmentation_fault(workers, tmp_path, out):
    raw = write_raw(tmp_path / "raw", pictures=PICTURES | {"a.jpg": PICTURES["a.jpg"] + b"poison"})
    environment = os.environ | {"PYTHONPATH": str(put(tmp_path / "site/sitecustomize.py", CRASHING).parent)}
    del environment["DATAPREP_IN_PROCESS"]
    command = ("convert", "coco", raw, out, "--workers", workers, "--shards", 1)
    result = dataprep(*command, env=environment)
    assert result.returncode == 1
    assert re.search(r"val2017/a\.jpg: reading it crashes the process \(SIGSEGV\)", result.stderr)
    assert dataprep(*command, "--on-error", "skip", env=environment).returncode == 0
    assert [record["image/encoded"] for record in open_split(out, "val")] == [PICTURES["b.jpg"]]


@pytest.mark.slow
def test_a_crash_in_a_users_function(out, monkeypatch):
    monkeypatch.delenv("DATAPREP_IN_PROCESS")
    write_dataset(
        out, {"val": range(80)}, lambda n: os.abort() if n == 33 else {"n": n}, workers=2, shards=2, on_error="skip"
    )
    assert [(entry.id, entry.skips[0].reason) for entry in read_ledger(out, "val") if entry.skips] == [
        ("33", "crashed")
    ]


def test_an_error_that_nobody_foresaw(tmp_path, out, monkeypatch):
    for name in "ab":
        put(tmp_path / f"raw/{name}/0.jpg", encoded(noise(8, 8)))
    monkeypatch.setattr(EncodedBuilder, "build", lambda *_: {}["key"])
    with pytest.raises(DataError, match=r"a/0\.jpg: KeyError"):
        convert("imagenet", tmp_path / "raw", out, workers=1)


@pytest.mark.parametrize(("workers", "victim"), [(1, 33), (2, 0)])
def test_a_crash_in_the_callers_own_process_is_named(workers, victim, out):
    script = f"""
import ctypes
from dataprep.converters import write_dataset
def build(number):
    return {{"text": ctypes.string_at(0) if number == {victim} else b"sound"}}
write_dataset({str(out)!r}, {{"val": range(40)}}, build, workers={workers})
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert (result.returncode < 0, f"build was working on 'val[{victim}]'" in result.stderr) == (True, True)
