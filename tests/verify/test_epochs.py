"""Epochs on many ranks: ours by the plan and by real readers, and stock readers' by forecast."""

import pytest

from dataprep.converters import convert
from dataprep.core import UsageError
from dataprep.readers import dali_reader_arguments
from dataprep.verifiers import verify
from tests.support import imagenet, planted
from tests.support.cases import CASES
from tests.support.files import dataprep


@pytest.fixture(scope="module")
def nine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nine")
    convert("imagenet", imagenet.flat(folder / "raw"), folder / "out", workers=1, splits="train", shards=3)
    return folder / "out"


def test_a_worked_example(nine):
    report = verify(nine, world_size=2, batch_size=2, reader=planted.SoundReader)
    assert report.findings == []
    rows = [(each.by, each.epoch, each.steps, each.missing, each.repeated, each.padded) for each in report.epochs]
    assert rows == [(by, epoch, [3, 3], 0, 0, 3) for by in ("plan", "reader") for epoch in (0, 1)]


@pytest.mark.parametrize(
    ("reader", "words"),
    [
        (planted.RepeatingReader, ["misses 1 sample: 3", "repeats 1 sample: 2"]),
        (planted.UnseededReader, ["two runs of the reader differ from step 0 of rank 0, in image"]),
        (planted.ForgetfulReader, ["resumed after step 0 of epoch 1, the reader differs"]),
        (planted.MislabellingReader, ["train-00001-of-00003.tfrecord, record 1: the reader gave it with the label"]),
    ],
)
def test_planted_reader_bugs(reader, words, nine):
    faults = verify(nine, world_size=2, batch_size=2, reader=reader).faults
    assert {fault.check for fault in faults} == {"reader"}
    assert all(any(each in str(fault) for fault in faults) for each in words)


def test_a_reader_that_no_other_process_can_import(nine):
    with pytest.raises(UsageError, match="defined in a module"):
        verify(nine, world_size=2, batch_size=2, reader=lambda *_, **__: None)


@pytest.mark.parametrize("name", ["coco-ofrecord", "imagenet-npy", "inria-npy", "volumes-npy"])
@pytest.mark.slow
def test_the_matching_reader_from_the_command_line(name, tmp_path, out):
    CASES[name].draw(tmp_path / "raw")
    CASES[name].convert(tmp_path / "raw", out, splits="train")
    result = dataprep("verify", out, "--world-size", 2, "--batch-size", 1, "--reader", "--limit", 3)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "by the reader: 2 steps per rank; of 3 samples, 0 missing and 0 repeated; 1 padded" in result.stdout


@pytest.mark.parametrize("world_size", [2, 3, 4])
def test_the_forecasts_are_what_tensorflow_and_dali_do(world_size, nine, tf, dali):
    by_files, by_dali = verify(nine, world_size=world_size, batch_size=2).forecasts
    files = tf.data.Dataset.from_tensor_slices(sorted(map(str, nine.glob("train-*"))))
    shares = [len(list(tf.data.TFRecordDataset(files.shard(world_size, rank)))) for rank in range(world_size)]
    assert by_files.records == shares

    read = []
    for rank in range(world_size):
        arguments = dali_reader_arguments(nine, "train", rank=rank, world_size=world_size, training=False)
        features = {"image/filename": dali.tfrecord.FixedLenFeature((), dali.tfrecord.string, "")}
        with (pipeline := dali.Pipeline(2, 1, None)):
            pipeline.set_outputs(dali.fn.readers.tfrecord(features=features, name="r", **arguments)["image/filename"])
        pipeline.build()
        steps = -(-pipeline.reader_meta("r")["epoch_size_padded"] // world_size // 2)
        read.append([batch.at(k).tobytes() for _ in range(steps) for batch in pipeline.run() for k in range(2)])
    assert by_dali.records == [len(set(names)) for names in read]
    assert by_dali.padded == sum(map(len, read)) - 9


@pytest.mark.parametrize(
    ("format", "world_size", "words"),
    [
        ("tfrecord", 8, "3 of 8 ranks get no record"),
        ("ofrecord", 8, "does not start"),
        ("ofrecord", 2, "repeat or miss"),
    ],
)
def test_the_suggested_shard_count_levels_the_ranks(format, world_size, words, drawn, out):
    options = {"workers": 1, "splits": "train", "format": format, "overwrite": True}
    convert("coco", drawn, out, shards=5, **options)
    forecast = verify(out, world_size=world_size, batch_size=2).forecasts[0]
    assert words in forecast.verdict
    convert("coco", drawn, out, shards=forecast.suitable_shards, **options)
    assert verify(out, world_size=world_size, batch_size=2).forecasts[0].records == [24 // world_size] * world_size
