"""Items and their records."""

import math
from dataclasses import dataclass

import msgspec

from dataprep.converters.pipeline.source import Built
from dataprep.core.hashing import hexdigest
from dataprep.core.imaging.images import ImagePolicy, prepare_image
from dataprep.core.model.ledger import Note
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.model.schema import Field, Record, Schema
from dataprep.core.raw.blobs import Blob
from dataprep.core.text import abridged, storable
from dataprep.formats.spelling import COLUMN_PREFIX, Conventions
from dataprep.kinds import annotated, classification, keys

_UNLABELLED = ClassEntry(keys.UNLABELLED, "", "")
_BYTES_PER_RECORD, _BYTES_PER_CELL_BYTE = 450, 5


class TableItem(msgspec.Struct, gc=False):
    """An image, from so many `rows`. It has an `entry` if images have one class, and `entries` if they have several.

    `cells` are the values of its split's columns, packed. `position` is its place in the split before shuffling.
    """

    blob: Blob
    entry: ClassEntry | None
    entries: tuple[ClassEntry, ...]
    cells: bytes
    rows: int
    position: int

    @property
    def id(self) -> str:
        return storable(self.blob.name)

    @property
    def source(self) -> str:
        return self.id

    @property
    def size(self) -> int:
        return self.blob.size + _BYTES_PER_RECORD + _BYTES_PER_CELL_BYTE * len(self.cells)

    def contents(self) -> dict[str, int]:
        return {"rows": self.rows}

    def identity(self) -> bytes:
        return msgspec.msgpack.encode((self.id, self.entry, self.entries, self.cells, self.rows, self.position))


@dataclass(frozen=True)
class TableBuilder:
    """Records of classification if images have `one_class`, else annotated images, which may be `labelled`."""

    conventions: Conventions
    policy: ImagePolicy
    one_class: bool
    labelled: bool
    columns: tuple[Field, ...]

    def schema(self) -> Schema:
        kinds = (classification.schema(self.conventions) if self.one_class else annotated.schema(self.labelled)).fields
        # Resharding adds the position as the last key.
        fields = sorted((*kinds, *self.columns), key=lambda field: field.name == self.conventions.position_key)
        return Schema((Field("source_id", "bytes", meaning="the image's path in RAW"), *fields), ("source_id",))

    def source_hash(self, item: TableItem) -> str:
        return hexdigest(item.blob.read())

    def build(self, item: TableItem) -> Built:
        data, name = item.blob.read(), item.id.rpartition("/")[2]
        image = prepare_image(data, self.policy)
        if self.one_class:
            record = classification.record(self.conventions, name, image, item.entry or _UNLABELLED, item.position)
        else:
            record = annotated.record(name, image, item.entries)
        columns, repairs = self._columns(item)
        if item.rows > 1:
            repairs.append(Note("rows-merged", f"{item.rows:,} rows name this image"))
        return Built({"source_id": item.id.encode(), **record, **columns}, hexdigest(data), image.repairs + repairs)

    def _columns(self, item: TableItem) -> tuple[Record, list[Note]]:
        record, missing = Record(), []
        for field, value in zip(self.columns, msgspec.msgpack.decode(item.cells), strict=True):
            values = value if field.shape else [value]
            if None in values:
                missing.append(field.name.removeprefix(COLUMN_PREFIX))
                values = [math.nan if each is None else each for each in values]
            record[field.name] = values if field.shape else values[0]
        return record, [Note("missing-number", f"stored as NaN: {abridged(missing)}", len(missing))] if missing else []
