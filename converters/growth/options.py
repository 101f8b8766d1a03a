"""An append's options: the output's own, which need not be given again and cannot change."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import msgspec

from dataprep.converters.choices.options import Choices
from dataprep.converters.pipeline.options import Options
from dataprep.converters.pipeline.plan import Plan
from dataprep.converters.pipeline.source import Source
from dataprep.converters.sources.registry import make_source, source_type
from dataprep.core.errors import OutputError
from dataprep.core.model.manifest import APPENDED, Manifest

_OF_THE_OUTPUT = ("shards", "resharded", APPENDED)
_OF_THE_CLASSES = ("chosen_classes", "class_names", "classes")  # These may grow.


def require_appendable(out: object, old: Manifest, dataset: str) -> None:
    if old.is_adopted or old.dataset != dataset:
        holds = "another writer's records" if old.is_adopted else old.dataset
        raise OutputError(f"{out} holds {holds}, so {dataset} cannot be added to it.", remedy="Choose another folder.")


def recalled_common(given: Options, old: Manifest) -> Options:
    """An option that has its default value counts as not given."""
    stored = {"format": old.format} | {name: old.options[name] for name in ("seed", "check") if name in old.options}
    kept: dict[str, Any] = {
        name: value for name, value in stored.items() if getattr(given, name) == getattr(Options, name)
    }
    return dataclasses.replace(given, **kept)


def recalled_source(old: Manifest, given: Mapping[str, object]) -> tuple[Source, Choices]:
    layout = source_type(old.dataset)
    defaults = {option.name: option.default for option in layout.options()}
    choices, own = Choices.take_from(given, layout)
    own = {name: value for name, value in own.items() if name not in defaults or not _is(value, defaults[name])}
    source, _ = make_source(old.dataset, layout.recalled_options(old) | own)
    before = Choices.of(old)
    if choices.holds_out and choices.held_out(0) != (before.held_out(0) | {"seed": 0} if before.holds_out else None):
        was = before.held_out(0) if before.holds_out else "none"
        raise _refusal([f"the hold-out was {was}, and is now {choices.held_out(0)}"])
    if choices.classes is not None and old.classes and "chosen_classes" not in old.options:
        raise _refusal(["it was converted without --classes"])
    recalled = {
        name: value for name, value in old.options.items() if choices.classes is None or name != "chosen_classes"
    }
    drop_empty = before.drop_empty or choices.drop_empty
    return source, dataclasses.replace(before, classes=choices.classes, drop_empty=drop_empty, recalled=recalled)


def _is(value: object, default: object) -> bool:
    return (
        value is default
        or (type(value) is type(default) and value == default)
        or (isinstance(value, list | tuple) and not value)
    )


def grown_options(plan: Plan, old: Manifest) -> dict[str, object]:
    """Raises OutputError if the new records would be made otherwise than the old."""
    now = {
        "format": plan.format,
        "kind": plan.kind or old.kind,
        **msgspec.json.decode(msgspec.json.encode(plan.options)),
    }
    before = {"format": old.format, "kind": old.kind, **old.options}
    names = [name for name in before | now if name not in (*_OF_THE_OUTPUT, *_OF_THE_CLASSES)]
    if changed := [name for name in names if before.get(name) != now.get(name)]:
        raise _refusal([f"{name} was {before.get(name)}, and is now {now.get(name)}" for name in changed])
    options = old.options | {name: now[name] for name in _OF_THE_CLASSES if name in now}
    if "chosen_classes" in options:
        members: dict[str, list[list[str]]] = {entry.name: [] for entry in plan.classes}
        for name, own in (*old.options.get("chosen_classes", ()), *now.get("chosen_classes", ())):
            known = members.setdefault(name, [])
            # Another export's ids would be taken for this one's, so a class is listed once, by its first.
            known += [member for member in own if member[1] not in {each[1] for each in known}]
        options["chosen_classes"] = [[entry.name, members[entry.name]] for entry in plan.classes]
    return options


def _refusal(changes: list[str]) -> OutputError:
    return OutputError(
        "New records must be made as the output's were, and these would not be:",
        changes,
        "Leave the options out, and --append takes the output's. To change them, convert again with --overwrite.",
    )
