"""What must hold within one record, by dataset. Records come unprefixed."""

import hashlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dataprep.core.errors import BadItemError
from dataprep.core.imaging import jpeg
from dataprep.core.imaging.decoding import check_jpeg
from dataprep.core.imaging.pixels import check_pixel_count, opened_image
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.model.schema import Record
from dataprep.indexers.meaning import CORNERS, UNLABELLED, first_label, label_of, patch_arrays, text_of

_BOX_MARGIN = 2
_KEYPOINT_LISTS = tuple(f"object/keypoint/{name}" for name in ("x", "y", "visibility", "text"))
_PER_OBJECT = (
    *CORNERS,
    *(
        f"object/{name}"
        for name in ("class/label", "class/text", "is_crowd", "area", "mask", "keypoint/num", "bbox/label")
    ),
)


class Doubt(NamedTuple):
    """What may well be so in the source, or harms only some readers: a warning."""

    problem: str


Problems = Iterator[str | Doubt]


@dataclass(frozen=True)
class RecordRules:
    """`classes` is by label, and empty where none are known. `tiles` has each Inria tile's height and width."""

    dataset: str
    format: str
    classes: dict[int, ClassEntry]
    tiles: dict[str, tuple[int, int]]

    def problems(self, record: Record) -> Problems:
        checks = {"coco": self._coco, "imagenet": self._imagenet, "inria": self._inria, "volumes": _volume}
        try:
            if self.dataset in checks:
                yield from checks[self.dataset](record)
        except BadItemError as error:
            yield error.detail
        except (KeyError, TypeError, ValueError) as error:  # Only with no schema to have caught it.
            yield f"it is not a record of {self.dataset}: a key is absent or of another type ({error})"

    def _coco(self, record: Record) -> Problems:
        size = yield from self._image(record)
        if uneven := list(_uneven_lists(record)):
            yield from uneven
            return
        yield from _box_problems(record)
        names = record.get("object/class/text", ())
        for number, label in enumerate(record.get("object/class/label", ())):
            yield from self._label_problems(int(label), names[number] if len(names) else None, "name")
        if not set(record.get("object/is_crowd", ())) <= {0, 1}:
            yield "a value of is_crowd is neither 0 nor 1"
        if not np.isfinite(record.get("object/area", ())).all():
            yield "an area is not a finite number"
        if not set(record.get("object/keypoint/visibility", ())) <= {0, 1, 2, 3}:
            yield "a keypoint's visibility is not 0 to 3"
        for number, png in enumerate(record.get("object/mask", ())):
            yield from _mask_problems(number, png, size, [float(record[corner][number]) for corner in CORNERS])

    def _imagenet(self, record: Record) -> Problems:
        if "encoded" in record:
            yield from self._image(record)
            uneven = list(_uneven_lists(record))
            yield from uneven or _box_problems(record)
        if (label := int(label_of(record))) == UNLABELLED:
            return
        if label < first_label(self.format):
            yield f"its label is {label}, and this format's labels start at {first_label(self.format)}"
        else:
            yield from self._label_problems(label, record.get("class/synset"), "source_id")
        if set(record.get("object/bbox/label", ())) - {label}:
            yield "a box's label is not the image's"

    def _inria(self, record: Record) -> Problems:
        try:
            image, mask = patch_arrays(record)
        except RuntimeError as error:
            raise BadItemError("damaged-image", f"its image or mask does not decode ({error})") from None
        declared = tuple(
            record.get(key, side) for key, side in zip(("height", "width", "channels"), image.shape, strict=True)
        )
        if declared != image.shape:
            yield f"its image decodes to {image.shape}, and it declares {declared}"
        if mask is not None and mask.shape != image.shape[:2]:
            yield f"its mask is {mask.shape}, and its image {image.shape[:2]}"
        if mask is not None and mask.max() > 1:
            yield f"its mask has the value {mask.max()}, not 0 or 1"
        tile, offset = text_of(record["tile"]), record["offset"].tolist()
        if tile not in self.tiles or not all(0 <= at < side for at, side in zip(offset, self.tiles[tile], strict=True)):
            yield f"there is no pixel {offset} in a tile {tile!r}"

    def _image(self, record: Record) -> Generator[str | Doubt, None, tuple[int, int]]:
        """Yields problems, and returns the width and height."""
        data = record["encoded"]
        if header := jpeg.read_header(data) if jpeg.is_jpeg(data) else None:
            check_pixel_count(*(size := (header.width, header.height)))
            check_jpeg(data)
            if header.exif_tags:
                yield Doubt("its image has an EXIF rotation, which DALI obeys and TensorFlow ignores")
        else:
            with opened_image(data) as image:
                image.load()
                size = image.size
        if self.format == "ofrecord" and not (header and header.channels == 3):
            yield "its image is not a three-channel JPEG, which OneFlow's decoder misreads without an error"
        elif header.channels == 4 if header else text_of(record.get("format", b"")).lower() in ("jpeg", "jpg"):
            yield Doubt("its image is CMYK or no JPEG at all, which some decoders refuse")
        if (declared := (record.get("width", size[0]), record.get("height", size[1]))) != size:
            yield f"its image decodes to {size[0]} x {size[1]}, and it declares {declared[0]} x {declared[1]}"
        if record.get("key/sha256") and record["key/sha256"] != hashlib.sha256(data).hexdigest().encode():
            yield "its key/sha256 is not that of its image"
        return size

    def _label_problems(self, label: int, stated: bytes | None, attribute: str) -> Problems:
        if not self.classes:
            return
        if label not in self.classes:
            yield f"its label {label} is not among the classes"
        elif stated and text_of(stated) != (known := getattr(self.classes[label], attribute)):
            yield f"its label {label} stands for {known!r}, and the record says {text_of(stated)!r}"


def _uneven_lists(record: Record) -> Iterator[str]:
    count = len(record.get(CORNERS[0], ()))
    for key in _PER_OBJECT:
        if (key in record or key in CORNERS) and (length := len(record.get(key, ()))) != count:
            yield f"it has {count} boxes and {length} values of {key}"
    lengths = {len(record[key]) for key in _KEYPOINT_LISTS if key in record}
    if len(lengths) > 1 or any(length % count if count else length for length in lengths):
        yield f"its keypoint lists have {sorted(lengths)} values, for {count} boxes"


def _box_problems(record: Record) -> Problems:
    for number, box in enumerate(zip(*(record.get(corner, ()) for corner in CORNERS), strict=True)):
        left, top, right, bottom = box
        if not (0 <= left <= right <= 1 and 0 <= top <= bottom <= 1):
            yield f"box {number} is ({', '.join(f'{side:.7g}' for side in box)}), not ordered fractions from 0 to 1"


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
    elif np.isfinite(box).all():
        left, top, right, bottom = (round(side * length) for side, length in zip(box, size * 2, strict=True))
        window = mask[
            max(0, top - _BOX_MARGIN) : bottom + _BOX_MARGIN, max(0, left - _BOX_MARGIN) : right + _BOX_MARGIN
        ]
        if 2 * np.count_nonzero(window) < np.count_nonzero(mask):
            yield Doubt(f"most of mask {number} lies outside its box")


def _volume(record: Record) -> Problems:
    for name in ("data", "label"):
        if name in record and list(record[name].shape[:3]) != record["shape"]:
            yield f"its {name} covers {record[name].shape[:3]}, and the manifest says {tuple(record['shape'])}"
