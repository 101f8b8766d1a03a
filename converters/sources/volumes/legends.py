"""The one set of classes that all cases share, after `--classes`."""

from collections.abc import Sequence

from dataprep.converters.choices.class_lists import Chosen, resolve
from dataprep.converters.choices.options import ClassList
from dataprep.converters.sources.volumes.case_files import CaseFiles, Legend
from dataprep.core.errors import UsageError
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.raw.accounting import warn
from dataprep.core.storage.paths import AnyPath

_UNNAMED = tuple(ClassEntry(value, str(value), str(value)) for value in range(4096))


def shared_legend(cases: Sequence[CaseFiles]) -> Legend:
    """Cases that nothing describes, such as those that a list forgot, share the others' classes."""
    # Most cases share one object, whose hash would be computed for each.
    examples = {case.legend: case for case in {id(case.legend): case for case in cases}.values() if case.legend.classes}
    if len(examples) > 1:
        first, second, *_ = (case.files[0] for case in examples.values())
        warn(
            f"The labels of {first} and {second} number their classes differently, so the classes get no names. "
            "Convert each dataset on its own."
        )
    return next(iter(examples)) if len(examples) == 1 else Legend()


def with_chosen_classes(legend: Legend, wish: ClassList, raw: AnyPath, encoding: str | None) -> Legend:
    """The chosen classes count from 1, and all others become background. Classes with no names go by their numbers."""
    known = legend.classes or _UNNAMED
    chosen = resolve(wish, known, raw, encoding)
    background = next((entry.name for entry in legend.classes if entry.label == 0), "background")
    if any(source == "0" for source, _ in chosen[0].members):
        background = chosen.pop(0).name
    if not chosen or any(source == "0" for each in chosen for source, _ in each.members):
        raise UsageError("--classes must name some class, and the background only first.", remedy="It stays 0.")
    taken = {source for each in chosen for source, _ in each.members}
    # nnU-Net's voxels that nobody labelled must not become background.
    chosen += [
        Chosen(e.name, [(e.source_id, e.name)]) for e in known if e.name == "ignore" and e.source_id not in taken
    ]
    labels = {source: label for label, each in enumerate(chosen, 1) for source, _ in each.members}
    classes = [
        ClassEntry(label, name, "+".join(source for source, _ in members) or name)
        for label, (name, members) in enumerate(chosen, 1)
    ]
    new_labels = {0: 0} | {entry.label: labels.get(entry.source_id, 0) for entry in known}
    return Legend((ClassEntry(0, background, "0"), *classes), new_labels=tuple(new_labels.items()))


def as_option(classes: Sequence[ClassEntry]) -> list[str]:
    """The `--classes` that gives these again."""
    return [f"{entry.name}={entry.source_id}" for entry in classes]
