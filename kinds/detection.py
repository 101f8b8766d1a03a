"""Detection: an image with its objects' boxes and classes, and perhaps masks, keypoints and captions."""

import hashlib
from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple, NotRequired, TypedDict, cast

import numpy as np

from dataprep.core.errors import BadItemError
from dataprep.core.imaging.decoding import decode_strictly
from dataprep.core.imaging.images import StoredImage
from dataprep.core.imaging.pixels import opened_image
from dataprep.core.model.manifest import ClassEntry, Manifest
from dataprep.core.model.schema import Field, Record, Schema
from dataprep.core.text import text_of
from dataprep.formats.spelling import Conventions
from dataprep.kinds import detection_judge, detection_signs, panoptic, photos
from dataprep.kinds.cards import Card, Names, Picture, Point
from dataprep.kinds.keys import CORNERS
from dataprep.kinds.kind import Caution, Check, Context, Kind, Problems, Witness
from dataprep.kinds.painting import colour_of, fitted_mask, shrunk, tinted

__all__ = ["KIND", "Object", "record", "schema"]

_LIST = (None,)
_BOX_MARGIN = 2


class Options(TypedDict):
    masks: NotRequired[bool]


def options_of(manifest: Manifest) -> Options:
    return cast(Options, manifest.options)


class Object(NamedTuple):
    """`box` is left, top, right and bottom in pixels, and `area` is in pixels too."""

    entry: ClassEntry
    box: Sequence[float]
    area: float
    crowd: int = 0


def schema(masks: bool = False, keypoint_count: int = 0) -> Schema:
    """The keys of tensorflow/tpu's and SageMakerCV's COCO records, and the Object Detection API's keypoints."""
    fields = [
        Field("source_id", "bytes", meaning="the image's id as text"),
        Field("filename", "bytes"),
        Field("height", "int64"),
        Field("width", "int64"),
        Field("format", "bytes"),
        Field("key/sha256", "bytes", meaning="of the stored image, in hex"),
        Field("encoded", "bytes", meaning="JPEG"),
        Field("caption", "bytes", _LIST),
        Field("object/bbox/xmin", "float32", _LIST, "fraction of the width"),
        Field("object/bbox/xmax", "float32", _LIST, "fraction of the width"),
        Field("object/bbox/ymin", "float32", _LIST, "fraction of the height"),
        Field("object/bbox/ymax", "float32", _LIST, "fraction of the height"),
        Field("object/class/label", "int64", _LIST, "a label of the manifest's classes"),
        Field("object/class/text", "bytes", _LIST),
        Field("object/is_crowd", "int64", _LIST),
        Field("object/area", "float32", _LIST, "pixels"),
    ]
    if masks:
        fields.append(Field("object/mask", "bytes", _LIST, "8-bit PNG of 0 and 1, the image's size"))
    if keypoint_count:
        each = f"{keypoint_count} per object"
        fields += [
            Field("object/keypoint/x", "float32", _LIST, f"{each}, fraction of the width"),
            Field("object/keypoint/y", "float32", _LIST, f"{each}, fraction of the height"),
            Field("object/keypoint/visibility", "int64", _LIST, each),
            Field("object/keypoint/text", "bytes", _LIST, each),
            Field("object/keypoint/num", "int64", _LIST, "labelled keypoints of each object"),
        ]
    return Schema(tuple(fields), ("source_id",))


def record(
    source_id: str, file_name: str, image: StoredImage, objects: Sequence[Object], captions: Sequence[str] = ()
) -> Record:
    """A record of `schema()`. Masks and keypoints are added to it under their keys."""
    sides = (image.width, image.height) * 2
    return {
        "source_id": source_id.encode(),
        "filename": file_name.encode(),
        "height": image.height,
        "width": image.width,
        "format": b"jpeg",
        "key/sha256": hashlib.sha256(image.data).hexdigest().encode(),
        "encoded": image.data,
        "caption": [caption.encode() for caption in captions],
        **{corner: [each.box[k] / sides[k] for each in objects] for k, corner in enumerate(CORNERS)},
        "object/class/label": [each.entry.label for each in objects],
        "object/class/text": [each.entry.name.encode() for each in objects],
        "object/is_crowd": [each.crowd for each in objects],
        "object/area": [each.area for each in objects],
    }


def _labels(record: Record) -> list[int]:
    return [int(label) for label in record.get("object/class/label", ())]


def _label_problems(record: Record, context: Context) -> Problems:
    names = record.get("object/class/text", ())
    for number, label in enumerate(_labels(record)):
        yield from photos.label_problems(label, names[number] if len(names) else None, "name", context)


def _masks_problems(record: Record, context: Context) -> Problems:
    size = photos.image_size(record["encoded"])
    for number, png in enumerate(record["object/mask"]):
        yield from _mask_problems(number, png, size, [float(record[corner][number]) for corner in CORNERS])


def _mask_problems(number: int, png: bytes, size: tuple[int, int], box: list[float]) -> Problems:
    try:
        with opened_image(png) as image:
            mask = np.asarray(image)
    except BadItemError as error:
        yield f"mask {number}: {error.detail}"
        return
    if mask.shape != size[::-1]:
        yield f"mask {number} has the shape {mask.shape}, and the image is {size[0]} x {size[1]}"
    elif mask.max() > 1:
        yield f"mask {number} has the value {mask.max()}, not 0 or 1"
    else:
        left, top, right, bottom = (round(side * length) for side, length in zip(box, size * 2, strict=True))
        window = mask[
            max(0, top - _BOX_MARGIN) : bottom + _BOX_MARGIN, max(0, left - _BOX_MARGIN) : right + _BOX_MARGIN
        ]
        if 2 * np.count_nonzero(window) < np.count_nonzero(mask):
            yield Caution(f"most of mask {number} lies outside its box")


def _draw(record: Record, names: Names) -> Card:
    pixels = plain = shrunk(decode_strictly(record["encoded"])[0])
    labels = _labels(record)
    for png, label in zip(record.get("object/mask", ()), labels, strict=False):
        with opened_image(png) as mask:
            pixels = tinted(pixels, fitted_mask(mask.convert("L"), pixels), colour_of(label))
    texts = [text_of(text) for text in record.get("object/class/text", ())]
    texts = texts or [names.get(label, str(label)) for label in labels]
    crowds = list(record.get("object/is_crowd", ())) or [0] * len(labels)
    texts = [f"{text} (crowd)" if crowd else text for text, crowd in zip(texts, crowds, strict=False)]
    columns = (record.get(f"object/keypoint/{name}", ()) for name in ("x", "y", "visibility", "text"))
    points = [Point(x, y, text_of(name)) for x, y, visibility, name in zip(*columns, strict=False) if visibility]
    picture = Picture(pixels, photos.boxes(record, zip(labels, texts, strict=False)), points)
    card = Card(text_of(record.get("filename", b"")), list(map(text_of, record.get("caption", ())[:1])), [picture])
    if not record.get(panoptic.CATEGORY):
        return card
    painted, line = panoptic.draw(record, plain, names)
    return Card(card.title, [*card.lines, line], [picture, painted])


def _id_in_batch(record: Record, conventions: Conventions) -> str | None:
    """Other ids reach a batch as hashes."""
    stored = record.get("source_id", b"")
    return str(int(stored)) if stored.isdigit() and len(stored) < 19 else None


def _recognise(keys: Collection[str]) -> dict[str, object] | None:
    fits = "encoded" in keys and ("source_id" in keys or "object/class/label" in keys)
    return {"masks": "object/mask" in keys} if fits else None


KIND = Kind(
    "detection",
    checks=(
        photos.IMAGE_CHECK,
        photos.BOX_CHECK,
        Check("every mask fits its image", _masks_problems, lambda record, _: bool(record.get("object/mask"))),
        Check(
            "every label is among the classes",
            _label_problems,
            lambda record, context: bool(context.classes and _labels(record)),
        ),
        panoptic.CHECK,
    ),
    observe=detection_signs.observe,
    judge=detection_judge.judge,
    draw=_draw,
    charts=partial(photos.charts, "Objects", _labels),
    reader="dataprep.readers:CocoReader",
    batch_size=4,
    picture_hash=photos.encoded_hash,
    class_keys=("object/class/label",),
    witness=Witness("source_ids", ("source_id",), _id_in_batch),
    follows_conventions=True,
    recognise=_recognise,
)
