"""`key_map` and `label_base`: another writer's records, seen with our keys and our first label."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Self

import numpy as np

from dataprep.core.errors import UsageError, require_choice, require_whole
from dataprep.core.model.arrays import Array
from dataprep.core.model.schema import Record, Value
from dataprep.core.text import abridged
from dataprep.formats.base import DamagedRecordError
from dataprep.formats.spelling import CUSTOMARY_SCALARS, Conventions, plain_key
from dataprep.formats.webdataset.fields import KEY
from dataprep.kinds.keys import UNLABELLED

GivenKeys = str | Mapping[str, str] | None

_LABEL, _LABELS, _BOXES = "class/label", "object/class/label", "boxes"
_WORDS = {
    "image": "encoded",
    "label": _LABEL,
    "id": "source_id",
    "labels": _LABELS,
    "masks": "object/mask",
    "area": "object/area",
    "is_crowd": "object/is_crowd",
}
# Each of our words with the stored keys that may hold it. Both count their labels from 0.
_PRESETS = {
    "tfds": {
        "image": ("image",),
        "label": ("label",),
        "filename": ("file_name", "image/filename"),
        "id": ("image/id",),
        _BOXES: ("objects/bbox",),
        "labels": ("objects/label",),
        "area": ("objects/area",),
        "is_crowd": ("objects/is_crowd",),
    },
    "webdataset": {"image": ("jpg", "jpeg", "png", "webp"), "label": ("cls",), "filename": (KEY,)},
}
_BOX_SIDES = ("ymin", "xmin", "ymax", "xmax")


@dataclass(frozen=True)
class KeyMap:
    """`sources` has the stored keys for each new one. `shifts` has what to add to the labels under a new key."""

    sources: dict[str, tuple[str, ...]]
    shifts: dict[str, int]
    base: int | None
    prefix: str | None  # None where keys are only renamed.

    @classmethod
    def of_images(
        cls, given: GivenKeys, label_base: int | None, conventions: Conventions, stored: Collection[str]
    ) -> Self:
        """To the keys of classification or detection. `stored` are those that the records have."""
        if isinstance(given, str):
            require_choice("key_map", given, _PRESETS)
            sources, label_base = _PRESETS[given], 0 if label_base is None else label_base
            _require_any(sources["image"], stored)
        else:
            sources = _checked(given, stored)
        sources = {conventions.key(_WORDS.get(name, plain_key(name))): keys for name, keys in sources.items()}
        labels = [conventions.key(key) for key in (_LABEL, "object/bbox/label", _LABELS)]
        if label_base is None and conventions.first_label and labels[0] in sources:
            raise UsageError("Say which number the stored labels start at.", remedy="Give --label-base 0 or 1.")
        if label_base is None:
            return cls(sources, {}, None, conventions.prefix)
        base = require_whole("label_base", label_base, 0)
        if {*sources, *stored}.isdisjoint(labels):
            raise UsageError(
                f"The label base has no label to apply to. The records have {abridged(stored, 8)}.",
                remedy="Give a key map too.",
            )
        firsts = conventions.first_label, conventions.first_label, 1  # To a detector, 0 is the background.
        return cls(
            sources, {key: first - base for key, first in zip(labels, firsts, strict=True)}, base, conventions.prefix
        )

    @classmethod
    def of_records(cls, given: GivenKeys, label_base: int | None, stored: Collection[str]) -> Self:
        """To any keys. `label` and `labels` then count from 0."""
        if isinstance(given, str):
            raise UsageError("Here key_map is a dict from each new key to the stored one.")
        sources = _checked(given, stored)
        if label_base is not None:
            _require_any(("label", "labels"), [*stored, *sources])
            require_whole("label_base", label_base, 0)
        return cls(sources, dict.fromkeys(("label", "labels"), -label_base) if label_base else {}, label_base, None)

    def stored_keys(self, keys: Collection[str]) -> set[str]:
        boxes = self.sources.get(f"{self.prefix}{_BOXES}", ()) if any("object/bbox/" in key for key in keys) else ()
        return {*boxes, *(stored for key in keys for stored in self.sources.get(key, (key,)))}

    def shift_of_classes(self, keys: Collection[str]) -> int:
        """For the classes of records that have these new keys."""
        return next((shift for key, shift in self.shifts.items() if key in keys), 0)

    def __call__(self, stored: Record) -> Record:
        taken = {key for keys in self.sources.values() for key in keys}
        record = {key: value for key, value in stored.items() if key not in taken}
        for name, keys in self.sources.items():
            if (key := next((key for key in keys if key in stored), None)) is not None:
                record |= {name: stored[key]} if self.prefix is None else self._as_ours(name, key, stored[key])
        for key in self.shifts.keys() & record.keys():
            record[key] = self._shifted(record[key], self.shifts[key])
        return record

    def _as_ours(self, name: str, key: str, value: Value) -> Record:
        if (plain := plain_key(name)) == _BOXES:
            if (boxes := np.asarray(value)).size % 4 or (boxes.size and boxes.dtype.kind != "f") or are_pixels(boxes):
                raise _MisfitError(f"its {key} is not four fractions of the image's size for each box")
            columns = boxes.astype(np.float32).reshape(-1, 4).T
            return {f"{self.prefix}object/bbox/{side}": each for side, each in zip(_BOX_SIDES, columns, strict=True)}
        if plain not in CUSTOMARY_SCALARS:
            return {name: np.asarray(value, np.float32) if plain == "object/area" else value}
        if isinstance(value, list | np.ndarray) and np.ndim(value) == 1:
            if len(value) != 1:
                raise _MisfitError(f"its {key} has {len(value)} values, and {plain} takes one")
            value = value[0]
        value = int(value) if isinstance(value, Integral) else value
        is_text = plain in ("source_id", "filename") and not isinstance(value, bytes)
        return {name: str(value).encode(errors="backslashreplace") if is_text else value}

    def _shifted(self, value: Value, shift: int) -> Value:
        if not (labels := np.asarray(value)).size:
            return value
        if labels.dtype.kind not in "iu":
            raise _MisfitError("its label is no whole number")
        if (low := labels[(labels < self.base) & (labels != UNLABELLED)]).size:
            raise _MisfitError(f"it has the label {low.min()}, and the labels are said to start at {self.base}")
        shifted = np.where(labels == UNLABELLED, labels, labels.astype(np.int64) + shift).astype(labels.dtype)
        return shifted if shifted.ndim else int(shifted)


class _MisfitError(DamagedRecordError):
    remedy = "Check the key map and the label base."


def is_tar_sample(stored: Collection[str]) -> bool:
    return KEY in stored or ("cls" in stored and not set(stored).isdisjoint(_PRESETS["webdataset"]["image"]))


def are_pixels(boxes: Array) -> bool:
    """Fractions may reach a little past the image, but not twice as far."""
    return bool(boxes.size and boxes.max() > 2)


def suggestion(stored: Collection[str]) -> str:
    """A remedy for records that lack our keys."""
    fitting = [name for name, words in _PRESETS.items() if not set(words["image"]).isdisjoint(stored)]
    example = f'"{fitting[0]}"' if fitting else '{"image": KEY, "label": KEY}'
    return f"It has {abridged(stored, 8)}. Say which is which with key_map={example}."


def _checked(given: Mapping[str, str] | None, stored: Collection[str]) -> dict[str, tuple[str, ...]]:
    if given is not None and not isinstance(given, Mapping):
        raise UsageError(f"key_map must be a dict or one of {', '.join(_PRESETS)}, not {given!r}.")
    for key in (given or {}).values():
        _require_any((key,), stored)
    return {name: (key,) for name, key in (given or {}).items()}


def _require_any(keys: tuple[str, ...], stored: Collection[str]) -> None:
    if set(keys).isdisjoint(stored):
        raise UsageError(
            f"The records have no key {' or '.join(map(str, keys))}. They have: {abridged(stored, 20)}.",
            remedy="In a key map, the stored key stands on the right.",
        )
