"""A COCO record, ours or upstream's, as an image and its objects."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray

from dataprep.core.errors import BadItemError, DataError, UsageError
from dataprep.core.hashing import digest
from dataprep.core.imaging.decoding import decode_strictly
from dataprep.core.imaging.pixels import Pixels
from dataprep.core.model.schema import Record
from dataprep.core.text import abridged
from dataprep.indexers.split import Split
from dataprep.kinds.cards import spread
from dataprep.kinds.detection import options_of
from dataprep.kinds.key_maps import are_pixels, suggestion
from dataprep.readers.detection.masks import decode_mask
from dataprep.readers.foreign import stored_keys
from dataprep.readers.jpegs import plain_jpeg

_CORNERS = [f"object/bbox/{corner}" for corner in ("ymin", "xmin", "ymax", "xmax")]
_MOST_TRIED = 1000
_NEAREST = cv2.INTER_NEAREST_EXACT
_KEYS = ("encoded", "source_id", *_CORNERS, "object/class/label", "object/is_crowd", "object/area", "object/mask")


@dataclass(frozen=True)
class Sample:
    """`boxes` is ymin, xmin, ymax, xmax as fractions. `masks` stay PNGs until needed, and are None if not wanted."""

    source_id: int
    image: Pixels
    boxes: NDArray[np.float32]
    labels: NDArray[np.int64]
    crowds: NDArray[np.int64]
    areas: NDArray[np.float32]
    masks: Sequence[Any] | None
    mirrored: bool = False

    def mask(self, number: int) -> Pixels:
        """H, W; not zero inside the object."""
        stored = (self.masks or ())[number]
        pixels = decode_mask(stored, self.image.shape[:2]) if isinstance(stored, bytes) and stored else stored
        if np.shape(pixels) != self.image.shape[:2]:
            raise BadItemError("bad-mask", f"mask {number} is not a PNG of the image's size")
        mask: Pixels = pixels[:, ::-1] if self.mirrored else pixels
        return mask

    def without_crowds(self) -> Self:
        kept = np.flatnonzero(self.crowds == 0).tolist()
        lists = {name: getattr(self, name)[kept] for name in ("boxes", "labels", "crowds", "areas")}
        return replace(self, **lists, masks=self.masks and [self.masks[number] for number in kept])

    def flipped(self) -> Self:
        boxes = self.boxes.copy()
        boxes[:, 1::2] = 1 - self.boxes[:, :0:-2]
        image: Any = cv2.flip(self.image, 1)
        return replace(self, image=image, boxes=boxes, mirrored=not self.mirrored)

    def resized(self, height: int, width: int) -> Self:
        """Boxes are fractions, and so stay as they are."""
        before = self.image.shape[0] * self.image.shape[1]
        smooth = cv2.INTER_AREA if height * width < before else cv2.INTER_LINEAR
        image: Any = cv2.resize(self.image, (width, height), interpolation=smooth)
        masks = self.masks and [
            cv2.resize(np.minimum(self.mask(number), 1).astype(np.uint8), (width, height), None, 0, 0, _NEAREST)
            for number in range(len(self.masks))
        ]
        areas: Any = self.areas * np.float32(height * width / before)
        return replace(self, image=image, masks=masks, areas=areas, mirrored=False)

    def target(self) -> dict[str, Any]:
        """In torchvision's detection convention."""
        height, width = self.image.shape[:2]
        target: dict[str, Any] = {
            "boxes": self.boxes[:, [1, 0, 3, 2]] * np.array([width, height] * 2, np.float32),
            "labels": self.labels.copy(),
            "iscrowd": self.crowds.copy(),
            "area": self.areas.copy(),
            "image_id": self.source_id,
        }
        if self.masks is not None:
            target["masks"] = np.empty((len(self.masks), height, width), np.uint8)
            for number, slot in enumerate(target["masks"]):
                np.minimum(self.mask(number), 1, out=slot)
        return target

    def replaced_by(self, changed: Any) -> Self:
        """From what a transform returned: a target with its `image`."""
        try:
            image, boxes = np.ascontiguousarray(changed["image"]), np.array(changed["boxes"], np.float32).reshape(-1, 4)
            lists = [
                np.asarray(changed[key], dtype) for key, dtype in (("labels", "i8"), ("iscrowd", "i8"), ("area", "f4"))
            ]
            masks = None if self.masks is None else list(changed["masks"])
            if (
                image.dtype != np.uint8
                or image.shape[2:] != (3,)
                or {len(each) for each in (*lists, boxes if masks is None else masks)} != {len(boxes)}
            ):
                raise ValueError
        except (KeyError, TypeError, ValueError):
            raise UsageError(
                "transform must return the keys that it got: a uint8 image, and an entry per box in the rest."
            ) from None
        fractions: Any = boxes[:, [1, 0, 3, 2]] / np.array(image.shape[:2] * 2, np.float32)
        return type(self)(self.source_id, image, fractions, lists[0], lists[1], lists[2], masks)


def has_masks(split: Split) -> bool:
    """Of another writer's records, the first that has an object decides."""
    if split.manifest and not split._view:
        return options_of(split.manifest).get("masks", False)
    boxes, masks = map(split.container.conventions.key, (_CORNERS[0], "object/mask"))
    records = (split.read(position, (boxes, masks)) for position in spread(len(split), _MOST_TRIED))
    return next((bool(len(record.get(masks, ()))) for record in records if len(record.get(boxes, ()))), False)


class SampleSource:
    def __init__(self, split: Split, masks: bool, regenerate_ids: bool, keep: bool) -> None:
        self._split, self._masks, self._regenerate_ids = split, masks, regenerate_ids
        self._prefix = split.container.conventions.prefix
        self._keys = {self._prefix + key for key in _KEYS if masks or key != "object/mask"}
        self.kept: dict[int, Record] | None = {} if keep else None
        self._has_foreign_labels = split.manifest is None or split.manifest.is_adopted or bool(split._view)
        self._warned = set[str]()
        if self._has_foreign_labels and split._view:
            mapped = split._view.stored_keys([self._prefix + _CORNERS[0]])
            if set(mapped).isdisjoint(found := stored_keys(split)):
                logging.getLogger("dataprep").warning(
                    "No key of %s is known to hold boxes, so its images have no objects. If one of %s does, name it "
                    'in key_map as "boxes".',
                    split.name,
                    abridged(found, 8),
                )

    def bad_record(self, index: int, problem: object) -> DataError:
        return DataError(f"{self._split.locate(index)}: {problem}.", remedy="Convert the raw data with dataprep.")

    def sample(self, index: int) -> Sample:
        """Raises BadItemError."""
        stored = (self.kept or {}).get(index) or self._split.read(index, self._keys)
        if self.kept is not None:
            self.kept[index] = stored
        record = {key.removeprefix(self._prefix): value for key, value in stored.items()}
        if not isinstance(record.get("encoded"), bytes):
            where = self._split.locate(index)
            raise DataError(f"{where}: it has no {self._prefix}encoded.", remedy=suggestion(list(self._split[index])))
        count = len(record.get(_CORNERS[0], ()))

        def per_object(key: str, dtype: str, optional: bool = False) -> NDArray[Any]:
            values = np.asarray(record.get(key, ()), dtype)
            if len(values) != count and not (optional and not len(values)):
                raise BadItemError("uneven", f"it has {count} boxes and {len(values)} values of {key}")
            return values if len(values) else np.zeros(count, dtype)

        masks = record.get("object/mask", []) if self._masks else None
        if masks is not None and len(masks) != count:
            raise BadItemError("uneven", f"it has {count} boxes and {len(masks)} masks; give use_instance_mask=False")
        image, boxes = _decode(record["encoded"]), np.stack([per_object(key, "f4") for key in _CORNERS], 1)
        if self._has_foreign_labels and are_pixels(boxes):
            raise BadItemError("bad-box", f"its boxes reach {boxes.max():g}, and must be fractions of the image's size")
        areas = per_object("object/area", "f4", optional=True)
        if count and not len(record.get("object/area", ())):
            areas = ((boxes[:, 2:] - boxes[:, :2]) * np.array(image.shape[:2], np.float32)).prod(1)
            self._warn_once(
                "%s has no areas, so those of its boxes stand in. So it is for any other such record.", index
            )
        labels, crowds = per_object("object/class/label", "i8"), per_object("object/is_crowd", "i8", optional=True)
        if self._has_foreign_labels and not labels.all():
            self._warn_once("%s has the label 0, which detectors take for the background. Give label_base=0.", index)
        return Sample(image_id(record, self._regenerate_ids), image, boxes, labels, crowds, areas, masks)

    def _warn_once(self, message: str, index: int) -> None:
        if message not in self._warned:
            self._warned.add(message)
            logging.getLogger("dataprep").warning(message, self._split.locate(index))


def image_id(record: Record, regenerate: bool = False) -> int:
    """An id that is no int64 becomes a 63-bit hash of itself, and an absent one a hash of the image."""
    text = b"" if regenerate else record.get("source_id") or b""
    if re.fullmatch(rb"-?[0-9]{1,19}", text) and abs(int(text)) < 2**63:
        return int(text)
    return int.from_bytes(digest(text or record["encoded"])[:8], "little") >> 1


def _decode(data: bytes) -> Pixels:
    """With the fast transform, which gives TensorFlow's pixels."""
    plain, _ = plain_jpeg(data)
    try:
        pixels: Pixels = simplejpeg.decode_jpeg(plain, "RGB", fastdct=True)
    except ValueError:
        return decode_strictly(plain)[0].copy()
    return pixels
