"""A Source's listing with the user's choices made."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from dataprep.converters.choices.class_lists import Chosen, resolve
from dataprep.converters.choices.holding_out import HoldOut
from dataprep.converters.choices.known_classes import Joined, Member, chosen_among, join_classes
from dataprep.converters.choices.options import Choices
from dataprep.converters.choices.relabelling import choose_classes, drop_empty, labelled_splits, relabel
from dataprep.converters.pipeline.source import Listing, Request, Source
from dataprep.core.errors import UsageError
from dataprep.core.model.manifest import ClassEntry


class Listed(NamedTuple):
    """`options` are for the manifest, which has none that was not given.

    Beside a finished output, `members` has RAW's classes by the label that they get, unless both have the same.
    """

    listing: Listing
    options: dict[str, object]
    members: dict[int, list[Member]] | None


def list_chosen(source: Source, request: Request, choices: Choices, seed: int) -> Listed:
    stored: dict[str, object] = {}
    hold_out, recalled = None, (choices.recalled or {}).get("chosen_classes")
    if choices.holds_out:
        stored["held_out"] = held = choices.held_out(seed)
        hold_out = HoldOut(choices, held["seed"], source.val_name)
    is_part = choices.holds_out or choices.classes is not None or bool(recalled)
    known = request.earlier.manifest.classes if request.earlier else ()
    is_audit = bool(request.earlier and request.earlier.is_audit)
    chosen, joined = list[Chosen](), list[Joined]()

    def choose(classes: Sequence[ClassEntry]) -> list[Chosen]:
        if recalled:
            chosen[:] = [Chosen(name, [(source_id, own) for source_id, own in members]) for name, members in recalled]
            chosen[:] = chosen_among(chosen, classes, is_audit) if request.earlier else chosen
        else:
            chosen[:] = resolve(choices.classes, classes, request.raw, getattr(source, "encoding", None))
        stored["chosen_classes"] = chosen
        return chosen

    def join(classes: Sequence[ClassEntry]) -> dict[ClassEntry, ClassEntry]:
        joined[:] = [join_classes(known, classes, source.fixed_labels, is_audit)]
        return joined[0].moved

    chooses = bool(recalled) or choices.classes is not None
    request = replace(request, choose_classes=choose if chooses else None, drops_empty=choices.drop_empty)
    request = replace(request, hold_out=hold_out, is_part=is_part, join_classes=join if known else None)
    listing = source.list_items(request)
    labelled = labelled_splits(listing) if choices.drop_empty and not source.applies_choices else []
    if chooses and not source.applies_choices:
        if not known and not (listing.classes and labelled_splits(listing)):
            raise UsageError(f"--classes has nothing to choose from, since no item of {request.raw} has a class.")
        listing = choose_classes(listing, choose(listing.classes), known)
    elif known and not joined:
        moved = join(listing.classes)
        is_same = source.fixed_labels or all(old == new for old, new in moved.items())
        listing = listing if is_same else relabel(listing, listing.classes, moved)
    listing = Listing(joined[0].classes, listing.splits) if joined else listing
    if choices.drop_empty:
        stored["drop_empty"] = True
        for split in labelled:
            drop_empty(split, may_empty=bool(request.earlier))
    listing = hold_out.apply(request, listing) if hold_out else listing
    return Listed(listing, stored, None if source.fixed_labels else _members(listing.classes, chosen, joined))


def _members(
    classes: Sequence[ClassEntry], chosen: Sequence[Chosen], joined: Sequence[Joined]
) -> dict[int, list[Member]] | None:
    if chosen:
        labels = {entry.name: entry.label for entry in classes}
        return {labels[name]: members for name, members in chosen if name in labels}
    if not joined or tuple(joined[0].moved) == tuple(classes):
        return None
    return {new.label: [(old.source_id, old.name)] for old, new in joined[0].moved.items()}
