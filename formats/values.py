"""Decoded features as the values that users get: scalars, lists of bytes and NumPy arrays."""

import numpy as np

from dataprep.core.model.schema import Record, Schema
from dataprep.formats.features import Feature

# Other writers' shards have no schema. These keys hold one value wherever they are in use.
CUSTOMARY_SCALARS = frozenset(
    prefix + key
    for prefix in ("image/", "")
    for key in (
        *("encoded", "format", "filename", "source_id", "key/sha256", "height", "width", "channels"),
        *("colorspace", "class/label", "class/synset", "class/text", "data_id"),
    )
)


class RecordShaper:
    def __init__(self, schema: Schema | None) -> None:
        self._scalars = (
            frozenset(field.name for field in schema.fields if not field.shape) if schema else CUSTOMARY_SCALARS
        )

    def shape(self, features: dict[str, Feature]) -> Record:
        record: Record = {}
        for key, (dtype, values) in features.items():
            if key in self._scalars and len(values) == 1:
                record[key] = values[0]
            elif dtype in ("bytes", None):
                record[key] = values
            else:
                record[key] = np.array(values, dtype)
        return record
