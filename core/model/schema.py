"""What a record holds."""

from typing import Any

import msgspec

Value = Any  # What the schema says: bytes, text, a number, a list or an array.
Record = dict[str, Value]


class Field(msgspec.Struct, frozen=True, omit_defaults=True):
    """One key of a record.

    `dtype` is `bytes`, `str` or a NumPy name. `shape` is `()` for one value, `(None,)` for a list of any
    length, or the shape of an array. `meaning` says what a reader cannot see, such as a label base.
    An array's sides are None where they vary. A record may lack a key that is `optional`.
    """

    name: str
    dtype: str
    shape: tuple[int | None, ...] = ()
    meaning: str = ""
    optional: bool = False

    def admits(self, shape: tuple[int, ...]) -> bool:
        """Whether a value of this shape fits."""
        pairs = zip(self.shape, shape, strict=False)
        return len(shape) == len(self.shape) and all(wanted in (None, side) for wanted, side in pairs)


class Schema(msgspec.Struct, frozen=True, omit_defaults=True):
    """The fields of every record of a split. The `id_fields`, joined by `/`, tell records apart.

    With `record_per_file`, a shard is one record, and its arrays have no leading axis.
    """

    fields: tuple[Field, ...]
    id_fields: tuple[str, ...] = ()
    record_per_file: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.fields)
