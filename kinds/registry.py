"""The layouts and kinds by name. Each is imported when it is asked for, so that none pays for another's libraries."""

import pkgutil
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from dataprep.core.errors import UsageError, require_choice
from dataprep.core.model.manifest import Manifest
from dataprep.formats.spelling import plain_key
from dataprep.formats.webdataset.fields import KEY
from dataprep.indexers.split import Split
from dataprep.kinds.kind import Kind

ENTRY_POINTS = "dataprep.layouts"
OWN_RECORDS, OTHER = "records", "other"  # A manifest's words for what write_dataset wrote, and for what is not known.
UNKNOWN = Kind("unknown")

_KINDS = ("classification", "detection", "segmentation", "volumes", "records", "annotated")


@dataclass(frozen=True)
class Layout:
    """One way in which raw data may lie. A package offers it as an entry point in the group `dataprep.layouts`.

    `source` names its Source and `audit` the function for `verify --against`, both as `module:name`. `kind` names a
    Kind in that way too, or is the name of a built-in one. `title` heads the preview page.
    """

    kind: str
    source: str
    audit: str | None = None
    title: str = ""


def _built_in(name: str, kind: str, title: str) -> tuple[str, Layout]:
    modules = f"dataprep.converters.sources.{name}.source", f"dataprep.verifiers.source.{name}"
    return name, Layout(kind, f"{modules[0]}:SOURCE", f"{modules[1]}:check", title)


BUILT_IN = dict(
    [
        _built_in("coco", "detection", "COCO"),
        _built_in("imagenet", "classification", "ImageNet"),
        _built_in("inria", "dataprep.kinds.segmentation:BUILDINGS", "Inria"),
        _built_in("segmentation", "segmentation", "Segmentation"),
        _built_in("table", "classification", "Table"),
        _built_in("volumes", "volumes", "Volumes"),
        _built_in("yolo", "detection", "YOLO"),
        _built_in("voc", "detection", "Pascal VOC"),
    ]
)


def layout_names() -> list[str]:
    return [*BUILT_IN, *_offered()]


def find_layout(name: str) -> Layout | None:
    if name in BUILT_IN or name in (OWN_RECORDS, OTHER) or name not in _offered():
        return BUILT_IN.get(name)
    if len(targets := _offered()[name]) > 1:
        raise UsageError(f"Several packages offer the layout {name}: {', '.join(targets)}.", remedy="Uninstall one.")
    if not isinstance(layout := load(targets[0]), Layout):
        raise UsageError(f"The entry point {name} leads to {targets[0]}, which is not a dataprep.kinds.Layout.")
    return layout


def get_layout(name: str) -> Layout:
    if (layout := find_layout(name)) is None:
        require_choice("dataset", name, layout_names())
    assert layout is not None
    return layout


def load(target: str) -> Any:
    """What `module:name` names."""
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"{target} cannot be loaded: {error}.", remedy="Install its package again.") from error


def get_kind(name: str) -> Kind:
    kind: Kind = load(f"dataprep.kinds.{name}:KIND" if name in _KINDS else name)
    return kind


def kind_named_by(dataset: str, stored_kind: str | None = None) -> Kind:
    """A manifest never decides what is imported, so a kind from outside counts only where its package offers it."""
    if dataset == OWN_RECORDS or stored_kind in _KINDS:
        return get_kind(stored_kind or dataset)
    return get_kind(layout.kind) if (layout := find_layout(dataset)) else UNKNOWN


def kind_to_store(dataset: str) -> str | None:
    """A manifest names the kind of a layout from outside, so that it opens where that package is absent."""
    layout = None if dataset in BUILT_IN else find_layout(dataset)
    return layout.kind if layout and layout.kind in _KINDS else None


def recognised(keys: Iterable[str]) -> tuple[str, dict[str, object]]:
    """The dataset that another writer's records are like, and its options."""
    plain = set(map(plain_key, keys))
    for name in _KINDS:
        if (recognise := get_kind(name).recognise) and (options := recognise(plain)) is not None:
            return next(dataset for dataset, layout in BUILT_IN.items() if layout.kind == name), options
    return OWN_RECORDS if KEY in plain else OTHER, {}


def dataset_of(split: Split) -> str:
    return split.manifest.dataset if split.manifest and not split._view else recognised(split[0] if split else ())[0]


def kind_of(where: Split | Manifest) -> Kind:
    manifest = where.manifest if isinstance(where, Split) else where
    if manifest and not (isinstance(where, Split) and where._view):
        return kind_named_by(manifest.dataset, manifest.kind)
    assert isinstance(where, Split)
    return kind_named_by(dataset_of(where))


@cache
def _offered() -> dict[str, list[str]]:
    from importlib.metadata import entry_points  # Built-in layouts start faster without it.

    offered: dict[str, list[str]] = {}
    for name, target in sorted({(entry.name, entry.value) for entry in entry_points(group=ENTRY_POINTS)}):
        if name not in (*BUILT_IN, OWN_RECORDS, OTHER):
            offered.setdefault(name, []).append(target)
    return offered
