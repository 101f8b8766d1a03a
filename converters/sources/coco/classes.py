"""One table of classes for all splits."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dataprep.converters.sources.coco.document import Document
from dataprep.converters.sources.coco.values import Key, meaning, spelling
from dataprep.core.errors import DataError
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.raw.accounting import assume, warn
from dataprep.core.text import UNICODE_FORMS, abridged, lookalikes


class ClassTable(NamedTuple):
    """`by_split` maps each split's, or each part's, category ids to their classes."""

    classes: tuple[ClassEntry, ...]
    by_split: dict[str, dict[Key, ClassEntry]]


class _Category(NamedTuple):
    name: str
    source_id: str
    file: str


def build_classes(documents: dict[str, Document], renumber: bool, label_bits: int, joins: bool = False) -> ClassTable:
    """With `joins`, files whose ids disagree are joined by name without being asked."""
    problems: list[str] = []
    own = {split: _categories(document, problems) for split, document in documents.items()}
    if problems:
        raise DataError("The categories are unclear:", problems, "Give each category an id of its own.")
    merged: dict[Key, _Category] = {}
    for categories in own.values():
        _merge(categories.items(), merged, problems)
    problems += _renamed_ids(own)
    if joins:
        _warn_of_spellings(category.name for categories in own.values() for category in categories.values())
    if problems and joins and not renumber:
        assume(
            "labels",
            "The files number their categories differently, so those are numbered from 1 by name",
            "--renumber",
        )
    if problems and (renumber or joins):
        return _joined_by_name(own)
    if problems:
        raise DataError("The splits disagree about categories:", problems, "Add --renumber to join them by name.")

    if not renumber and not ids_can_be_labels(documents.values(), label_bits):
        assume("labels", "Some category ids cannot be labels, so all are numbered from 1 in their order", "--renumber")
        renumber = True
    keys = sorted(merged, key=lambda key: (isinstance(key, str), key))
    table = {
        key: ClassEntry(position if renumber else int(key), merged[key].name, merged[key].source_id)
        for position, key in enumerate(keys, 1)
    }
    return ClassTable(tuple(table.values()), dict.fromkeys(documents, table))


def _warn_of_spellings(names: Iterable[str]) -> None:
    spellings: dict[str, set[str]] = {}
    for name in names:
        spellings.setdefault(re.sub(r"[\s_-]+", "", unicodedata.normalize("NFC", name).casefold()), set()).add(name)
    if alike := sorted(" and ".join(map(repr, sorted(each))) for each in spellings.values() if len(each) > 1):
        warn(f"The files have classes that differ only in spelling: {abridged(alike, 3)}. --classes can merge them.")


def ids_can_be_labels(documents: Iterable[Document], label_bits: int) -> bool:
    keys = (meaning(category.id) for document in documents for category in document.categories)
    return all(isinstance(key, int) and key.bit_length() < label_bits for key in keys)


def _renamed_ids(own: dict[str, dict[Key, _Category]]) -> Iterator[str]:
    """Names whose ids in one split have nothing in common with their ids in another."""
    first_seen: dict[str, tuple[set[Key], str]] = {}
    for categories in own.values():
        ids: dict[tuple[str, str], set[Key]] = {}
        for key, category in categories.items():
            ids.setdefault((category.name, category.file), set()).add(key)
        for (name, file), keys in ids.items():
            known, known_file = first_seen.setdefault(name, (keys, file))
            if not known & keys:
                yield f"{name!r} has id {min(known, key=str)} in {known_file} and {min(keys, key=str)} in {file}"


def _categories(document: Document, problems: list[str]) -> dict[Key, _Category]:
    listed = []
    for position, category in zip(document.positions("categories"), document.categories, strict=False):
        key = meaning(category.id)
        if key is None:
            problems.append(f"{document.name}: entry {position} of categories has no id")
            continue
        name = spelling(category.id) if category.name is None else str(category.name)
        listed.append((key, _Category(name, spelling(category.id), document.name)))
    categories: dict[Key, _Category] = {}
    _merge(listed, categories, problems)
    return categories


def _merge(listed: Iterable[tuple[Key, _Category]], into: dict[Key, _Category], problems: list[str]) -> None:
    for key, category in listed:
        known = into.setdefault(key, category)
        if known.name != category.name:
            problems.append(f"id {key} is {known.name!r} in {known.file} and {category.name!r} in {category.file}")
            if lookalikes([known.name, category.name]):
                problems[-1] += f", which differ in {UNICODE_FORMS}"


def _joined_by_name(own: dict[str, dict[Key, _Category]]) -> ClassTable:
    names = sorted({category.name for categories in own.values() for category in categories.values()})
    table = {name: ClassEntry(label, name, name) for label, name in enumerate(names, 1)}
    by_split = {
        split: {key: table[category.name] for key, category in categories.items()} for split, categories in own.items()
    }
    return ClassTable(tuple(table.values()), by_split)
