"""An inspection, or one record, as lines of text."""

import base64
import json
import math
from collections.abc import Iterator
from typing import Any

from dataprep.core.model.schema import Record
from dataprep.core.text import abridged, counted, format_size
from dataprep.reports.inspection import SAMPLED_RECORDS, Inspection, SplitFacts

_LONGEST_TEXT = 200
_MOST_SHOWN = 12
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
            shape = "[" + ", ".join(str(side or "*") for side in field.shape) + "]" if field.shape else ""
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
        yield f"  {key:<{width}}  {_shown(value)}"


def _shown(value: Any) -> str:
    if isinstance(value, bytes):
        text = _as_text(value)
        return (
            f"<{len(value):,} bytes>"
            if text is None
            else repr(text[:_LONGEST_TEXT]) + "..." * (len(text) > _LONGEST_TEXT)
        )
    if getattr(value, "ndim", 0) > 1:
        return f"<{value.dtype} array of {' x '.join(map(str, value.shape))}>"
    if isinstance(value, list) or hasattr(value, "tolist"):
        return f"[{abridged(map(_shown, value if isinstance(value, list) else value.tolist()), _MOST_SHOWN)}]"
    return f"{value:.6g}" if isinstance(value, float) else repr(value)


def as_json(value: Any) -> Any:
    """Bytes are text where they are UTF-8, else `{"base64": ...}`. A large array gives only its type and shape."""
    if isinstance(value, dict):
        return {key: as_json(each) for key, each in value.items()}
    if isinstance(value, bytes):
        text = _as_text(value)
        return {"base64": base64.b64encode(value).decode()} if text is None else text
    if getattr(value, "size", 0) > _MOST_IN_JSON:
        return {"dtype": str(value.dtype), "shape": value.shape}
    if isinstance(value, list) or hasattr(value, "tolist"):
        return [as_json(each) for each in (value if isinstance(value, list) else value.tolist())]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _as_text(value: bytes) -> str | None:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return None
