"""The `dataset.json` of the Decathlon and of nnU-Net, parsed."""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from dataprep.converters.sources.volumes.case_files import Legend
from dataprep.core import limits
from dataprep.core.errors import BadItemError, DataError
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.raw.accounting import leave, use
from dataprep.core.raw.jsonfiles import parse_json
from dataprep.core.raw.textfiles import decode_text
from dataprep.core.raw.tree import Tree
from dataprep.core.text import storable

_FORM = "the form of the Decathlon or of nnU-Net"
_OWN_KEYS = ("training", "channel_names", "modality", "numTraining")
_LABELS = 'Each label must be a whole number from 0 on with one name, as in {"liver": 1} or {"1": "liver"}.'


class _Case(msgspec.Struct):
    image: str | list[str] = []
    images: list[str] = []
    label: str | None = None
    fold: int | str | None = None


class _Content(msgspec.Struct):
    modality: dict[str, str] | list[str] | str | None = None
    channel_names: dict[str, str] | list[str] | None = None
    labels: dict[str, str | int | float | list[int | str]] | list[str] | None = None
    regions_class_order: list[int] | None = None
    count: int | str | None = msgspec.field(name="numTraining", default=None)
    training: list[_Case | str] | None = None
    validation: list[_Case | str] | None = None
    test: list[_Case | str] | None = None
    dataset: dict[str, _Case] | str | None = None


class Listed(NamedTuple):
    """A case with its paths as the description spells them."""

    split: str
    scans: list[str]
    label: str | None


class Description(NamedTuple):
    """`channels` has each one's name by its four digits. `promised` counts the training cases."""

    name: str
    channels: dict[str, str]
    legend: Legend
    listed: list[Listed]
    promised: int | None

    @property
    def folder(self) -> str:
        """With its final slash, or empty."""
        return self.name[: -len("dataset.json")]


def read_descriptions(tree: Tree, encoding: str | None) -> Iterator[Description]:
    for name in sorted(
        name for name in tree if name[-12:].lower() == posixpath.basename(name).lower() == "dataset.json"
    ):
        try:
            if tree[name].size > limits.MAX_DESCRIPTION_BYTES:
                raise DataError(f"{name} is over the limit of {limits.MAX_DESCRIPTION_BYTES:,} bytes.")
            text = decode_text(tree[name].read(), name, encoding)
            if not any(f'"{key}"' in text for key in _OWN_KEYS):
                raise DataError(f"It is not in {_FORM}.")
            description = _described(name, parse_json(text.encode(), name, _Content, _FORM))
        except (BadItemError, DataError) as error:
            # The folders alone still pair scans and labels.
            cause = f"{error.detail}." if isinstance(error, BadItemError) else f"{error.message} {error.remedy}".strip()
            leave([name], f"{cause} Without it, classes and channels have no names.")
        else:
            use([name])
            yield description


def _described(name: str, content: _Content) -> Description:
    lists = {"train": content.training, "val": content.validation, "test": content.test}
    if isinstance(content.dataset, dict):
        lists["train"] = list(content.dataset.values())
    cases = [
        (split, _Case(case) if isinstance(case, str) else case) for split, own in lists.items() for case in own or ()
    ]
    if any(case.fold is not None for _, case in cases):
        leave([f"{name} (fold)"], "The folds that it gives are not applied. --fold makes folds of its own.", "keys")
    listed = [
        Listed(split, case.images or ([case.image] if isinstance(case.image, str) else case.image), case.label)
        for split, case in cases
    ]
    if not all(case.scans for case in listed):
        raise DataError(f"{name} lists a case with no image.", remedy="Correct it.")
    count = int(content.count) if content.count is not None and str(content.count).isdecimal() else None
    return Description(name, _channels(name, content), _legend(name, content), listed, count)


def _channels(name: str, content: _Content) -> dict[str, str]:
    given = content.channel_names or content.modality or {}
    if not isinstance(given, dict):
        given = {str(number): each for number, each in enumerate([given] if isinstance(given, str) else given)}
    if not all(map(_is_number, given)):
        raise DataError(f"{name} does not number its channels.", remedy='Write them as in {"0": "CT"}.')
    return {f"{int(float(number)):04}": storable(given[number]) for number in sorted(given, key=float)}


def _legend(name: str, content: _Content) -> Legend:
    """The Decathlon maps numbers to names, and nnU-Net names to numbers or to lists of them."""
    given = content.labels or {}
    if isinstance(given, list):
        given = {str(number): each for number, each in enumerate(given)}
    is_by_number = all(_is_number(key) and isinstance(value, str) for key, value in given.items())
    named = [
        (str(value), [key]) if is_by_number else (key, value if isinstance(value, list) else [value])
        for key, value in given.items()
    ]
    if not all(values and all(map(_is_number, values)) for _, values in named):
        raise DataError(f"{name} has labels that are no numbers up to {limits.MAX_CLASS_NUMBER:,}.", remedy=_LABELS)
    regions = tuple((storable(own), tuple(sorted({int(float(each)) for each in values}))) for own, values in named)
    names: dict[int, str] = {}
    # A value is named after the smallest region that has it.
    for own, values in sorted(regions, key=lambda region: -len(region[1])):
        names |= {value: own if len(values) == 1 else f"{own} ({value})" for value in values}
    classes = tuple(ClassEntry(value, names[value], str(value)) for value in sorted(names))
    if all(len(values) == 1 for _, values in regions):
        if len(classes) < len(regions):
            raise DataError(f"{name} gives one label several names.", remedy=_LABELS)
        return Legend(classes)
    return Legend(classes, regions, tuple(content.regions_class_order or ()))


def _is_number(value: object) -> bool:
    text = str(value).strip().removesuffix(".0")
    return text.isascii() and text.isdecimal() and len(text) < 10 and int(text) <= limits.MAX_CLASS_NUMBER
