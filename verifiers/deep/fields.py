"""A record against its schema."""

from collections.abc import Iterator

import numpy as np

from dataprep.core.model.schema import Field, Record, Schema
from dataprep.formats.features import Steps


def schema_problems(record: Record, schema: Schema) -> Iterator[str]:
    for field in schema.fields:
        if field.optional and isinstance(value := record.get(field.name, []), list) and not value:
            continue
        if field.name not in record:
            yield f"it has no {field.name}"
        elif not _fits(record[field.name], field):
            yield f"its {field.name} is {describe(record[field.name])}, and the schema says {field.dtype} {field.shape}"
    if extra := sorted(key for key in record.keys() - set(schema.names) if not isinstance(record[key], Steps)):
        yield f"it has keys that the schema lacks: {', '.join(extra)}"


def describe(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype} {value.shape}"
    return f"bytes ({len(value)},)" if isinstance(value, list) else f"one {type(value).__name__}"


def _fits(value: object, field: Field) -> bool:
    is_text = field.dtype in ("bytes", "str")
    if not field.shape:
        return type(value) is ({"bytes": bytes, "str": str}.get(field.dtype) or type(np.zeros((), field.dtype).item()))
    if isinstance(value, np.ndarray):
        return value.dtype.name == field.dtype and field.admits(value.shape)
    return is_text and isinstance(value, list) and field.admits((len(value),))
