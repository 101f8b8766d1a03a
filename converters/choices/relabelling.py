"""`--classes` and `--drop-empty` on a listing. What they leave out goes into the ledger as a choice."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count

from dataprep.converters.choices.class_lists import Chosen
from dataprep.converters.choices.items import ObjectBuilder, changed, classes_in, own_classes, renumbered
from dataprep.converters.pipeline.source import Item, Listing, SplitListing
from dataprep.core.errors import DataError
from dataprep.core.model.ledger import CLASS_NOT_CHOSEN, NO_CLASS, Note, skipped_entry
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.text import abridged


def choose_classes(listing: Listing, chosen: Sequence[Chosen], known: Sequence[ClassEntry] = ()) -> Listing:
    """A class among the `known`, which are a finished output's, keeps its label."""
    has_objects = isinstance(listing.splits[0].builder, ObjectBuilder)
    first = 1 if has_objects else min((entry.label for entry in listing.classes), default=0)
    old = {(entry.source_id, entry.name): entry for entry in listing.classes}
    classes, new = [], dict[ClassEntry, ClassEntry]()
    labels, fresh = (
        {entry.name: entry for entry in known},
        count(max((each.label + 1 for each in known), default=first)),
    )
    for name, members in chosen:
        label = labels[name].label if name in labels else next(fresh)
        classes.append(ClassEntry(label, name, "+".join(source_id for source_id, _ in members) or name))
        # An item keeps its own source id, which may be a part of what tells it from the others.
        new |= {old[member]: ClassEntry(label, name, member[0]) for member in members if member in old}
    if known:
        classes = [*known, *(entry for entry in classes if entry.name not in labels)]
    return relabel(listing, tuple(classes), new, may_empty=bool(known))


def relabel(
    listing: Listing, classes: tuple[ClassEntry, ...], new: Mapping[ClassEntry, ClassEntry], may_empty: bool = False
) -> Listing:
    """A class that `new` lacks is left out."""
    for split in listing.splits:
        if isinstance(split.builder, ObjectBuilder):
            _choose_objects(split, split.builder, new)
        else:
            _keep(
                split,
                [kept for item in split.items if (kept := _relabelled(split, item, new))],
                "" if may_empty else "--classes",
            )
    return Listing(classes, listing.splits)


def labelled_splits(listing: Listing) -> list[SplitListing]:
    return [split for split in listing.splits if any(classes_in(split.builder, item) for item in split.items)]


def drop_empty(split: SplitListing, may_empty: bool = False) -> None:
    kept = []
    for item in split.items:
        if classes_in(split.builder, item):
            kept.append(item)
        else:
            _leave_out(split, item, Note(NO_CLASS, "it has no object or class, and --drop-empty was given"))
    _keep(split, kept, "" if may_empty else "--drop-empty")


def _choose_objects(split: SplitListing, builder: ObjectBuilder, new: Mapping[ClassEntry, ClassEntry]) -> None:
    for item in split.items:
        if others := Counter(entry.name for entry in builder.classes_of(item) if entry not in new):
            note = Note(
                CLASS_NOT_CHOSEN, abridged(f"{number} of {name}" for name, number in others.items()), others.total()
            )
            split.left_out.append(
                skipped_entry(f"objects of {item.id}", item.source, {"annotations": note.count}, note)
            )
    split.builder = builder.with_classes(split.items, new)  # type: ignore[assignment]


def _relabelled(split: SplitListing, item: Item, new: Mapping[ClassEntry, ClassEntry]) -> Item | None:
    if not (own := own_classes(item)):
        return item
    if own[0] is getattr(item, "entry", None):
        if own[0] in new:
            return changed(item, entry=new[own[0]])
        _leave_out(split, item, Note(CLASS_NOT_CHOSEN, f"its class is {own[0].name}"))
        return None
    if others := [entry.name for entry in own if entry not in new]:
        note = Note(CLASS_NOT_CHOSEN, abridged(others), len(others))
        split.left_out.append(skipped_entry(f"labels of {item.id}", item.source, {}, note))
    kept = {new[entry].label: new[entry] for entry in own if entry in new}
    return changed(item, entries=tuple(kept[label] for label in sorted(kept)))


def _leave_out(split: SplitListing, item: Item, note: Note) -> None:
    split.left_out.append(skipped_entry(item.id, item.source, item.contents(), note))


def _keep(split: SplitListing, items: list[Item], flag: str) -> None:
    """With no `flag` to blame, nothing need be left, as in a few appended items."""
    if flag and split.items and not items:
        raise DataError(f"{flag} leaves nothing of {split.name}.", remedy="Choose the other splits with --split.")
    split.items = renumbered(items)
