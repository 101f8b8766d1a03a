"""The schema of a user's records: as given, or inferred from some of them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import msgspec
import numpy as np

from dataprep.converters.sources.records.values import TEXT_TYPES, Plain
from dataprep.core.errors import UsageError, require_whole
from dataprep.core.model.schema import Field, Schema
from dataprep.formats.base import Format
from dataprep.formats.values import EXACT, SHAPE

GivenSchema = Schema | Iterable[Field] | Mapping[str, object]

_FILE_NAME = re.compile(r"\w[\w.-]*")
_FORMS = 'a type such as "str" or "int64", a pair such as ("float32", (None, 4)), or a Field'


def given_schema(given: GivenSchema) -> Schema:
    if isinstance(given, Mapping):
        fields = [_field(name, form) for name, form in given.items()]
    else:
        listed = list(given.fields if isinstance(given, Schema) else given)
        if not all(isinstance(each, Field) for each in listed):
            raise UsageError(f"schema must be a list of Fields, or a dict from each key to {_FORMS}.")
        fields = [_field(each.name, each) for each in listed]
    if not fields or len({field.name for field in fields}) < len(fields):
        raise UsageError("schema must have one or more keys, and each only once.")
    return Schema(tuple(fields))


def inferred_schema(samples: Sequence[dict[str, Plain | None]]) -> Schema:
    """What most samples agree on, so that an odd one is a bad item and does not make all others so."""
    keys = Counter(frozenset(sample) for sample in samples).most_common(1)[0][0]
    names = next(sample for sample in samples if sample.keys() == keys)
    return Schema(tuple(_inferred(name, [each for sample in samples if (each := sample.get(name))]) for name in names))


def untyped_keys(samples: Sequence[dict[str, Plain | None]]) -> list[str]:
    """Those that were only ever None or an empty list."""
    typed = {key for sample in samples for key, plain in sample.items() if plain and plain.dtype}
    return [key for key in inferred_schema(samples).names if key not in typed]


def require_storable(schema: Schema, container: Format) -> None:
    for field in schema.fields:
        if container.conventions.arrays:
            is_fixed = None not in field.shape and 0 not in field.shape and not field.optional
            if (
                not is_fixed
                or field.dtype in TEXT_TYPES
                or "complex" in field.dtype
                or not _FILE_NAME.fullmatch(field.name)
            ):
                raise UsageError(
                    f"{container.name} cannot hold {field.name}, which is {as_code(Schema((field,)))}.",
                    remedy="It takes numbers of one shape, under keys that can be file names. Choose another format.",
                )
        elif field.name in ("index", "valid") and f"record/{field.name}" in schema.names:
            raise UsageError(
                f"Readers give {field.name} as record/{field.name}, which is a key too.", remedy="Rename one."
            )
        elif taken := [field.name + end for end in (SHAPE, EXACT) if field.name + end in schema.names]:
            raise UsageError(f"The key {taken[0]} is needed to store {field.name}.", remedy="Rename one of them.")


def as_code(schema: Schema) -> str:
    """As it could be given."""
    return repr({field.name: (field.dtype, field.shape) if field.shape else field.dtype for field in schema.fields})


def _field(name: str, form: object) -> Field:
    try:
        if not isinstance(form, Field):
            dtype, shape = form if isinstance(form, tuple) else (form, ())
            form = Field(name, dtype, shape)
        sides = tuple(None if side is None else require_whole("A side", side, 0) for side in form.shape)
        dtype = getattr(form.dtype, "__name__", form.dtype) if form.dtype in (*TEXT_TYPES, bytes, str) else ""
        if not dtype and (numbers := np.dtype(form.dtype)).kind in "biufc" and form.dtype is not None:
            dtype = numbers.name
        if not (dtype and isinstance(name, str)) or (dtype in TEXT_TYPES and len(sides) > 1):
            raise TypeError
    except (TypeError, ValueError):
        raise UsageError(f"In the schema, {name!r} must be {_FORMS}, not {form!r}.") from None
    return msgspec.structs.replace(form, name=name, dtype=dtype, shape=sides)


def _inferred(name: str, seen: list[Plain]) -> Field:
    def family(plain: Plain) -> tuple[str | None, int]:
        return plain.dtype if plain.is_array or plain.dtype in TEXT_TYPES else "numbers", len(plain.shape)

    typed = [plain for plain in seen if plain.dtype]
    if not typed:
        return Field(name, "bytes", (None,))
    usual = Counter(map(family, typed)).most_common(1)[0][0]
    alike = [plain for plain in typed if family(plain) == usual]
    shape = [
        sides[0] if len(set(sides)) == 1 and sides[0] else None
        for sides in zip(*(each.shape for each in alike), strict=True)
    ]
    if shape and (len(typed) < len(seen) or not all(plain.is_array for plain in alike)):
        shape[0] = None  # A list may have any length.
    dtypes = {plain.dtype for plain in alike if plain.dtype}
    if dtypes == {"int64", "uint64"}:  # Python's whole numbers, some of them large.
        dtypes = {"uint64"}
    return Field(name, dtypes.pop() if len(dtypes) == 1 else np.result_type(*dtypes).name, tuple(shape))
