"""The classes of new data among those of a finished output, whose labels must not change."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from dataprep.converters.choices.class_lists import Chosen
from dataprep.core.errors import DataError
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.text import folded

Member = tuple[str, str]  # A source id and a name.

_SYNSET = re.compile(r"n\d{8}")


class Joined(NamedTuple):
    """`classes` are the old and the new. `moved` has, for each class of the new data, what its items get."""

    classes: tuple[ClassEntry, ...]
    moved: dict[ClassEntry, ClassEntry]


class _Finder:
    """Exports number their classes anew, so a name counts for more than an id. An id counts where a name is lacking."""

    def __init__(self, known: Sequence[Member], is_audit: bool) -> None:
        self._known, self._is_audit = known, is_audit
        self._exact = {member: number for number, member in enumerate(known)}
        self._by_id: dict[str, list[int]] = {}
        self._by_name: dict[str, list[int]] = {}
        for number, (source_id, name) in enumerate(known):
            self._by_id.setdefault(source_id, []).append(number)
            self._by_name.setdefault(name, []).append(number)

    def find(self, member: Member) -> int | None:
        if member in self._exact:
            return self._exact[member]
        same_id = self._by_id.get(member[0], [])
        if _is_bare(member) and len(same_id) > 1 and not self._is_audit:
            raise unclear_number(member[0], [self._known[number][1] for number in same_id])
        if same_id and (_is_bare(member) or _is_bare(self._known[same_id[0]])):
            return same_id[0]
        # A synset is the same in every export, and two may share a name.
        namesakes = [
            number
            for number in self._by_name.get(member[1], [])
            if not (_SYNSET.fullmatch(member[0]) and _SYNSET.fullmatch(self._known[number][0]))
        ]
        return namesakes[0] if len(namesakes) == 1 else None


def unclear_number(source_id: object, names: Sequence[str]) -> DataError:
    return DataError(
        f"The new data does not name its classes, and in the data that was added so far, {source_id} has meant "
        f"{' and '.join(map(repr, names))}.",
        remedy="Put the list of class names beside the new data.",
    )


def _is_bare(member: Member) -> bool:
    return member[1] in (member[0], f"class_{member[0]}")


def join_classes(old: Sequence[ClassEntry], found: Sequence[ClassEntry], are_fixed: bool, is_audit: bool) -> Joined:
    """New classes keep their own labels if nothing clashes, and else follow the old. Labels that `are_fixed` must."""
    finder = _Finder([(entry.source_id, entry.name) for entry in old], is_audit)
    twins = {
        entry: old[number] for entry in found if (number := finder.find((entry.source_id, entry.name))) is not None
    }
    # Two classes of one name, as ImageNet's two cranes, must not become one.
    exact = {twin for entry, twin in twins.items() if entry.source_id == twin.source_id}
    twins = {entry: twin for entry, twin in twins.items() if entry.source_id == twin.source_id or twin not in exact}
    fresh, labels = [entry for entry in found if entry not in twins], {entry.label: entry for entry in old}
    spellings = {folded(entry.name): entry.name for entry in old}
    if alike := [
        f"{entry.name!r} and {spellings[folded(entry.name)]!r}"
        for entry in fresh
        if spellings.get(folded(entry.name), entry.name) != entry.name
    ]:
        raise DataError(
            "The new data spells classes differently from the output:", alike, "Rename them in the new data."
        )
    clashes = [
        f"{each.name!r} is {each.label}, and was {twin.label}"
        for each, twin in twins.items()
        if each.label != twin.label
    ]
    clashes += [
        f"{each.label} is {each.name!r}, and was {labels[each.label].name!r}" for each in fresh if each.label in labels
    ]
    if clashes and are_fixed:
        raise DataError(
            "The new data numbers its classes differently:", clashes, "Give its labels the output's numbers."
        )
    first = max(labels, default=0) + 1
    added = {
        entry: ClassEntry(first + number, entry.name, entry.source_id) if clashes else entry
        for number, entry in enumerate(fresh)
    }
    # An item keeps its own source id, which may be a part of what tells it from the others.
    kept = {entry: ClassEntry(twin.label, twin.name, entry.source_id) for entry, twin in twins.items()}
    return Joined(tuple(sorted((*old, *added.values()), key=lambda entry: entry.label)), kept | added)


def chosen_among(chosen: Sequence[Chosen], found: Sequence[ClassEntry], is_audit: bool) -> list[Chosen]:
    """An earlier `--classes`, with the ids that its members have in the new data. An empty class goes by its name."""
    members = [(number, member) for number, (name, own) in enumerate(chosen) for member in own or [(name, name)]]
    finder, result = _Finder([member for _, member in members], is_audit), [Chosen(name, []) for name, _ in chosen]
    for entry in found:
        if (at := finder.find(member := (entry.source_id, entry.name))) is not None:
            result[members[at][0]].members.append(member)
    return result
