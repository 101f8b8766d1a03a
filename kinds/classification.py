"""Classification: an image with one label, and perhaps boxes of that class."""

import re
from collections.abc import Sequence
from functools import partial

from dataprep.core.imaging.decoding import decode_strictly
from dataprep.core.imaging.images import StoredImage
from dataprep.core.model.arrays import array_hash
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.model.schema import Field, Record, Schema
from dataprep.core.raw.accounting import assume, warn
from dataprep.core.text import counted, text_of
from dataprep.formats.spelling import Conventions
from dataprep.kinds import photos
from dataprep.kinds.cards import Card, Names, Picture
from dataprep.kinds.keys import CORNERS, UNLABELLED
from dataprep.kinds.kind import Check, Context, Kind, Overview, Problems, Witness
from dataprep.kinds.painting import shrunk

__all__ = ["KIND", "array_schema", "record", "schema"]

STRANGE_BOXES = "strange-boxes"  # For a Source to count: boxes whose own name is no class.


def schema(conventions: Conventions) -> Schema:
    """JPEG records, as build_imagenet_data.py and OneFlow's converter write them."""
    fields = (
        Field("filename", "bytes"),
        Field("class/synset", "bytes"),
        _label_field("class/label", conventions),
        Field("class/text", "bytes"),
        Field("height", "int64"),
        Field("width", "int64"),
        Field("colorspace", "bytes", meaning="always RGB: what to decode to"),
        Field("channels", "int64", meaning="always 3: what to decode to"),
        Field("format", "bytes"),
        Field("encoded", "bytes", meaning="JPEG"),
        *(Field(corner, "float32", (None,), "fraction of the side") for corner in CORNERS),
        Field("object/bbox/label", "int64", (None,), "the image's label, once per box"),
        *([position_field(conventions)] if conventions.position_key else []),
    )
    return Schema(fields, ("class/synset", "filename"))


def array_schema(conventions: Conventions, side: int) -> Schema:
    """Decoded squares, for containers of arrays. A record is its `image` and its `label`."""
    image = Field("image", "uint8", (side, side, 3), "RGB; the central square, resized")
    return Schema((image, _label_field("label", conventions)))


def record(
    conventions: Conventions,
    file_name: str,
    image: StoredImage,
    entry: ClassEntry,
    position: int,
    boxes: Sequence[Sequence[float]] = (),
) -> Record:
    """A record of `schema()`. Its item's id must be `entry.source_id/file_name`.

    Labels count from `conventions.first_label`. `position` is the item's place in its split's listing. Each box is
    left, top, right and bottom as fractions.
    """
    return {
        "filename": file_name.encode(),
        "class/synset": entry.source_id.encode(),
        "class/label": entry.label,
        "class/text": entry.name.encode(),
        "height": image.height,
        "width": image.width,
        "colorspace": b"RGB",
        "channels": 3,
        "format": b"JPEG",
        "encoded": image.data,
        **{corner: [box[k] for box in boxes] for k, corner in enumerate(CORNERS)},
        "object/bbox/label": [entry.label] * len(boxes),
        conventions.position_key: b"%d" % position,
    }


def position_field(conventions: Conventions) -> Field:
    return Field(conventions.position_key, "bytes", meaning="position before shuffling")


def _label_field(name: str, conventions: Conventions) -> Field:
    return Field(name, "int64", meaning=f"from {conventions.first_label}; -1 if unlabelled")


def stored_keys(conventions: Conventions) -> tuple[str, str]:
    """Those of the image and of the label."""
    return ("image", "label") if conventions.arrays else (conventions.key("encoded"), conventions.key("class/label"))


def label_of(record: Record) -> int:
    """As stored."""
    return int(record["class/label" if "class/label" in record else "label"])


def _base_problems(record: Record, context: Context) -> Problems:
    if (label := label_of(record)) < (first := context.conventions.first_label):
        yield f"its label is {label}, and this format's labels start at {first}"


def _class_problems(record: Record, context: Context) -> Problems:
    return photos.label_problems(label_of(record), record.get("class/synset"), "source_id", context)


def _judge(overview: Overview) -> None:
    photos.judge_pixels(overview)
    if len(overview.classes) == 1:
        warn(f"There is only one class, {overview.classes[0].name!r}. Give the folder that holds a folder per class.")
    if strange := sum(seen[STRANGE_BOXES] for seen in overview.observed.values()):
        warn(
            f"{counted(strange, 'boxes')} named for no class are stored as their image's class. "
            "If they show other things, remove them from the XML files."
        )
    # ImageNet's own images are customarily taken as their pixels lie.
    is_imagenet = all(re.fullmatch(r"n\d{8}", entry.source_id) for entry in overview.classes)
    tagged = sum(split.tally.repairs.get("exif-neutralised", 0) for split in overview.splits.values())
    if tagged and overview.options.get("exif") == "auto" and not is_imagenet:
        assume("exif", f"Rotation tags are ignored, which may leave {counted(tagged, 'photos')} sideways", "--exif")


def _draw(record: Record, names: Names) -> Card:
    pixels, label = decode_strictly(record["encoded"])[0] if "encoded" in record else record["image"], label_of(record)
    name = "unlabelled" if label == UNLABELLED else names.get(label) or text_of(record.get("class/text", label))
    details = ", ".join(filter(None, (f"label {label}", text_of(record.get("filename", b"")))))
    boxes = photos.boxes(record, [(label, "")] * len(record.get(CORNERS[0], ())))
    return Card(name, [details], [Picture(shrunk(pixels), boxes)])


def _label_in_batch(record: Record, conventions: Conventions) -> str:
    return str(label if (label := label_of(record)) == UNLABELLED else label - conventions.first_label)


KIND = Kind(
    "classification",
    checks=(
        photos.IMAGE_CHECK,
        photos.BOX_CHECK,
        Check(
            "no label lies below the format's first", _base_problems, lambda record, _: label_of(record) != UNLABELLED
        ),
        Check(
            "every label is among the classes",
            _class_problems,
            lambda record, context: bool(context.classes) and label_of(record) != UNLABELLED,
        ),
    ),
    judge=_judge,
    draw=_draw,
    charts=partial(photos.charts, "Images", lambda record: [label_of(record)]),
    reader="dataprep.readers:ImageNetReader",
    fits=lambda _: True,
    picture_hash=lambda record: photos.encoded_hash(record) if "encoded" in record else array_hash(record["image"]),
    label=label_of,
    class_keys=("class/label", "label"),
    witness=Witness("label", ("class/label", "label"), _label_in_batch),
    follows_conventions=True,
    label_keys=("class/label", "object/bbox/label"),
    has_positions=True,
    recognise=lambda keys: {} if "encoded" in keys and "class/label" in keys else None,
)
