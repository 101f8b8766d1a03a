"""Bytes to text, tables and JSON."""

import json
import random

import pytest

from dataprep.converters import convert
from dataprep.core import DataError, UsageError
from dataprep.core.raw.blobs import MemoryBlob
from dataprep.core.raw.jsonfiles import parse_json
from dataprep.core.raw.textfiles import read_table, read_utf8
from dataprep.verifiers import verify
from tests.support.coco import document, write_raw
from tests.support.files import dataprep

WESTERN = ["cat", "a_b", "n01440764", "7", "x.jpg", "caf\u00e9", "M\u00fcller", "\u00b5m", "5 \u20ac", "l\u2019eau"]
OTHERS = ["\u043a\u043e\u0442", "\u732b", "\u0642\u0637\u0629", "\U0001f408"]


def blob(data):
    return MemoryBlob("", "names.txt", len(data), data)


@pytest.mark.parametrize(
    "codec", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be", "cp1252"]
)
def test_short_lists_of_labels_are_read_right(codec):
    rng = random.Random(codec)
    for _ in range(300):
        words = rng.choices(WESTERN if codec == "cp1252" else WESTERN + OTHERS, k=rng.choice([1, 1, 2, 3, 20]))
        text = rng.choice(["\n", "\r\n", ","]).join(words) + rng.choice(["", "\n"])
        text = f"id {text}" if codec.endswith("e") else text  # With no mark, only ASCII shows the byte order.
        assert read_utf8(blob(text.encode(codec)), None).decode() == text


@pytest.mark.parametrize("codec", ["utf-8", "cp1252"])
@pytest.mark.parametrize("offset", [4095, 4096, 8191, 3_000_000])
def test_one_character_far_into_a_file_decides(codec, offset):
    text = "a" * offset + "\u00e9" + "b" * 9000
    assert read_utf8(blob(text.encode(codec)), None) == text.encode()


def test_a_named_encoding_reaches_the_records_and_the_audit(tmp_path, out):
    (content := document())["categories"][0]["name"] = OTHERS[0]
    raw = write_raw(tmp_path / "raw", json.dumps(content, ensure_ascii=False).encode("cp1251"))
    assert dataprep("convert", "coco", raw, out, "--encoding", "windows-1251").returncode == 0
    manifest = convert("coco", raw, out, workers=1, encoding="cp1251")
    assert (manifest.classes[0].name, verify(out, against=raw).findings) == (OTHERS[0], [])
    with pytest.raises(DataError, match=r"instances_val2017\.json is not utf-8 text"):
        convert("coco", raw, tmp_path / "other", workers=1, encoding="utf8")
    with pytest.raises(UsageError, match="not 'klingon'"):
        convert("coco", raw, tmp_path / "other", workers=1, encoding="klingon")


def test_bytes_that_are_no_text_ask_for_the_encoding():
    with pytest.raises(DataError, match=r"(?s)names.txt is not text.*--encoding"):
        read_utf8(blob(b"\x81\x8d\x8f\x90\x9d"), None)


@pytest.mark.parametrize("separator", ",;\t|")
def test_tables(separator):
    text = f'a{separator} "b c"\r\n\r\n{separator}\r\nd{separator}e{separator}'
    assert list(read_table(blob(text.encode()), None)) == [(1, ["a", "b c"]), (4, ["d", "e"])]


def test_constants_that_are_not_json_are_null_but_in_strings():
    assert parse_json(b'[NaN, -Infinity, "NaN \\" NaN", 1]', "a.json", list, "") == [None, None, 'NaN " NaN', 1]
