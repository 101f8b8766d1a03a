"""One schema in two dialects: OneFlow's keys drop `image/`, and its integers have 32 bits."""

import msgspec

from dataprep.core.model.schema import Record, Schema
from dataprep.formats.base import Conventions

PREFIX = "image/"


def oneflow_key(key: str) -> str:
    return key.removeprefix(PREFIX)


def oneflow_dtype(dtype: str) -> str:
    return "int32" if dtype == "int64" else dtype


def schema_for(conventions: Conventions, schema: Schema) -> Schema:
    if conventions.dialect != "oneflow":
        return schema
    fields = tuple(
        msgspec.structs.replace(field, name=oneflow_key(field.name), dtype=oneflow_dtype(field.dtype))
        for field in schema.fields
    )
    return Schema(fields, tuple(map(oneflow_key, schema.id_fields)))


def record_for(conventions: Conventions, record: Record) -> Record:
    if conventions.dialect != "oneflow":
        return record
    return {oneflow_key(key): value for key, value in record.items()}
