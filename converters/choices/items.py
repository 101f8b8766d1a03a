"""Reading and changing the classes of any layout's items, and moving items between splits."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, Self, runtime_checkable

import msgspec

from dataprep.converters.pipeline.source import Item
from dataprep.core.model.manifest import ClassEntry
from dataprep.kinds.keys import UNLABELLED


@runtime_checkable
class ObjectBuilder(Protocol):
    """A builder of records with objects. The items of other builders hold their own `entry`, or several `entries`."""

    def classes_of(self, item: Any) -> list[ClassEntry]:
        """That of each object."""

    def with_classes(self, items: Sequence[Any], new: Mapping[ClassEntry, ClassEntry]) -> Self:
        """The builder for the `new` classes. The items lose their objects of any other class."""


def own_classes(item: Item) -> Sequence[ClassEntry]:
    entry: ClassEntry | None = getattr(item, "entry", None)
    return getattr(item, "entries", ()) if entry is None or entry.label == UNLABELLED else (entry,)


def classes_in(builder: object, item: Item) -> Sequence[ClassEntry]:
    """All that an item shows. A builder's `regions_of` gives those that need not be objects, as panoptic stuff."""
    own = builder.classes_of(item) if hasattr(builder, "classes_of") else own_classes(item)
    return [*own, *builder.regions_of(item)] if hasattr(builder, "regions_of") else own


def changed(item: Any, **values: object) -> Item:
    replace: Any = msgspec.structs.replace if isinstance(item, msgspec.Struct) else dataclasses.replace
    new: Item = replace(item, **values)
    return new


def renumbered(items: Sequence[Item]) -> list[Item]:
    """An item's `position` is its place in its own split."""
    return [
        item if getattr(item, "position", at) == at else changed(item, position=at) for at, item in enumerate(items)
    ]
