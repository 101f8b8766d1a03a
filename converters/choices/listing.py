"""A Source's listing with the user's choices made."""

from collections.abc import Sequence
from dataclasses import replace

from dataprep.converters.choices.class_lists import Chosen, resolve
from dataprep.converters.choices.holding_out import HoldOut
from dataprep.converters.choices.options import Choices
from dataprep.converters.choices.relabelling import choose_classes, drop_empty, labelled_splits
from dataprep.converters.pipeline.source import Listing, Request, Source
from dataprep.core.errors import UsageError
from dataprep.core.model.manifest import ClassEntry


def list_chosen(source: Source, request: Request, choices: Choices, seed: int) -> tuple[Listing, dict[str, object]]:
    """Also the options for the manifest, which has none that was not given."""
    stored: dict[str, object] = {}
    hold_out, recalled = None, (choices.recalled or {}).get("chosen_classes")
    if choices.holds_out:
        stored["held_out"] = held = choices.held_out(seed)
        hold_out = HoldOut(choices, held["seed"], source.val_name)
    is_part = choices.holds_out or choices.classes is not None or bool(recalled)

    def choose(classes: Sequence[ClassEntry]) -> list[Chosen]:
        if recalled:
            chosen = [Chosen(name, [(source_id, own) for source_id, own in members]) for name, members in recalled]
        else:
            chosen = resolve(choices.classes, classes, request.raw, getattr(source, "encoding", None))
        stored["chosen_classes"] = chosen
        return chosen

    chooses = bool(recalled) or choices.classes is not None
    request = replace(request, choose_classes=choose if chooses else None, drops_empty=choices.drop_empty)
    listing = source.list_items(request := replace(request, hold_out=hold_out, is_part=is_part))

    labelled = labelled_splits(listing) if choices.drop_empty and not source.applies_choices else []
    if chooses and not source.applies_choices:
        if not listing.classes or not labelled_splits(listing):
            raise UsageError(f"--classes has nothing to choose from, since no item of {request.raw} has a class.")
        listing = choose_classes(listing, choose(listing.classes))
    if choices.drop_empty:
        stored["drop_empty"] = True
        for split in labelled:
            drop_empty(split)
    return hold_out.apply(request, listing) if hold_out else listing, stored
