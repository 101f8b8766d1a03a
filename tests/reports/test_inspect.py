import json

import pytest

from dataprep.converters import convert
from dataprep.core import DataError
from dataprep.reports import inspect
from tests.support.coco import document, write_raw
from tests.support.files import cut, dataprep, put


def write_examples(tf, path, compression):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for number in range(5):
            example = tf.train.Example()
            example.features.feature["word"].bytes_list.value.append(b"w%d" % number)
            example.features.feature["scores"].float_list.value.extend([0.5] * number)
            if number % 2:
                example.features.feature["odd"].int64_list.value.append(-number)
            writer.write(example.SerializeToString())
    return path


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_what_tensorflow_wrote(compression, tf, tmp_path):
    paths = [write_examples(tf, tmp_path / f"train-0000{k}-of-00002", compression) for k in range(2)]
    train = inspect(tmp_path).splits["train"]
    assert train.shards == {path.name: 5 for path in paths}
    assert [(each.name, each.dtype, each.shape, each.meaning) for each in train.schema] == [
        ("odd", "int64", (), "in 4 of 10 records"),
        ("scores", "float32", (None,), ""),
        ("word", "bytes", (), ""),
    ]
    shown = json.loads(dataprep("inspect", tmp_path, "--record", 8, "--json").stdout)
    assert shown == {"word": ["w3"], "scores": [0.5] * 3, "odd": [-3]}
    assert dataprep("inspect", tmp_path, "--record", 10).returncode == 2
    cut(paths[1], paths[1].stat().st_size - 3)
    with pytest.raises(DataError, match=rf"{paths[1].name}, record \d.*cut short"):
        inspect(tmp_path)


def test_bare_ofrecord_parts_give_their_classes(drawn, out, tmp_path):
    manifest = convert("coco", drawn, out, workers=1, format="ofrecord", shards=1)
    facts = inspect(put(tmp_path / "bare/train/part-00000", (out / "train/part-00000").read_bytes()).parent.parent)
    assert (facts.dataset, facts.format, facts.fingerprints) == ("coco", "ofrecord", None)
    assert facts.classes == manifest.classes


def test_the_summary_and_a_record_keep_text_as_text(tmp_path, out):
    content = document()
    content["categories"][0]["name"] = "\x1b[2J\nOK"
    manifest = convert("coco", write_raw(tmp_path / "raw", content), out, workers=1, shards=1)
    summary, record = (dataprep("inspect", out, *flags).stdout for flags in ([], ["--record", 0]))
    for words in ("val: 2 records in 1 shard", "image/object/mask", "seed 0", manifest.fingerprints.content):
        assert words in summary
    for text in (summary, record):
        assert "\x1b" not in text
        assert "\\x1b[2J\\nOK" in text
