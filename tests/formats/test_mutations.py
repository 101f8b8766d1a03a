"""Mutated input ends in our own error type, after work and memory in proportion to its size."""

import random
import re
import tracemalloc
from contextlib import suppress

import pytest

from dataprep.converters import convert
from dataprep.core import DataprepError, read_manifest
from dataprep.core.hashing import crc32c, hexdigest
from dataprep.formats import tfrecord
from dataprep.indexers import index
from dataprep.readers import open_split
from dataprep.reports import inspect
from dataprep.verifiers import verify
from tests.support.coco import write_raw
from tests.support.files import put
from tests.support.pictures import encoded, quadrants

WILD = [b"\xff" * 8, b"\xff" * 11, b"\x00" * 8, b"\xff\xff\xff\x7f", b"9" * 30, b"-1", b"[" * 3000, b"null", b"\n"]


def mutations(data, count):
    rng = random.Random(len(data))
    for _ in range(count):
        mutant = bytearray(data)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(mutant) + 1) if rng.random() < 0.8 else rng.randrange(16)
            other = rng.randrange(len(data))
            piece = rng.choice([rng.randbytes(1), rng.choice(WILD), data[other : other + 40], b""])
            mutant[at : at + rng.choice([0, 1, len(piece), len(piece), 30, len(data)])] = piece
        if mutant != data:
            yield bytes(mutant)


def refusals(*operations):
    """How many raised our error. Any other error fails the test."""
    refused = len(operations)
    tracemalloc.start()
    try:
        for operation in operations:
            with suppress(DataprepError):
                operation()
                refused -= 1
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()
    return refused


def every_tool(folder):
    verify(folder, deep=True)  # It reports, and never raises.
    return refusals(lambda: inspect(folder), lambda: list(open_split(folder, "val")), lambda: index(folder, check=True))


@pytest.fixture
def written(tmp_path, out):
    def write(format):
        pictures = dict.fromkeys(("a.jpg", "b.jpg"), encoded(quadrants(), quality=5))
        raw = write_raw(tmp_path / "raw", pictures=pictures)
        return convert("coco", raw, out, workers=1, shards=1, format=format).splits["val"].shards[0].files[0]

    return write


@pytest.mark.parametrize("format", ["tfrecord", "ofrecord"])
def test_record_files(format, written, out, tmp_path):
    name = written(format)
    for mutant in mutations((out / name).read_bytes(), 150):
        put(tmp_path / "bare" / name, mutant)
        assert every_tool(tmp_path / "bare")


def test_examples_behind_valid_checksums(written, out, tmp_path):
    data = (out / (name := written("tfrecord"))).read_bytes()
    refused = 0
    for mutant in mutations(data[12 : 12 + int.from_bytes(data[:8], "little")], 200):
        put(
            tmp_path / "bare" / name,
            tfrecord.FORMAT.header(len(mutant)) + mutant + tfrecord.FORMAT.footer(crc32c(mutant)),
        )
        refused += every_tool(tmp_path / "bare") > 1
    assert refused > 50


def test_indexes(written, out, tmp_path):
    name = written("tfrecord")
    put(tmp_path / "bare" / name, (out / name).read_bytes())
    for mutant in mutations((out / f"index/{name}.idx").read_bytes(), 100):
        put(tmp_path / f"bare/index/{name}.idx", mutant)
        assert every_tool(tmp_path / "bare")


def resealed(text):
    head, blank = re.split(rb'"manifest_hash"', text)[0], b"0" * 32
    body = head + b'"manifest_hash": "%b"\n}\n'
    return body.replace(b"%b", hexdigest(body.replace(b"%b", blank)).encode())


def test_manifests(written, out):
    written("tfrecord")
    text = (out / "manifest.json").read_bytes()
    assert resealed(text) == text
    for mutant in mutations(text, 150):
        put(out / "manifest.json", mutant)
        assert refusals(lambda: read_manifest(out))
        put(out / "manifest.json", resealed(mutant))
        every_tool(out)
