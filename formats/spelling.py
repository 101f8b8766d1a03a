"""How containers spell the keys of image records. Everything above this layer uses the plain keys."""

from typing import NamedTuple

import msgspec

from dataprep.core.model.schema import Field, Record, Schema

TENSORFLOW_PREFIX = "image/"
COLUMN_PREFIX = "column/"  # No stock reader knows a table's columns, so each container has the same keys and types.


class Conventions(NamedTuple):
    """What a container's stock readers expect. A Source consults this, and never the container itself.

    `prefix` goes in front of each key, and `integer` is the type of whole numbers. `arrays` asks for decoded pixels
    in place of encoded files. `rgb_only` says that every image but a three-channel JPEG is misread. `first_label` is
    the label of a classifier's first class. `position_key`, if set, holds such a record's place before the shuffle.
    """

    prefix: str = ""
    integer: str = "int64"
    arrays: bool = False
    rgb_only: bool = False
    first_label: int = 0
    position_key: str = ""

    def key(self, plain: str) -> str:
        return plain if plain.startswith(COLUMN_PREFIX) else self.prefix + plain

    def field(self, plain: Field) -> Field:
        if plain.name.startswith(COLUMN_PREFIX):
            return plain
        dtype = self.integer if plain.dtype == "int64" else plain.dtype
        return msgspec.structs.replace(plain, name=self.key(plain.name), dtype=dtype)

    def schema(self, plain: Schema) -> Schema:
        return Schema(
            tuple(map(self.field, plain.fields)), tuple(map(self.key, plain.id_fields)), plain.record_per_file
        )


def plain_key(key: str) -> str:
    return key.removeprefix(TENSORFLOW_PREFIX)


def plain_record(record: Record) -> Record:
    return {key.removeprefix(TENSORFLOW_PREFIX): value for key, value in record.items()}


def any_spelling(*plain: str) -> tuple[str, ...]:
    return tuple(prefix + key for prefix in (TENSORFLOW_PREFIX, "") for key in plain)


# Other writers' shards have no schema. A record's id is made of those of these keys that it has.
CUSTOMARY_IDS = any_spelling("source_id", "class/label", "filename")
# These hold one value wherever they are in use.
CUSTOMARY_SCALARS = frozenset(
    any_spelling("encoded", "format", "filename", "source_id", "key/sha256", "height", "width", "channels")
    + any_spelling("colorspace", "class/label", "class/synset", "class/text", "data_id")
)
