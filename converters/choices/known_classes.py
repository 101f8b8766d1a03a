"""The classes of new data among those of a finished output, whose labels must not change."""

from collections.abc import Sequence
from typing import NamedTuple

from dataprep.converters.choices.class_lists import Chosen
from dataprep.core.errors import DataError
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.text import folded

Member = tuple[str, str]  # A source id and a name.


class Joined(NamedTuple):
    """`classes` are the old and the new. `moved` has, for each class of the new data, what its items get."""

    classes: tuple[ClassEntry, ...]
    moved: dict[ClassEntry, ClassEntry]


class _Finder:
    """Exports number their classes anew, so a name counts for more than an id. An id counts where a name is lacking."""

    def __init__(self, known: Sequence[Member]) -> None:
        self._known = known
        self._exact = {member: number for number, member in enumerate(known)}
        self._by_id = {source_id: number for number, (source_id, _) in enumerate(known)}
        self._by_name: dict[str, list[int]] = {}
        for number, (_, name) in enumerate(known):
            self._by_name.setdefault(name, []).append(number)

    def find(self, member: Member) -> int | None:
        if member in self._exact:
            return self._exact[member]
        if (same_id := self._by_id.get(member[0])) is not None and (_is_bare(member) or _is_bare(self._known[same_id])):
            return same_id
        namesakes = self._by_name.get(member[1], [])
        return namesakes[0] if len(namesakes) == 1 else None


def _is_bare(member: Member) -> bool:
    return member[1] in (member[0], f"class_{member[0]}")


def join_classes(old: Sequence[ClassEntry], found: Sequence[ClassEntry], are_fixed: bool = False) -> Joined:
    """New classes keep their own labels if nothing clashes, and else follow the old. Labels that `are_fixed` must."""
    finder = _Finder([(entry.source_id, entry.name) for entry in old])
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
        raise DataError("The new data spells classes otherwise than the output:", alike, "Rename them in the new data.")
    clashes = [
        f"{each.name!r} is {each.label}, and was {twin.label}"
        for each, twin in twins.items()
        if each.label != twin.label
    ]
    clashes += [
        f"{each.label} is {each.name!r}, and was {labels[each.label].name!r}" for each in fresh if each.label in labels
    ]
    if clashes and are_fixed:
        raise DataError("The new data numbers its classes otherwise:", clashes, "Give its labels the output's numbers.")
    first = max(labels, default=0) + 1
    added = {
        entry: ClassEntry(first + number, entry.name, entry.source_id) if clashes else entry
        for number, entry in enumerate(fresh)
    }
    # An item keeps its own source id, which may be a part of what tells it from the others.
    kept = {entry: ClassEntry(twin.label, twin.name, entry.source_id) for entry, twin in twins.items()}
    return Joined(tuple(sorted((*old, *added.values()), key=lambda entry: entry.label)), kept | added)


def chosen_among(chosen: Sequence[Chosen], found: Sequence[ClassEntry]) -> list[Chosen]:
    """An earlier `--classes`, with the ids that its members have in the new data. An empty class goes by its name."""
    members = [(number, member) for number, (name, own) in enumerate(chosen) for member in own or [(name, name)]]
    finder, result = _Finder([member for _, member in members]), [Chosen(name, []) for name, _ in chosen]
    for entry in found:
        if (at := finder.find(member := (entry.source_id, entry.name))) is not None:
            result[members[at][0]].members.append(member)
    return result
