"""`verify --against` must find what a faulty converter wrote, although converting again gives the same."""

import numpy as np
import pytest

from dataprep.converters import convert
from dataprep.converters.sources.segmentation import class_maps, class_tables, listing, meaning, presets, source
from dataprep.converters.sources.segmentation.windows import _EMPTY
from dataprep.verifiers import verify
from tests.support.scenes import pair, write


def swapped_pairs(found):
    one, other = sorted(found.masks)[:2]
    return found._replace(masks=found.masks | {one: found.masks[other], other: found.masks[one]})


def moved_to_val(divisions):
    divisions["val"].pairs.append(divisions["train"].pairs.pop())
    return divisions


def lost_one(divisions):
    divisions["train"].pairs.pop()
    return divisions


def without_val_masks(divisions):
    divisions["val"].pairs = [each._replace(mask=None) for each in divisions["val"].pairs]
    return divisions


def swapped_names(rows):
    return rows[0]._replace(name=rows[1].name), rows[1]._replace(name=rows[0].name), *rows[2:]


def one_pixel(labels):
    labels[5, 5] ^= 1
    return labels


FAULTS = {
    "is not that of": (class_maps.ClassMap, "apply", one_pixel),
    "not its mask by name": (source, "find_pairs", swapped_pairs),
    "it is stored in val": (source, "divide", moved_to_val),
    "neither in the shards": (source, "divide", lost_one),
    "without its mask": (source, "divide", without_val_masks),
    "classes.txt does not have": (class_tables, "_read", swapped_names),
    "has the label": (meaning, "_labels", lambda labels: {row: 2 - label for row, label in labels.items()}),
    "stored as ignored": (meaning, "_usually_ignored", lambda ignored: ignored | {"2"}),
    "is not empty": (listing, "empty_windows", lambda _: {(0, 0): _EMPTY["image"]}),
}


def faults(raw, out, **options):
    convert("segmentation", raw, out, workers=1, **options)
    report = verify(out, deep=True, against=raw, workers=1)
    assert not any("every pixel" in sentence.lower() for sentence in report.proved)
    return "\n".join(map(str, report.faults))


@pytest.mark.parametrize(
    ("words", "has_lists"), [*((words, False) for words in FAULTS), *((words, True) for words in list(FAULTS)[2:4])]
)
def test_a_faulty_converter(words, has_lists, raw, out, monkeypatch):
    for seed, name in enumerate(["train/1", "train/2", "train/3", "val/4"]):
        pair(raw, f"images/{name}.png", f"masks/{name}.png", seed)
    write(raw / "classes.txt", "a\nb\nc")
    if has_lists:
        write(raw / "train.txt", "3\n1\n2")
        write(raw / "val.txt", "4")
    owner, name, spoil = FAULTS[words]
    sound = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: spoil(sound(*arguments)))
    assert words in faults(raw, out, patch=16, drop_empty=True)


def test_wrong_train_ids(raw, out, monkeypatch):
    pair(raw, "leftImg8bit/a_leftImg8bit.png", "gtFine/a_gtFine_labelIds.png", values=np.arange(34))
    table = presets.PRESETS["cityscapes"]
    monkeypatch.setitem(presets.PRESETS, "cityscapes", table._replace(ignored=table.ignored - {9}))
    assert "the value 11 (building) has the label 3, and not 2" in faults(raw, out)
