"""write_dataset gives a user's function what the built-in layouts have."""

import json
import logging
import random

import pytest

from dataprep.converters import reshard, write_dataset
from dataprep.core import BadItemError, DataError, OutputError, UsageError, read_ledger
from dataprep.indexers import index
from dataprep.readers import open_split
from dataprep.reports import preview
from dataprep.verifiers import diff, verify
from tests.support.files import copy_tree, dataprep, flip_bit, put, run_script, snapshot
from tests.support.records import ITEMS, build


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    write_dataset(out := tmp_path_factory.mktemp("written") / "out", ITEMS, build, workers=1, shards=3)
    return out


def test_every_item_is_there_once_and_train_is_shuffled(written):
    train, val = ([record["number"] for record in open_split(written, split)] for split in ITEMS)
    assert (sorted(train), val) == (list(ITEMS["train"]), list(ITEMS["val"]))
    assert train != sorted(train)
    assert [entry.source for entry in read_ledger(written, "train")] == [f"train[{number}]" for number in train]


SCRIPT = """
import dataclasses, sys
from dataprep.converters import write_dataset
from tests.support import records

@dataclasses.dataclass
class Row:
    number: int

def maker(offset):
    return lambda row: records.build(row.number - offset)

rows = {split: (Row(number + 5) for number in numbers) for split, numbers in records.ITEMS.items()}
write_dataset(sys.argv[1], rows, maker(5), workers=2, shards=3)
"""


@pytest.mark.parametrize("place", ["script", "notebook"])
def test_a_closure_gives_the_same_bytes_on_two_workers(place, written, tmp_path, out):
    """Like a notebook, `-c` has a __main__ with no file."""
    run_script(*(["-c", SCRIPT] if place == "notebook" else [put(tmp_path / "make.py", SCRIPT)]), out, PYTHONPATH=".")
    assert snapshot(out) == snapshot(written)


def test_the_commands_work_on_it(written, tmp_path):
    report = verify(written, deep=True, world_size=3, batch_size=2, strict=True)
    assert (report.findings, report.unchecked) == ([], [])
    assert report.proved[0] == "Every record fits its schema, and every JPEG and PNG value decodes."
    assert len(index(written, check=True)) == 6
    record = json.loads(dataprep("inspect", written, "--split", "val", "--record", 2, "--json").stdout)
    assert (record["caption"], record["vector"], record["tokens"]) == ("photo 102", [102, 103, 104, 105], [0, 1])
    page = preview(written, tmp_path / "page.html", samples=2).read_text()
    assert (page.count("<img"), "photo 100" in page) == (4, True)
    resharded = reshard(written, tmp_path / "five", shards=5, seed=2, workers=1)
    assert resharded.files == write_dataset(tmp_path / "direct", ITEMS, build, shards=5, seed=2, workers=1).files
    with pytest.raises(UsageError, match="--against needs"):
        verify(written, against=tmp_path)


def test_diff_matches_records_by_their_names(tmp_path):
    def changed(number):
        return build(number) | ({"caption": "other"} if number == 3 else {})

    write_dataset(tmp_path / "a", {"train": [1, 2, 3]}, build, name="n{}".format, workers=1)
    write_dataset(tmp_path / "b", {"train": [4, 3, 2]}, changed, name="n{}".format, workers=1)
    changes = {(each.id, each.kind, each.fields) for each in diff(tmp_path / "a", tmp_path / "b").changes}
    assert changes == {("n1", "removed", ()), ("n3", "changed", ("caption",)), ("n4", "added", ())}


def test_an_exception_names_its_item(out):
    def failing(number):
        if number == 9:
            raise BadItemError("too-dark", "it is too dark")
        return {"inverse": 1 / (number - 4)}

    with pytest.raises(DataError) as caught:
        write_dataset(out, {"train": range(12)}, failing, workers=2)
    assert caught.value.problems == (
        "train[4]: build raised ZeroDivisionError: division by zero; the item is 4",
        "train[9]: it is too dark; the item is 9",
    )
    assert not verify(out).ok
    tally = write_dataset(out, {"train": range(12)}, failing, workers=1, on_error="skip").splits["train"].tally
    assert (tally.written, tally.skips) == ({"items": 10}, {"build-failed": 1, "too-dark": 1})


def test_a_build_that_always_fails_shows_its_own_traceback(out):
    with pytest.raises(DataError, match="no record for any item") as caught:
        write_dataset(out, ITEMS, lambda number: number.path, workers=1)
    assert (type(caught.value.__cause__), out.exists()) == (AttributeError, False)


def test_a_rerun_mends_damage_and_refuses_another_build(written, out):
    copy_tree(written, out)
    flip_bit(out / "train-00001-of-00003.tfrecord", 100)
    write_dataset(out, ITEMS, build, workers=1, shards=3)
    assert snapshot(out) == snapshot(written)
    with pytest.raises(OutputError, match=r"(?s)train\[22\] has changed.*overwrite=True"):
        write_dataset(out, ITEMS, lambda number: build(number + (number == 22)), workers=1, shards=3)
    assert snapshot(out) == snapshot(written)


def test_a_build_that_draws_at_random_is_pointed_out(out, caplog):
    with caplog.at_level(logging.WARNING, "dataprep"):
        write_dataset(out, ITEMS, lambda _: {"x": random.SystemRandom().random()}, workers=1)
    assert "two different records" in caplog.text


@pytest.mark.parametrize(
    ("items", "words"),
    [
        ([1, 2], "must be a dict"),
        ({"train": {1, 2}}, r"sorted\(items\)"),
        ({"train": []}, "train has no items"),
        ({"../up": [1]}, "cannot be a split's name"),
        ({"val": [1], "validation": [2]}, "spellings of one name"),
    ],
)
def test_wrong_items(items, words, out):
    with pytest.raises(UsageError, match=words):
        write_dataset(out, items, build, workers=1)
