"""RecordReader."""

import numpy as np
import pytest

from dataprep.converters import write_dataset
from dataprep.core import Field, UsageError
from dataprep.readers import RecordReader, open_split
from dataprep.verifiers import verify
from tests.support.pictures import decoded
from tests.support.reader_contract import ReaderRecipe, RecordContract
from tests.support.records import ITEMS, build


def jittered(record, rng):
    return {"image": decoded(record["photo"]) + rng.random(), "number": record["number"]}


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    for name, seed in (("main", 0), ("other", 1)):
        write_dataset(folder / name, ITEMS, build, workers=1, shards=3, seed=seed)
    return folder / "main"


class TestContract(RecordContract):
    @pytest.fixture
    def recipe(self, own):
        return ReaderRecipe(RecordReader, own, own.with_name("other"), 23, {"output": "numpy", "transform": jittered})


def test_arrays_of_one_shape_are_stacked_and_the_rest_are_lists(own, torch):
    batch = next(iter(RecordReader(own, "val", batch_size=3)))
    assert (batch["vector"].dtype, batch["vector"][:, 0].tolist()) == (torch.float32, [100, 101, 102])
    assert (batch["number"].dtype, batch["number"].tolist()) == (torch.int64, [100, 101, 102])
    assert (batch["caption"], batch["photo"][1]) == (["photo 100", "photo 101", "photo 102"], build(101)["photo"])
    assert [tokens.tolist() for tokens in batch["tokens"]] == [[], [0], [0, 1]]


def test_keys_and_dtype(own):
    batch = next(iter(RecordReader(own, "val", batch_size=2, keys=["vector"], dtype="float16", output="numpy")))
    assert (batch.keys(), batch["vector"].dtype) == ({"vector", "index", "valid"}, np.float16)
    with pytest.raises(UsageError, match=r"no key vektor. It has: photo"):
        RecordReader(own, batch_size=2, keys=["vektor"])


def test_stored_keys_never_hide_the_contracts(out):
    schema = {"index": "int64", "note": Field("note", "str", optional=True)}
    rows = [{"index": 7, "note": "x"}, {"index": 9}]
    write_dataset(out, {"val": rows}, dict, schema=schema, workers=1)
    [batch] = RecordReader(out, "val", batch_size=2, output="numpy")
    assert (batch["index"].tolist(), batch["record/index"].tolist(), batch["note"]) == ([0, 1], [7, 9], ["x", None])


def test_as_dataset(own, tf):
    first, _ = RecordReader(own, "val", batch_size=4).as_dataset()
    assert first["tokens"].to_list() == [[], [0], [0, 1], [0, 1, 2]]
    assert (first["caption"][1].numpy(), first["vector"].shape) == (b"photo 101", (4, 4))


def test_an_error_in_a_transform_names_the_record(own):
    with pytest.raises(KeyError) as caught:
        list(RecordReader(own, "val", batch_size=2, transform=lambda record, _: record["label"], output="numpy"))
    assert "val-00000-of-00003.tfrecord, record 0" in caught.value.__notes__[0]


def test_tensorflows_own_shards(tf, tmp_path):
    for shard in range(2):
        with tf.io.TFRecordWriter(str(tmp_path / f"train-{shard}.tfrecord")) as writer:
            for number in range(5 * shard, 5 * shard + 5):
                features = (example := tf.train.Example()).features.feature
                features["id"].int64_list.value.append(number)
                features["pair"].float_list.value.extend([number, 0.5])
                features["words"].bytes_list.value.extend([b"w"] * (1 + number % 3))
                writer.write(example.SerializeToString())
    seen = []
    for rank in range(3):
        for batch in RecordReader(tmp_path, batch_size=2, rank=rank, world_size=3, output="numpy"):
            assert batch["id"].tolist() == batch["index"].tolist() == batch["pair"][:, 0].tolist()
            assert batch["words"] == [[b"w"] * (1 + number % 3) for number in batch["id"]]
            seen += batch["id"][batch["valid"]].tolist()
    assert sorted(seen) == list(range(10))


def test_it_reads_every_built_in_layout(reference):
    records, reader = open_split(reference.out, "train"), RecordReader(reference.out, batch_size=2, output="numpy")
    for batch in reader:
        for at, index in enumerate(batch["index"].tolist()):
            for key, value in records[index].items():
                np.testing.assert_equal(batch[key][at], value)


@pytest.mark.slow
def test_verify_runs_it(own):
    report = verify(own, world_size=2, batch_size=3, reader=True)
    assert (report.findings, "real reader" in report.proved[-1]) == ([], True)
