"""One schema in two dialects: OneFlow's keys drop `image/`, and its integers have 32 bits."""

import msgspec

from dataprep.core.schema import Record, Schema
from dataprep.formats.base import Conventions

_PREFIX = "image/"


def schema_for(conventions: Conventions, schema: Schema) -> Schema:
    if conventions.dialect != "oneflow":
        return schema
    fields = tuple(
        msgspec.structs.replace(
            field, name=field.name.removeprefix(_PREFIX), dtype=field.dtype.replace("int64", "int32")
        )
        for field in schema.fields
    )
    return Schema(fields, tuple(name.removeprefix(_PREFIX) for name in schema.id_fields))


def record_for(conventions: Conventions, record: Record) -> Record:
    if conventions.dialect != "oneflow":
        return record
    return {key.removeprefix(_PREFIX): value for key, value in record.items()}
