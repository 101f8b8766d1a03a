"""An inspection, or one record, as lines of text."""

import base64
import json
import math
from collections.abc import Iterator
from typing import Any

from dataprep.core.model.schema import Record
from dataprep.core.text import abridged, as_text, counted, format_size, shown
from dataprep.reports.inspection import SAMPLED_RECORDS, Inspection, SplitFacts

_MOST_IN_JSON = 1 << 16


def inspection_lines(inspection: Inspection) -> Iterator[str]:
    yield f"{inspection.dataset} as {inspection.format}" + ("" if inspection.fingerprints else ", with no manifest")
    for name, split in inspection.splits.items():
        yield from _split_lines(name, split)
    schemas: dict[tuple[Any, ...], list[str]] = {}
    for name, split in inspection.splits.items():
        schemas.setdefault(split.schema, []).append(name)
    for schema, names in schemas.items():
        yield f"schema of {', '.join(names)}"
        width = max((len(field.name) for field in schema), default=0)
        for field in schema:
            shape = (
                "[" + ", ".join("*" if side is None else str(side) for side in field.shape) + "]" if field.shape else ""
            )
            yield f"  {field.name:<{width}}  {field.dtype + shape:<12}  {field.meaning}".rstrip()
    if classes := inspection.classes:
        yield f"{counted(len(classes), 'classes')}: {abridged((f'{each.label} {each.name!r}' for each in classes), 8)}"
    for title, values in (("options", inspection.options), ("software", inspection.software)):
        if values:
            yield f"{title}: " + ", ".join(f"{name} {_plain(value)}" for name, value in values.items())
    if fingerprints := inspection.fingerprints:
        yield f"fingerprints: bytes {fingerprints.bytes}, content {fingerprints.content}"
    elif any(split.records > SAMPLED_RECORDS for split in inspection.splits.values()):
        yield f"Schemas and classes are those of each split's first {SAMPLED_RECORDS:,} records."


def _split_lines(name: str, split: SplitFacts) -> Iterator[str]:
    least, most = min(split.shards.values()), max(split.shards.values())
    shards = f"{counted(len(split.shards), 'shards')} of {least:,}" + (f" to {most:,}" if most > least else "")
    yield f"{name}: {counted(split.records, 'records')} in {shards}, {format_size(split.bytes)}"
    if tally := split.tally:
        yield "  found " + ", ".join(counted(count, unit) for unit, count in split.found.items())
        for title, reasons in (("repairs", tally.repairs), ("skips", tally.skips)):
            if reasons:
                yield f"  {title}: " + ", ".join(f"{count:,} {reason}" for reason, count in sorted(reasons.items()))


def _plain(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def record_lines(record: Record) -> Iterator[str]:
    width = max(map(len, record), default=0)
    for key, value in record.items():
        yield f"  {key:<{width}}  {shown(value)}"


def as_json(value: Any) -> Any:
    """Bytes are text where they are UTF-8, else `{"base64": ...}`. A large array gives only its type and shape."""
    if isinstance(value, dict):
        return {key: as_json(each) for key, each in value.items()}
    if isinstance(value, bytes):
        text = as_text(value)
        return {"base64": base64.b64encode(value).decode()} if text is None else text
    if getattr(value, "size", 0) > _MOST_IN_JSON:
        return {"dtype": str(value.dtype), "shape": value.shape}
    if isinstance(value, list) or hasattr(value, "tolist"):
        return [as_json(each) for each in (value if isinstance(value, list) else value.tolist())]
    is_plain = not isinstance(value, complex | float) or (isinstance(value, float) and math.isfinite(value))
    return value if is_plain else str(value)
