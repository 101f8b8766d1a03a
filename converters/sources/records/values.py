"""The values that `build` returns: what type each has, and whether it fits its field."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dataprep.core.errors import BadItemError
from dataprep.core.hashing import Hasher
from dataprep.core.model.arrays import Array, bytes_of
from dataprep.core.model.schema import Field, Record, Schema, Value

TEXT_TYPES = ("bytes", "str")

_BYTES = (bytes, bytearray, memoryview)
_NUMBERS = (int, float, complex, np.number, np.bool_)
_EXACT_IN_FLOAT64 = 2**53
_HINTS = {
    "NoneType": "; to leave a value out, give a schema in which its Field is optional",
    "dict": "; give each of its values a key of its own",
    "MaskedArray": "; store its values and its mask under two keys",
}


class Plain(NamedTuple):
    """A value as bytes, text, a list of either, or an array. `dtype` is None for an empty list.

    `is_array` says that it came as an array, whose type and first side were chosen, and not as a number or a list.
    """

    value: Value
    dtype: str | None
    shape: tuple[int, ...]
    is_array: bool = False


def plain_values(result: object) -> dict[str, Plain | None]:
    if not isinstance(result, Mapping) or not all(isinstance(key, str) for key in result) or not result:
        what = "an empty dict, or one with keys that are not text" if isinstance(result, Mapping) else _kind(result)
        raise BadItemError("not-a-record", f"build returned {what}, and a record is a dict of values")
    return {key: None if value is None else _plain(key, value) for key, value in result.items()}


def fitted(values: dict[str, Plain | None], schema: Schema, may_cast: bool) -> Record:
    """With `may_cast`, the schema is the user's word, so floats are rounded to it. No other value ever changes."""
    if extra := [key for key in values if key not in schema.names]:
        raise _misfit(f"it has {', '.join(extra)}, which the schema lacks")
    record = {}
    for field in schema.fields:
        if (plain := values.get(field.name)) is not None:
            record[field.name] = _fitted(plain, field, may_cast)
        elif not field.optional:
            raise _misfit(
                f"its {field.name} is None{_HINTS['NoneType']}" if field.name in values else f"it has no {field.name}"
            )
    return record


def record_hash(record: Record) -> str:
    """Of fitted values, whatever container they go into."""
    hasher = Hasher()
    for key, value in record.items():
        hasher.update(f"{key!r} {value.shape if isinstance(value, np.ndarray) else len(value)} ".encode())
        for part in value if isinstance(value, list) else [value]:
            data = bytes_of(part) if isinstance(part, np.ndarray) else part.encode() if isinstance(part, str) else part
            hasher.update(b"%d " % len(data))
            hasher.update(data)
    return hasher.hexdigest()


def _plain(key: str, value: Value) -> Plain:
    if isinstance(value, (str, *_BYTES)):
        text = _text(key, value)
        return Plain(text, type(text).__name__, ())
    is_list = isinstance(value, list | tuple)
    if is_list and not value:
        return Plain([], None, (0,))
    if is_list and (all(isinstance(each, str) for each in value) or all(isinstance(each, _BYTES) for each in value)):
        texts = [_text(key, each) for each in value]
        return Plain(texts, type(texts[0]).__name__, (len(texts),))
    if not (is_list or isinstance(value, _NUMBERS) or hasattr(value, "__array__")) or np.ma.isMaskedArray(value):
        hint = _HINTS.get(type(value).__name__, "; give bytes, text, a number, a list or an array")
        raise _unstorable(key, f"is {_kind(value)}{hint}")
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise _unstorable(key, f"cannot be made one array ({error})") from None
    if array.dtype.kind == "U" and not is_list and array.ndim == 1:
        return _plain(key, array.tolist())
    if array.dtype.kind not in "biufc" or array.dtype in (np.longdouble, np.clongdouble):
        raise _unstorable(
            key,
            f"holds {'text among other' if array.dtype.kind in 'US' else array.dtype} values; "
            "give numbers of up to 64 bits, or a flat list of text",
        )
    if is_list and array.dtype.kind == "f" and (np.abs(array) >= _EXACT_IN_FLOAT64).any():
        array = _exactly(key, value, array)
    return Plain(array, array.dtype.name, array.shape, not is_list and array.ndim > 0)


def _exactly(key: str, values: Value, floats: Array) -> Array:
    """NumPy makes floats of a list that has whole numbers beyond int64, or beside floats."""
    objects = np.array(values, object)
    if all(isinstance(each, int) and each >= 0 for each in objects.flat):
        return objects.astype(np.uint64)
    if ((objects != floats.astype(object)) & ~np.isnan(floats)).any():
        raise _unstorable(key, "has numbers that no one type holds exactly")
    return floats


def _text(key: str, value: Value) -> bytes | str:
    if not isinstance(value, str):
        return bytes(value)
    try:
        return str.encode(value).decode()
    except UnicodeEncodeError:
        raise _unstorable(key, "has half a character, which UTF-8 cannot hold; give it as bytes") from None


def _fitted(plain: Plain, field: Field, may_cast: bool) -> Value:
    value, dtype, shape, is_array = plain
    is_text = field.dtype in TEXT_TYPES
    if dtype is None and field.shape:  # An empty list has any type, and any further sides.
        shape, dtype = (0, *(side or 0 for side in field.shape[1:])), field.dtype
        value = [] if is_text else np.zeros(shape, dtype)
    if may_cast and (dtype, field.dtype) == ("str", "bytes"):
        value, dtype = [each.encode() for each in value] if shape else value.encode(), "bytes"
    must_match = is_text or dtype in TEXT_TYPES or (is_array and not may_cast)
    if not field.admits(shape) or (must_match and dtype != field.dtype):
        found = _form(dtype or "list", shape)
        raise _misfit(f"its {field.name} is {found}, and the schema says {_form(field.dtype, field.shape)}")
    if is_text:
        return value
    stored = np.dtype(field.dtype).newbyteorder("<")
    if dtype == field.dtype:
        return np.asarray(value, stored, order="C")
    with np.errstate(all="ignore"):
        cast = np.asarray(value if stored.kind == "c" else value.real, order="C").astype(stored)
        if may_cast and value.dtype.kind == stored.kind and stored.kind in "fc":
            changed = np.isfinite(cast) != np.isfinite(value)
        else:
            back = (cast if value.dtype.kind == "c" else cast.real).astype(value.dtype)
            changed = ((back != value) | (cast != value)) & ~((cast != cast) & (value != value))
    if changed.any():
        raise _misfit(f"its {field.name} has the value {value[changed][0]}, which {field.dtype} cannot hold")
    return cast


def _form(dtype: str, shape: tuple[int | None, ...]) -> str:
    return f"{dtype} {shape}" if shape else f"one {dtype}"


def _kind(value: object) -> str:
    return "None" if value is None else f"of the type {type(value).__name__}"


def _misfit(problem: str) -> BadItemError:
    return BadItemError("schema-mismatch", problem)


def _unstorable(key: str, problem: str) -> BadItemError:
    return BadItemError("unstorable-value", f"its {key} {problem}")
