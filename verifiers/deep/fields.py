"""A record against its schema."""

from collections.abc import Iterator

import numpy as np

from dataprep.core.model.schema import Field, Record, Schema


def schema_problems(record: Record, schema: Schema) -> Iterator[str]:
    for field in schema.fields:
        if field.optional and isinstance(value := record.get(field.name, []), list) and not value:
            continue
        if field.name not in record:
            yield f"it has no {field.name}"
        elif not _fits(record[field.name], field):
            yield f"its {field.name} is {describe(record[field.name])}, and the schema says {field.dtype} {field.shape}"
    if extra := sorted(record.keys() - set(schema.names)):
        yield f"it has keys that the schema lacks: {', '.join(extra)}"


def describe(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype} {value.shape}"
    return f"bytes ({len(value)},)" if isinstance(value, list) else f"one {type(value).__name__}"


def _fits(value: object, field: Field) -> bool:
    if not field.shape:
        return type(value) is (int if "int" in field.dtype else float if "float" in field.dtype else bytes)
    if not isinstance(value, list if field.dtype == "bytes" else np.ndarray):
        return False
    dtype, shape = (value.dtype.name, value.shape) if isinstance(value, np.ndarray) else ("bytes", (len(value),))
    return (dtype, len(shape)) == (field.dtype, len(field.shape)) and all(
        wanted in (None, side) for wanted, side in zip(field.shape, shape, strict=True)
    )
