import json

import msgspec
import pytest

from dataprep.converters import convert
from dataprep.core import DataError, read_ledger, read_manifest
from dataprep.core.model.ledger import read_entries
from dataprep.core.model.manifest import decode_manifest, encode_manifest
from tests.support.coco import write_raw


@pytest.fixture
def manifest(tmp_path, out):
    return convert("coco", write_raw(tmp_path / "raw"), out, workers=1)


def test_what_convert_returns_is_what_it_stored(manifest, out):
    assert read_manifest(out) == manifest
    assert json.loads((out / "manifest.json").read_text("utf-8"))["splits"]["val"]["records"] == 2
    assert [entry.id for entry in read_ledger(out, "validation")] == ["1", "2"]


def test_any_flipped_bit_is_refused(manifest):
    text = encode_manifest(manifest)
    for offset in range(len(text)):
        damaged = bytearray(text)
        damaged[offset] ^= 1 << offset % 8
        with pytest.raises(DataError):
            decode_manifest(bytes(damaged), "manifest.json")


def test_newer_versions_are_refused(manifest, out):
    with pytest.raises(DataError, match=r"(?s)format version 3.*newer release.*Upgrade"):
        decode_manifest(encode_manifest(msgspec.structs.replace(manifest, format_version=3)), "m")
    ledger = out / "ledger/val.jsonl"
    ledger.write_bytes(ledger.read_bytes().replace(b'"v":1', b'"v":2'))
    with pytest.raises(DataError, match="newer dataprep"):
        list(read_entries(ledger))


@pytest.mark.parametrize("name", ["../x", "/etc/x", "a/../../x", "C:\\x"])
def test_paths_that_leave_the_folder_are_refused(manifest, name):
    files = manifest.files | {name: next(iter(manifest.files.values()))}
    with pytest.raises(DataError, match="not a path inside"):
        decode_manifest(encode_manifest(msgspec.structs.replace(manifest, files=files)), "m")
