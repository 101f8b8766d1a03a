"""Annotated images: any number of labels, or none, beside a table's columns, such as captions or numbers to predict."""

from collections.abc import Iterator, Sequence

from dataprep.core.imaging.decoding import decode_strictly
from dataprep.core.imaging.images import StoredImage
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.model.schema import Field, Record, Schema
from dataprep.core.text import abridged, text_of
from dataprep.indexers.split import Split
from dataprep.kinds import photos
from dataprep.kinds.cards import Bars, Card, Chart, Names, Picture
from dataprep.kinds.kind import Check, Context, Kind, Overview, Problems
from dataprep.kinds.painting import shrunk

__all__ = ["KIND"]


def schema(labelled: bool) -> Schema:
    """A split with no labels lacks their keys, since an empty list says that no class applies."""
    labels = (
        Field("labels", "int64", (None,), "from 0 in every container, in rising order"),
        Field("label_names", "bytes", (None,)),
    )
    picture = (Field("height", "int64"), Field("width", "int64"), Field("encoded", "bytes", meaning="JPEG"))
    return Schema((Field("filename", "bytes"), *(labels if labelled else ()), *picture), ("filename",))


def record(file_name: str, image: StoredImage, entries: Sequence[ClassEntry]) -> Record:
    names = {entry.label: entry.name.encode() for entry in entries}  # Classes may have been merged.
    return {
        "filename": file_name.encode(),
        "labels": sorted(names),
        "label_names": [names[label] for label in sorted(names)],
        "height": image.height,
        "width": image.width,
        "encoded": image.data,
    }


def _labels_of(record: Record) -> list[int]:
    return [int(label) for label in record.get("labels", ())]


def _label_problems(record: Record, context: Context) -> Problems:
    labels, names = _labels_of(record), record["label_names"]
    if len(labels) != len(names) or labels != sorted(set(labels)):
        yield f"its labels {labels} are not in rising order, each with one name"
        return
    for label, name in zip(labels, names, strict=True):
        yield from photos.label_problems(label, name, "name", context)


def _judge(overview: Overview) -> None:
    photos.judge_pixels(overview)
    photos.judge_rotation(overview)


def _draw(record: Record, names: Names) -> Card:
    title, lines = text_of(record["filename"]), photos.column_lines(record)
    if "labels" in record:
        labels = _labels_of(record)
        lines.insert(0, f"labels {labels}, {title}")
        title = abridged(names.get(label, label) for label in labels) or "no class"
    return Card(title, lines, [Picture(shrunk(decode_strictly(record["encoded"])[0]))])


def _charts(split: Split, names: Names) -> Iterator[Chart]:
    return (each for each in photos.charts("Images", _labels_of, split, names) if names or not isinstance(each, Bars))


KIND = Kind(
    "annotated",
    holds="images with several labels, or with no class",
    checks=(
        photos.IMAGE_CHECK,
        Check("every label is among the classes", _label_problems, lambda record, _: "labels" in record),
    ),
    judge=_judge,
    draw=_draw,
    charts=_charts,
    picture_hash=photos.encoded_hash,
    follows_conventions=True,
)
