"""The schema and the classes of records that have no manifest."""

from collections.abc import Iterable

from dataprep.core.manifest import ClassEntry
from dataprep.core.schema import Field
from dataprep.formats.features import Feature
from dataprep.indexers.meaning import text_of, unprefixed

_CLASS_KEYS = (("class/label", "class/text", "class/synset"), ("object/class/label", "object/class/text", ""))


def infer_schema(records: Iterable[dict[str, Feature]], classes: dict[int, ClassEntry]) -> tuple[Field, ...]:
    """Also adds the classes that the records name to `classes`."""
    seen: dict[str, list[tuple[str | None, int]]] = {}
    total = 0
    for features in records:
        total += 1
        for key, (dtype, values) in features.items():
            seen.setdefault(key, []).append((dtype, len(values)))
        plain = {key: feature.values for key, feature in unprefixed(features).items()}
        for labels, texts, synsets in ([plain.get(key, []) for key in keys] for keys in _CLASS_KEYS):
            for label, text in zip(labels, texts or synsets, strict=False):
                if isinstance(label, int):
                    classes.setdefault(label, ClassEntry(label, text_of(text), text_of((synsets or [label])[0])))
    return tuple(
        Field(
            key,
            " or ".join(sorted({dtype for dtype, _ in uses if dtype})) or "untyped",
            () if {length for _, length in uses} == {1} and "object/" not in key else (None,),
            "" if len(uses) == total else f"in {len(uses):,} of {total:,} records",
        )
        for key, uses in sorted(seen.items())
    )
