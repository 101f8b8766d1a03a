"""What `build` returns comes back exactly, through our reader and through TensorFlow."""

import numpy as np
import pytest

from dataprep.converters import reshard
from dataprep.core import DataError, Field, UsageError, read_ledger
from dataprep.readers import open_split
from dataprep.verifiers import diff, verify

DTYPES = [
    *("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
]
PLAIN = [
    {"blob": b"\xff\x00", "text": "\u732b \U0001f408", "count": 2**62 + 1, "score": 0.1, "flag": True},
    {"blob": b"", "text": "", "count": -(2**63), "score": 1e300, "flag": False},
]
LISTS = [
    {"words": ["a", ""], "blobs": [b"\0"], "ids": [3, 2**40], "weights": [0.1], "grid": [[1, 2], [3, 4]]},
    {"words": [], "blobs": [], "ids": [], "weights": [], "grid": [[5, 6]]},
]


def random_array(rng, dtype, shape):
    """Any bit pattern, NaNs included."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return rng.integers(0, 2 if dtype == "bool" else 256, size, np.uint8).view(dtype).reshape(shape)


@pytest.mark.parametrize("format", ["tfrecord", "ofrecord", "webdataset"])
def test_arrays_keep_their_type_shape_and_bits(format, write, out):
    rng = np.random.default_rng(0)
    shapes = [[(3,), (2, 3), (0, 4), (1, 2, 1)], [(1,), (5, 1), (2, 4), (1, 2, 1)], [(0,), (1, 1), (1, 4), (1, 2, 1)]]
    records = [
        {f"{dtype}.{k}": random_array(rng, dtype, shape) for dtype in DTYPES for k, shape in enumerate(row)}
        for row in shapes
    ]
    write(records, format=format)
    for found, given in zip(open_split(out, "val"), records, strict=True):
        assert {key: (each.dtype, each.shape, each.tobytes()) for key, each in found.items()} == {
            key: (each.dtype, each.shape, each.tobytes()) for key, each in given.items()
        }
    assert verify(out, deep=True).findings == []


@pytest.mark.parametrize("format", ["tfrecord", "ofrecord", "webdataset"])
def test_scalars_and_lists_are_exact(format, write, out):
    records = [plain | lists for plain, lists in zip(PLAIN, LISTS, strict=True)]
    write(records, format=format)
    for found, given in zip(open_split(out, "val"), records, strict=True):
        assert {key: each.tolist() if isinstance(each, np.ndarray) else each for key, each in found.items()} == given
        assert [type(found[key]) for key in PLAIN[0]] == [bytes, str, int, float, bool]


def test_memory_layout_does_not_matter(write, out):
    array = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
    write(
        [{"a": each} for each in (array, np.asfortranarray(array), array.astype(">i2"), array.repeat(2, 2)[..., ::2])]
    )
    assert len({entry.checksum for entry in read_ledger(out, "val")}) == 1
    np.testing.assert_array_equal(open_split(out, "val")[3]["a"], array, strict=True)


def test_stock_tensorflow_reads_them(tf, write, out):
    picture, vector = np.arange(24, dtype=np.uint8).reshape(2, 4, 3), np.float32([0.5, -2])
    write([PLAIN[0] | LISTS[0] | {"picture": picture, "vector": vector}])
    one, many = tf.io.FixedLenFeature, tf.io.RaggedFeature
    features = {"blob": one((), tf.string), "text": one((), tf.string), "count": one((), tf.int64)}
    features |= {"score": one((), tf.float32), "flag": one((), tf.int64), "vector": one(2, tf.float32)}
    features |= {
        "words": many(tf.string),
        "ids": many(tf.int64),
        "grid": many(tf.int64),
        "grid/shape": one(2, tf.int64),
    }
    features |= {"picture": one((), tf.string), "picture/shape": one(3, tf.int64), "score/float64": one((), tf.string)}
    [payload] = tf.data.TFRecordDataset([str(path) for path in out.glob("val-*")])
    found = {key: value.numpy() for key, value in tf.io.parse_single_example(payload, features).items()}
    assert [found[key] for key in PLAIN[0]] == [b"\xff\x00", PLAIN[0]["text"].encode(), 2**62 + 1, np.float32(0.1), 1]
    assert (found["words"].tolist(), found["ids"].tolist()) == ([b"a", b""], [3, 2**40])
    assert found["grid"].reshape(found["grid/shape"]).tolist() == [[1, 2], [3, 4]]
    assert tf.io.decode_raw(found["score/float64"], tf.float64).numpy().tolist() == [0.1]
    np.testing.assert_array_equal(found["vector"], vector)
    np.testing.assert_array_equal(
        tf.reshape(tf.io.decode_raw(found["picture"], tf.uint8), found["picture/shape"]), picture
    )


def test_npy_holds_numbers_of_one_shape(write, out):
    records = [{"x": np.full((2, 3), number, np.float16), "y": number} for number in range(5)]
    with pytest.raises(UsageError, match="npy cannot hold text"):
        write([records[0] | {"text": "a"}], format="npy")
    write(records, format="npy")
    np.testing.assert_array_equal(
        np.load(out / "val/x-00000.npy"), np.stack([each["x"] for each in records]), strict=True
    )
    assert np.load(out / "val/y-00000.npy").tolist() == [0, 1, 2, 3, 4]
    assert verify(out, deep=True).findings == []


def test_another_container_keeps_every_value(write, out, tmp_path):
    records = [
        plain | lists | {"image/half": np.ones((2, 2), np.float16)} for plain, lists in zip(PLAIN, LISTS, strict=True)
    ]
    before = write(records)
    reshard(out, tmp_path / "of", format="ofrecord", shards=1, workers=1)
    np.testing.assert_equal(list(open_split(tmp_path / "of", "val")), list(open_split(out, "val")))
    assert diff(out, tmp_path / "of").same_content
    assert reshard(tmp_path / "of", tmp_path / "back", format="tfrecord", shards=1, workers=1).files == before.files


@pytest.mark.parametrize(
    ("odd", "words"),
    [
        ({"n": 1.5}, "has the value 1.5, which int64 cannot hold"),
        ({"n": 2**70}, "holds object values"),
        ({"n": "1"}, "its n is one str, and the schema says one int64"),
        ({"n": None}, "its n is None"),
        ({"n": {"a": 1}}, "give each of its values a key of its own"),
        ({"v": np.zeros(2)}, "its v is float64 (2,), and the schema says float32 (2,)"),
        ({"v": np.zeros(3, np.float32)}, "its v is float32 (3,), and the schema says float32 (2,)"),
        ({"v": [[1], [2, 3]]}, "cannot be made one array"),
        ({"extra": 1}, "it has extra, which the schema lacks"),
    ],
    ids=str,
)
def test_a_record_that_does_not_fit_is_named(odd, words, write, out):
    records = [{"n": number, "v": np.zeros(2, np.float32)} for number in range(64)]
    records[37] |= odd
    with pytest.raises(DataError, match='on_error="skip"') as caught:
        write(records)
    [problem] = caught.value.problems
    assert (problem.startswith("val[37]: "), words in problem) == (True, True), problem
    assert write(records, on_error="skip").splits["val"].tally.skipped == {"items": 1}
    assert [record["n"] for record in open_split(out, "val")] == [*range(37), *range(38, 64)]


def test_a_given_schema_casts_only_what_keeps_its_value(write, out):
    schema = {"id": "uint8", "boxes": ("float32", (None, 4)), "note": Field("note", "str", optional=True)}
    records = [{"id": 1.0, "boxes": [], "note": None}, {"id": 255, "boxes": np.full((1, 4), 0.1), "note": "x"}]
    write([*records, {"id": 256, "boxes": []}, {"id": 0, "boxes": [[1e39] * 4]}], schema=schema, on_error="skip")
    first, second = open_split(out, "val")
    assert (first.keys(), first["id"], first["boxes"].shape) == ({"id", "boxes"}, 1, (0, 4))
    assert (second["id"], second["note"], second["boxes"].dtype) == (255, "x", np.float32)
    assert [entry.id for entry in read_ledger(out, "val") if entry.status == "skipped"] == ["2", "3"]
    assert verify(out, deep=True).findings == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"schema": {"n": "integer"}}, "'n' must be a type such as"),
        ({"schema": {"n": ("int64", (2, 2)), "n/shape": "int64"}}, "n/shape is needed to store n"),
        ({"name": lambda record: "same"}, r"val\[0\] and val\[1\] both have the name 'same'"),
        ({"worker": 2}, "no option worker"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_usage_writes_nothing(options, words, write, out):
    with pytest.raises(UsageError, match=words):
        write([{"n": 1}, {"n": 2}], **options)
    assert not out.exists()


def test_ofrecord_cannot_hold_a_record_with_no_value(write):
    schema = [Field("note", "str", optional=True)]
    with pytest.raises(DataError, match=r"val\[1\]: it has no value at all"):
        write([{"note": "a"}, {"note": None}], schema=schema, format="ofrecord")
