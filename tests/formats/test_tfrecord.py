"""The record and Example codecs, against worked examples and TensorFlow's own."""

import random

import numpy as np
import pytest

from dataprep.core import Field, Schema
from dataprep.formats.base import DamagedRecordError
from dataprep.formats.tfrecord import FORMAT
from tests.support.stock import example_values, tf_records

KINDS = {"bytes": "bytes_list", "float32": "float_list", "int64": "int64_list"}


def random_record(rng):
    def value(dtype):
        if dtype == "bytes":
            return rng.randbytes(rng.choice([0, 1, 127, 128, 300, 17_000]))
        if dtype == "int64":
            return rng.choice([0, 1, -1, 127, 128, 2**63 - 1, -(2**63), rng.randint(-(2**40), 2**40)])
        return float(np.float32(rng.choice([0, -1.5, 1e-40, 3e38, float("inf"), rng.random()])))

    names = {"".join(rng.choices("ab/é", k=rng.choice([1, 3, 140]))) for _ in range(rng.randint(0, 6))}
    fields = tuple(Field(name, rng.choice(list(KINDS)), (None,)) for name in sorted(names))
    return Schema(fields), {f.name: [value(f.dtype) for _ in range(rng.choice([0, 1, 2, 40]))] for f in fields}


def test_worked_example(tmp_path):
    with FORMAT.writer([tmp_path / "x"], Schema((Field("a", "int64"),)), 1) as writer:
        writer.write({"a": 1})
        writer.finish()
    expected = "0e00000000000000 c5e5693f 0a0c0a0a0a016112051a030a0101 39e87850"
    assert (tmp_path / "x").read_bytes() == bytes.fromhex(expected)


def test_empty_list_keeps_its_kind():
    schema = Schema((Field("e", "float32", (None,)),))
    assert FORMAT.codec.encode(schema, {"e": []}) == bytes.fromhex("0a090a070a016512021200")


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        ("0a0e0a0c0a016612071205 0d0000c03f", {"f": ("float32", [1.5])}),
        ("0a0d0a0b0a016112061a04 0801 0802", {"a": ("int64", [1, 2])}),
        ("0a18 0a0a0a016112051a030a0101 0a0a0a016112051a030a0102", {"a": ("int64", [2])}),
        ("0a070a050a01611200", {"a": (None, [])}),
        ("0a0c0a0a 12051a030a0101 0a0161", {"a": ("int64", [1])}),
    ],
    ids=["unpacked floats", "unpacked integers", "last key wins", "no kind", "key last"],
)
def test_other_writers_forms(payload, expected):
    assert FORMAT.codec.decode(bytes.fromhex(payload)) == expected


def test_codec_agrees_with_tensorflow(tf):
    rng = random.Random(1)
    for _ in range(300):
        schema, record = random_record(rng)
        ours = FORMAT.codec.encode(schema, record)
        assert example_values(tf, ours) == {f.name: (KINDS[f.dtype], record[f.name]) for f in schema.fields}
        features = {f.name: {KINDS[f.dtype]: {"value": record[f.name]}} for f in schema.fields}
        theirs = tf.train.Example(features={"feature": features}).SerializeToString()
        assert FORMAT.codec.decode(theirs) == {f.name: (f.dtype, record[f.name]) for f in schema.fields}


def test_tensorflows_fast_parser_reads_our_examples(tf):
    rng = random.Random(2)
    types = {"bytes": tf.string, "float32": tf.float32, "int64": tf.int64}
    for _ in range(40):
        schema, record = random_record(rng)
        if schema.fields:
            spec = {f.name: tf.io.VarLenFeature(types[f.dtype]) for f in schema.fields}
            parsed = tf.io.parse_single_example(FORMAT.codec.encode(schema, record), spec)
            assert {key: value.values.numpy().tolist() for key, value in parsed.items()} == record


@pytest.mark.parametrize("seed", range(5))
def test_files_equal_tensorflows_byte_for_byte(tf, tmp_path, seed):
    rng = random.Random(seed)
    schema = Schema((Field("data", "bytes"),))
    records = [{"data": rng.randbytes(rng.choice([0, 5, 70_000]))} for _ in range(rng.randint(1, 20))]
    with FORMAT.writer([tmp_path / "ours"], schema, 20) as writer, tf.io.TFRecordWriter(str(tmp_path / "tf")) as theirs:
        for record in records:
            writer.write(record)
            theirs.write(FORMAT.codec.encode(schema, record))
        [written] = writer.finish()
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "tf").read_bytes()
    assert tf_records(tf, [tmp_path / "ours"]) == [{"data": ("bytes_list", [r["data"]])} for r in records]
    scan = FORMAT.scan(tmp_path / "tf", schema)
    assert (scan.faults, scan.units, scan.sum) == ([], written.units, written.sum)


def test_mutated_payloads_decode_or_raise_our_error():
    rng, refused = random.Random(3), 0
    for _ in range(1500):
        payload = bytearray(FORMAT.codec.encode(*random_record(rng))[:400])
        for _ in range(rng.randint(1, 4)):
            payload[rng.randrange(len(payload))] = rng.randrange(256)
        try:
            FORMAT.codec.decode(bytes(payload))
        except DamagedRecordError:
            refused += 1
    assert refused > 500
