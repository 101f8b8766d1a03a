"""Cells that could be read in a way that their maker did not mean."""

import pytest

from dataprep.converters import convert
from dataprep.core import DataError
from dataprep.readers import open_split
from dataprep.verifiers import verify
from tests.support.files import put
from tests.support.pictures import encoded, noise


def write(raw, column, cells):
    for number in range(len(cells)):
        put(raw / f"{number}.jpg", encoded(noise(12, 12, number)))
    put(raw / "val.tsv", f"image\t{column}\n" + "".join(f"{number}.jpg\t{cell}\n" for number, cell in enumerate(cells)))
    return raw


def test_quotation_marks_in_a_plain_tsv(tmp_path, out):
    raw = write(tmp_path / "raw", "caption", captions := ["A dog", '"An open quote', 'a nail of 5"', "plain"])
    assert "add --no-quotes" in str(convert("table", raw, tmp_path / "quoted", workers=1).warnings)
    convert("table", raw, out, workers=1, quotes=False)
    assert [record["column/caption"] for record in open_split(out, "val")] == captions
    assert verify(out, against=raw, workers=1).faults == []


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["('cat', 'dog')", "('cat',)"], "tuple or set"),
        (["{'cat'}", "{'cat', 'dog'}"], "tuple or set"),
        (["(1, 2)", "(2,)"], "tuple or set"),
        (["0 1 0", "1 0 0", "1 1 0"], "mark classes without naming them"),
    ],
    ids=["tuples", "sets", "numbers", "vectors"],
)
def test_lists_in_another_form_are_refused(cells, words, tmp_path, out):
    with pytest.raises(DataError, match=words):
        convert("table", write(tmp_path / "raw", "labels", cells), out, workers=1)


def test_codes_that_look_like_fractions(tmp_path, out):
    raw = write(tmp_path / "raw", "label", ["1.1", "1.10", "1.2", "1.1"])
    assert [entry.name for entry in convert("table", raw, out, workers=1, label_separator="none").classes] == [
        "1.1",
        "1.10",
        "1.2",
    ]
    assert verify(out, against=raw, workers=1).faults == []
