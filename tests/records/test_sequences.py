"""SequenceExamples that TensorFlow wrote."""

import numpy as np
import pytest

from dataprep.converters import reshard
from dataprep.readers import RecordReader, open_split
from dataprep.reports import description, inspect
from dataprep.reports.inspection import find_record
from dataprep.verifiers import diff, verify

FRAMES = [[0.5, 1.5], [2.5]]


def write_sequences(tf, folder, words=((b"a", b"b"), (b"c",))):
    folder.mkdir()
    with tf.io.TFRecordWriter(str(folder / "train.tfrecord")) as writer:
        for number in range(2):
            example = tf.train.SequenceExample()
            example.context.feature["id"].int64_list.value.append(number)
            lists = example.feature_lists.feature_list
            for frame in FRAMES[: 2 - number]:
                lists["frames"].feature.add().float_list.value.extend(frame)
            for step in words:
                lists["words"].feature.add().bytes_list.value.extend(step)
            if number:
                lists["id"].feature.add().int64_list.value.append(-7)
            writer.write(example.SerializeToString(deterministic=True))
    return folder


@pytest.fixture(params=["bare", "adopted"])
def sequences(request, tf, tmp_path, out):
    bare = write_sequences(tf, tmp_path / "bare")
    if request.param == "adopted":
        reshard(bare, out, workers=1, shards=1)
    return out if request.param == "adopted" else bare


def test_feature_lists_are_read(sequences):
    records = sorted(open_split(sequences), key=lambda record: record["id"][0])
    words = [[b"a", b"b"], [b"c"]]
    expected = [{"id": [0], "frames": FRAMES}, {"id": [1], "frames": FRAMES[:1], "feature_lists/id": [[-7]]}]
    np.testing.assert_equal(records, [record | {"words": words} for record in expected])
    assert open_split(sequences).read(0, ["words"]) == {"words": words}

    [batch] = RecordReader(sequences, batch_size=2, output="numpy", dtype="float16")
    order = np.argsort(batch["id"])
    assert [[step.tolist() for step in batch["frames"][row]] for row in order] == [FRAMES, FRAMES[:1]]
    assert (batch["frames"][0][0].dtype, batch["words"]) == (np.float16, [words, words])
    assert batch["feature_lists/id"][order[0]] is None
    assert verify(sequences, deep=True, workers=1).ok


def test_inspect_shows_them(sequences):
    assert [(each.name, each.dtype, each.meaning) for each in inspect(sequences).splits["train"].schema[1:]] == [
        ("feature_lists/id", "int64", "a feature list, in 1 of 2 records"),
        ("frames", "float32", "a feature list"),
        ("words", "bytes", "a feature list"),
    ]
    record = find_record(sequences, None, 0)[1]
    assert description.as_json(record)["words"] == [["a", "b"], ["c"]]
    assert "[['a', 'b'], ['c']]" in "\n".join(description.record_lines(record))


def test_diff_sees_where_steps_end(tf, tmp_path):
    first, second = write_sequences(tf, tmp_path / "a"), write_sequences(tf, tmp_path / "b", ((b"a",), (b"b", b"c")))
    assert not diff(first, second, workers=1).same_content
