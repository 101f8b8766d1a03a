"""What a record holds."""

from typing import Any

import msgspec

Record = dict[str, Any]


class Field(msgspec.Struct, frozen=True, omit_defaults=True):
    """One key of a record.

    `dtype` is `bytes` or a NumPy name. `shape` is `()` for one value, `(None,)` for a list of any
    length, or the shape of an array. `meaning` says what a reader cannot see, such as a label base.
    Only another writer's records can lack a key, which is then `optional`.
    """

    name: str
    dtype: str
    shape: tuple[int | None, ...] = ()
    meaning: str = ""
    optional: bool = False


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
