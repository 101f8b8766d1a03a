"""Tables as their makers lay them out and spreadsheets save them."""

import json

import numpy as np
import pytest

from dataprep.converters import convert, plan_conversion, reshard
from dataprep.core import DataError, UsageError, read_ledger
from dataprep.readers import ImageNetReader, RecordReader, open_split
from dataprep.reports import preview, summarize
from dataprep.verifiers import diff, verify
from tests.support import tables
from tests.support.files import dataprep, put, zip_folder
from tests.support.tables import photo, put_images

CLEAN = 'image,label,age,note\n001.jpg,cat,1.5,"a, b"\n002.jpg,dog,2.25,café\n003.jpg,cat,1200.5,"""x"""\n'
RECORDS = {
    "images/001.jpg": {"class": "cat", "age": 1.5, "note": "a, b"},
    "images/002.jpg": {"class": "dog", "age": 2.25, "note": "café"},
    "images/003.jpg": {"class": "cat", "age": 1200.5, "note": '"x"'},
}


@pytest.fixture
def raw(tmp_path):
    return put_images(tmp_path / "raw", *RECORDS)


def stored(out, split="train"):
    """By image: its class or classes, and its columns."""
    found = {}
    for record in open_split(out, split):
        row = {key[7:]: np.asarray(value).tolist() for key, value in record.items() if key.startswith("column/")}
        if "image/class/text" in record:
            row["class"] = record["image/class/text"].decode()
        if "image/labels" in record:
            row["classes"] = [name.decode() for name in record["image/label_names"]]
        found[record["image/source_id"].decode()] = row
    return found


def proven(raw, out, **options):
    """Convert, and have the audit agree."""
    manifest = convert("table", raw, out, workers=1, **options)
    report = verify(out, deep=True, against=raw, workers=1)
    assert (report.faults, report.unchecked) == ([], [])
    return manifest


def column(raw, out, heading, cells, **options):
    """A table of one more column, and the values that the records have for it."""
    put_images(raw, *(names := [f"more/{n}.jpg" for n in range(len(cells))]))
    put(raw / "t.tsv", f"image\t{heading}\n" + "".join(f"{a}\t{b}\n" for a, b in zip(names, cells, strict=True)))
    manifest = proven(raw, out, **options)
    return manifest, [next(iter(stored(out)[name].values())) for name in names]


SEMICOLONS = 'image;label;age;note\n001.jpg;cat;1,5;a, b\n002.jpg;dog;2,25;café\n003.jpg;cat;1.200,5;"""x"""\n'
ROWS = [
    {"image": name[7:], "label": row["class"], "age": row["age"], "note": row["note"]} for name, row in RECORDS.items()
]
SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "title": "Survey, 2024\n\nsep=,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,\n \n"),
    "case": CLEAN.replace("image,label,age,note", "Image ,LABEL,Age,Note,").replace(".jpg", ".JPG"),
    "no extension": CLEAN.replace(".jpg", ""),
    "no zeros": CLEAN.replace(".jpg", "").replace("\n00", "\n"),
    "another machine": CLEAN.replace("\n00", "\nC:\\Users\\me\\pictures\\00"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r").replace("é", "e\u0301"),
    "labels.jsonl": "\n\n".join(map(json.dumps, ROWS[::-1])),
}


@pytest.mark.parametrize("form", SAVED)
def test_the_same_records_however_it_was_saved(form, raw, out):
    put(raw / (form if "." in form else "labels.csv"), SAVED[form])
    proven(raw, out)
    assert stored(out) == RECORDS


@pytest.mark.parametrize("format", ["tfrecord", "ofrecord"])
def test_one_class_is_for_imagenet_reader_and_columns_keep_their_types(format, tmp_path, out):
    manifest = proven(tables.kaggle(tmp_path / "raw"), out, format=format)
    assert [guess.flag for guess in manifest.assumed] == ["--image", "--label", "--split"]
    options = {"batch_size": 9, "shuffle": False, "output": "numpy", "workers": 1}
    [batch], [images] = RecordReader(out, **options), ImageNetReader(out, backend="cpu", size=8, **options)
    order = (batch["column/serial"] - 2**40).tolist()
    assert (sorted(order), batch["column/weight"].dtype) == (list(range(9)), np.float64)
    assert batch["column/weight"].tolist() == [n / 10 for n in order]
    assert batch["column/note"] == [f"seen, {n}" for n in order]
    assert images["label"].tolist() == [(1, 2, 0)[n % 3] for n in order]  # cat, dog, ant
    assert batch["encoded" if format == "ofrecord" else "image/encoded"] == list(map(photo, order))
    assert [entry.source for entry in read_ledger(out, "test")] == [f"test/00{n}.jpg" for n in range(3)]


def test_tensorflow_parses_the_labels_and_columns(tf, tmp_path, out):
    convert("table", tables.kaggle(tmp_path / "raw"), out, workers=1)
    types = {"image/class/label": tf.int64, "column/weight": tf.float32, "column/note": tf.string}
    features = {key: tf.io.FixedLenFeature([], dtype) for key, dtype in types.items()}
    records = tf.data.TFRecordDataset(list(map(str, out.glob("train-*"))))
    found = {tuple(tf.io.parse_single_example(each, features)[key].numpy() for key in types) for each in records}
    assert found == {((2, 3, 1)[n % 3], np.float32(n / 10), b"seen, %d" % n) for n in range(9)}


def test_several_labels_are_for_record_reader(tmp_path, out):
    manifest = proven(tables.hugging_face(tmp_path / "raw"), out)
    assert [(entry.label, entry.name) for entry in manifest.classes] == [(0, "ant"), (1, "cat"), (2, "dog")]
    [batch] = RecordReader(out, "validation", batch_size=3, output="numpy")
    assert [labels.tolist() for labels in batch["image/labels"]] == [[], [1], [1, 2]]
    assert (batch["column/text"][2], batch["column/vector"][2].tolist()) == ("Café 2", [2 / 3, 0.1])
    assert batch["column/indoors"].tolist() == [False, False, True]
    with pytest.raises(UsageError, match=r"(?s)several labels.*Use RecordReader"):
        ImageNetReader(out, batch_size=1)
    page = preview(out, tmp_path / "page.html").read_text()
    assert "cat, dog" in page
    assert "Café 2" in page


@pytest.mark.parametrize("draw", [tables.kaggle, tables.hugging_face])
@pytest.mark.parametrize(("old", "new"), [("tfrecord", "ofrecord"), ("ofrecord", "tfrecord")])
def test_the_other_container_is_as_if_converted_to_it(draw, old, new, tmp_path, out):
    raw = draw(tmp_path / "raw")
    direct = {format: convert("table", raw, tmp_path / format, format=format, workers=1) for format in (old, new)}
    manifest = reshard(tmp_path / old, out, format=new, workers=1)
    assert (manifest.files, manifest.classes, manifest.kind) == (
        direct[new].files,
        direct[new].classes,
        direct[new].kind,
    )
    assert manifest.splits["train"].schema == direct[new].splits["train"].schema
    assert diff(tmp_path / old, out).same_content


def test_whole_numbers_keep_their_order_and_the_summary_gives_their_labels(raw, out):
    manifest, names = column(raw, out, "target", ["10", "0", "2.0", "2"])
    assert (names, [entry.label for entry in manifest.classes]) == (["10", "0", "2", "2"], [1, 2, 3])
    assert (
        "3 classes: 0, 2, 10\n  Their labels in the shards: 1, 2, 3\n  Their labels from ImageNetReader: 0, 1, 2"
        in summarize(manifest)
    )


@pytest.mark.parametrize(
    ("heading", "cells", "options", "expected"),
    [
        ("tags", ["haze primary", "primary", "haze"], {}, [["haze", "primary"], ["primary"], ["haze"]]),
        ("label", ["b|a", "", "a"], {}, [["a", "b"], [], ["a"]]),
        ("target", ["10 2", "2"], {}, [["2", "10"], ["2"]]),
        ("labels", ["1,2", "2"], {}, [["1", "2"], ["2"]]),
        ("label", ["['a b', 'c']", "[]"], {}, [["a b", "c"], []]),
        ("label", ["a+b", "a"], {"label_separator": "+"}, [["a", "b"], ["a"]]),
        ("labels", ["air hockey", "hockey", "golf"], {}, None),
        ("label", ["a b", "a", "b"], {"label_separator": "none"}, None),
        ("mode", ["train", "bus", "train", "bus"], {}, None),
        ("breed", ["pug", "pug", "None", "None"], {}, None),
    ],
)
def test_one_class_or_several(heading, cells, options, expected, raw, out):
    assert column(raw, out, heading, cells, **options)[1] == (expected or cells)


@pytest.mark.parametrize(
    ("heading", "cells", "options", "expected"),
    [
        ("target", ["0.5", "1e-3", "2"], {}, [0.5, 0.001, 2.0]),
        ("target", ["0,5", "2"], {}, [0.5, 2.0]),
        ("target", ["30", "41"], {"label": "none"}, [30, 41]),
        ("caption", ["A dog.", "A dog."], {}, None),
        ("zip", ["01234", "99999"], {}, None),
        ("serial", ["9007199254740993", ""], {}, None),
        ("price", ["1,234", "5"], {"decimal": "point"}, [1234.0, 5.0]),
        ("price", ["1,234", "5"], {"decimal": "comma"}, [1.234, 5.0]),
        ("price", ["1,234.5", "n/a", ""], {}, [1234.5, np.nan, np.nan]),
    ],
)
def test_columns_with_no_classes(heading, cells, options, expected, raw, out):
    manifest, values = column(raw, out, heading, cells, **options)
    assert (repr(values), manifest.classes) == (repr(expected or cells), ())
    assert manifest.splits["train"].tally.repairs.get("missing-number", 0) == repr(values).count("nan")
    with pytest.raises(UsageError, match="Use RecordReader"):
        ImageNetReader(out, batch_size=1)


@pytest.mark.parametrize(
    ("heading", "cells", "words"),
    [
        ("label", ["cat", "Cat", "dog"], r"look alike.*'Cat' \(t.tsv, line 3\)"),
        ("label", ["cat", "n/a", "dog"], r"taken as classes: 'n/a' \(t.tsv, line 3\)"),
        ("label", ["1", "2", "3", "x"], r"whole numbers but for 'x' \(t.tsv, line 5\)"),
        ("age", ["1.5", "2", "about 3"], r"stored as text, since 'about 3' \(t.tsv, line 4\)"),
    ],
)
def test_slips_are_warned_of(heading, cells, words, raw, out):
    assert column(raw, out, heading, cells)[1] == cells
    with pytest.raises(DataError, match=words):
        convert("table", raw, out, workers=1, strict=True)


@pytest.mark.parametrize("last", ["0, 1", "1, 1"])
def test_roboflow(last, tmp_path, out):
    raw = put_images(tmp_path / "raw", "train/a.jpg", "train/b.jpg", "valid/a.jpg")
    put(raw / "train/_classes.csv", f"filename, Dog, Cat\na.jpg, 1, 0\nb.jpg, {last}\n")
    put(raw / "valid/_classes.csv", "filename, Cat\na.jpg, 1\n")
    proven(raw, out)
    found = [row for split in ("train", "val") for _, row in sorted(stored(out, split).items())]
    several = [{"classes": names} for names in (["Dog"], ["Cat", "Dog"], ["Cat"])]
    assert found == (several if last == "1, 1" else [{"class": name} for name in ("Dog", "Cat", "Cat")])


def test_zips_and_a_sample_submission(tmp_path, out):
    put_images(loose := tmp_path / "loose", "train/0.jpg", "train/1.jpg", "train/2.jpg", "test/0.jpg")
    for name in ("train", "test"):
        zip_folder(loose, name, tmp_path / "raw" / f"{name}.zip")
    put(tmp_path / "raw/labels.csv", "id,has_cactus\n0,1\n1,0\n")
    put(tmp_path / "raw/sample_submission.csv", "id,has_cactus\n0,1\n")
    manifest = proven(tmp_path / "raw", out, label="Has_Cactus")
    assert stored(out) == {"train/0.jpg": {"class": "1"}, "train/1.jpg": {"class": "0"}}
    assert [record["image/class/label"] for record in open_split(out, "test")] == [-1]
    assert [each.names for each in manifest.unused] == [("sample_submission.csv: has_cactus",), ("train/2.jpg",)]


@pytest.mark.parametrize(("heading", "cells"), [("Split", ("Training", "valid")), ("is_valid", ("False", "True"))])
def test_a_split_column(heading, cells, raw, tmp_path, out):
    put(raw / "all.csv", f"file,label,{heading}\n001,b,{cells[0]}\n002,a,{cells[0]}\n003,b,{cells[1]}\n")
    whole = proven(raw, out)
    assert (len(stored(out)), stored(out, "val")) == (2, {"images/003.jpg": {"class": "b"}})
    part = proven(raw, tmp_path / "val", splits="val")
    assert (part.classes, [each.asked for each in part.unused]) == (whole.classes, [True])


def test_the_images_folders_give_the_splits(tmp_path, out):
    raw = put_images(tmp_path / "raw", "train/a/1.jpg", "train/b/1.jpg", "val/a/1.jpg")
    put(raw / "labels.csv", "path,label\ntrain/a/1.jpg,a\ntrain/b/1.jpg,b\nval/a/1.jpg,a\n")
    assert {name: split.records for name, split in proven(raw, out).splits.items()} == {"train": 2, "val": 1}


def test_rows_of_one_image(raw, tmp_path, out):
    put(raw / "t.csv", "image,caption,year\n001,b,7\n002,c,8\n001,a,7\n002,d,8\n003,e,9\n")
    proven(raw, out)
    assert [stored(out)[name]["caption"] for name in RECORDS] == [["a", "b"], ["c", "d"], ["e"]]
    assert stored(out)["images/001.jpg"]["year"] == 7

    put(raw / "t.csv", "image,label\n001,b\n002,a\n001,a\n002,a\n")
    with pytest.raises(DataError, match=r"001.jpg: its rows differ .*line 2, t.csv, line 4.*--merge-rows"):
        convert("table", raw, tmp_path / "refused", workers=1)
    proven(raw, tmp_path / "merged", merge_rows=True)
    assert stored(tmp_path / "merged") == {
        "images/001.jpg": {"classes": ["a", "b"]},
        "images/002.jpg": {"classes": ["a"]},
    }
    tally = proven(raw, tmp_path / "skipped", on_error="skip").splits["train"].tally
    assert (tally.written, tally.skipped, tally.repairs) == ({"rows": 2}, {"rows": 2}, {"rows-merged": 1})


def test_the_order_of_rows_and_columns_changes_no_byte(raw, tmp_path, out):
    put(raw / "t.csv", "image,label,x,y\n001,a,1,p\n002,b,2,q\n003,a,3,r\n")
    first = convert("table", raw, out, workers=1)
    put(raw / "t.csv", "y,x,label,image\nr,3,a,003\np,1,a,001\nq,2,b,002\n")
    assert convert("table", raw, tmp_path / "again", workers=1).fingerprints == first.fingerprints


def test_every_bad_row_is_named_and_can_be_skipped(raw, tmp_path, out):
    put(tmp_path / "outside.jpg", photo(9))
    rows = ["001,cat", "gone,dog", "002,", "003,a,b", "../outside.jpg,dog", f"{tmp_path}/outside.jpg,dog", ",dog"]
    put(raw / "t.csv", "\n".join(["image,label", *rows]))
    with pytest.raises(DataError, match="--on-error skip") as caught:
        convert("table", raw, out, workers=1)
    assert [f"line {line}" in problem for line, problem in enumerate(caught.value.problems, 3)] == [True] * 6
    skips = proven(raw, out, on_error="skip").splits["train"].tally.skips
    assert (list(stored(out)), skips) == (
        ["images/001.jpg"],
        {"missing-image": 4, "missing-label": 1, "damaged-row": 1},
    )


@pytest.mark.parametrize(
    ("files", "table", "rows"),
    [
        (["train/1.jpg", "test/1.jpg", "test/2.jpg"], "train.csv", ["1", "2"]),
        (["train/1.jpg", "test/1.jpg", "test/2.jpg"], "labels.csv", ["1", "2"]),
        (["train/1.jpg", "test/2.jpg"], "train.csv", ["1", "2"]),
        (["images/1.jpg", "masks/1.png", "masks/2.png"], "labels.csv", ["1", "2"]),
        (["cat/1.jpg", "cat/2.jpg"], "labels.csv", ["cat/1.jpg", "dog/2.jpg"]),
        (["images/1.jpg", "images/2.png"], "labels.csv", ["1.jpg", "2.jpg"]),
        (["images/1.jpg", "images/2.jpg"], "labels.csv", ["1", "002"]),
    ],
)
def test_a_namesake_never_stands_in_for_a_missing_image(files, table, rows, tmp_path, out):
    put(put_images(tmp_path / "raw", *files) / table, f"image,label\n{rows[0]},a\n{rows[1]},b\n")
    proven(tmp_path / "raw", out, on_error="skip")
    assert stored(out) == {files[0]: {"class": "a"}}


@pytest.mark.parametrize(
    ("files", "words", "options"),
    [
        ({"t.csv": "image,label,category\n001,a,x\n"}, "category or label.*--label", {"label": "label"}),
        ({"t.csv": "left,right\n001,002\n"}, "left or right.*--image", {"image": "right"}),
        ({"t.csv": "image,label\n001,a b\n002,a\n003,b\n"}, "line 2.*one class or several", {"label_separator": " "}),
        ({"t.csv": 'image,x\n001,"1,234"\n'}, "line 2.*1234 or 1.234.*--decimal", {"decimal": "comma"}),
        ({"t.csv": "image,split\n001,0\n"}, "line 2: '0'.*--split-column none", {"split_column": "none"}),
        ({"t.csv": "image,split\n001,../x\n"}, "name no split", {"split_column": "none"}),
        ({"t.csv": CLEAN, "u.csv": "image,x\n001,1\n"}, "t.csv has.*u.csv has.*--table", {"table": "val=u.csv"}),
        ({"t.csv": CLEAN, "small/001.jpg": photo(7)}, "images/ or in small/", {"image_folder": "images/"}),
        ({"t.csv": "image;weight, kg\n001.jpg;2\n"}, "--separator", {"separator": ";"}),
        ({"t.csv": "image,target,gun\n001,1,0\n"}, "values of target, or the columns", {"label": ["gun", "target"]}),
        ({"t.txt": CLEAN}, "no .csv.*--table", {"table": "t.txt"}),
        ({"t.xlsx": "x"}, "as CSV.*t.xlsx", None),
        ({"t.csv": 'image,note\n001,"open\n002,x\n'}, "t.csv, line 2.*quotation mark", None),
        ({"t.csv": "image,note\n001," + "x" * 140_000}, "t.csv, line 2.*131,072 characters", None),
        ({"t.csv": "image,a,A\n001,1,2\n"}, "two columns named 'a'", None),
        ({"t.csv": ",".join(["image", *(f"c{n}" for n in range(10_000))])}, "limit of 10,000 columns", None),
        ({"t.jsonl": '{"image": "001"}\n{"image": \n'}, "t.jsonl: line 2 is not valid JSON", None),
        ({"t.jsonl": '{"image": "001"}\n{"a": ' + "[" * 5000}, "t.jsonl: line 2 is nested over the limit", None),
        ({"t.jsonl": '{"image": "001", "labels": [0, 1, 0]}'}, "lists of 0 and 1", {"label": "none"}),
        ({"train.csv": CLEAN, "val.csv": ""}, "val.csv has no rows", {"table": "train.csv"}),
        ({"train.csv": CLEAN, "val.csv": "image,label\nx.jpg,cat\n"}, "val.csv: line 2 names 'x.jpg'", None),
        ({"train.csv": "image\n001\n", "val.csv": "image,label\n002,a\n"}, "No row of train has a label", None),
    ],
)
def test_it_asks_and_names_the_way_out(files, words, options, raw, out):
    for name, content in files.items():
        put(raw / name, content)
    with pytest.raises(DataError, match=f"(?s){words}"):
        convert("table", raw, out, workers=1)
    if options:
        proven(raw, out, **options)


def test_a_row_with_no_image_is_not_taken_for_the_header(raw, out):
    put(raw / "t.csv", "Bild;Gewicht\n000;1,5\n001;2,5\n001;2,5\n")
    assert proven(raw, out, on_error="skip", label="none").splits["train"].tally.skips == {"missing-image": 1}
    assert stored(out) == {"images/001.jpg": {"gewicht": 2.5}}


def test_a_table_with_no_header(raw, out):
    put(raw / "t.csv", "001.jpg,a\n002.jpg,b\n003.jpg,a\n")
    proven(raw, out, label="2")
    assert [stored(out)[name]["class"] for name in RECORDS] == ["a", "b", "a"]


def test_flags_leave_no_guess(raw):
    put(raw / "t.csv", SEMICOLONS)
    assert [guess.flag for guess in plan_conversion("table", raw).assumed] == ["--image", "--label", "--decimal"]
    assert plan_conversion("table", raw, image="image", label="label", decimal="comma", strict=True).assumed == ()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("002.jpg,dog", "002.jpg,cat", "its classes are [(2, 'dog')], and t.csv, line 3 gives [(1, 'cat')]"),
        ("2.25", "2.26", "its age is 2.25, and t.csv, line 3 has '2.26'"),
        ("café", "cafe", "its note is 'café'"),
        ("003.jpg", "004.jpg", "line 4 is neither in the shards nor in a ledger"),
        ("003.jpg", "004.jpg", "0 rows name images/003.jpg"),
    ],
)
def test_the_audit_sees_each_difference(old, new, words, raw, out):
    put(raw / "t.csv", CLEAN)
    convert("table", raw, out, workers=1)
    put(raw / "t.csv", CLEAN.replace(old, new))
    assert any(words in finding.problem for finding in verify(out, against=raw, workers=1).faults)


@pytest.mark.slow
def test_the_command_that_imagenet_names(samples, out):
    raw = samples / "failing/label_table_ignored"
    assert "Try: dataprep convert table RAW OUT" in dataprep("convert", "imagenet", raw, out).stderr
    assert "2 classes: cat, dog" in dataprep("convert", "table", raw, out, "--label", "label").stdout
    assert [row["class"] for _, row in sorted(stored(out).items())] == ["dog", "cat", "dog", "cat"]
