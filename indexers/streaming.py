"""Any writer's record file from its start, compressed or not, with no index."""

from collections.abc import Iterator
from typing import Any

from dataprep.core.errors import DataError
from dataprep.core.model.schema import Record, Value
from dataprep.core.storage.paths import AnyPath
from dataprep.formats.base import REFETCH, DamagedRecordError, locate
from dataprep.formats.compressed import inflated
from dataprep.formats.features import Feature, ShapedFeature
from dataprep.formats.framed import FramedFormat
from dataprep.formats.records import Stored
from dataprep.formats.sniff import CompressedError, NotARecordFileError, sniff

Features = dict[str, Feature]

_TYPES = {bytes: "bytes", str: "str", int: "int64", float: "float64", bool: "bool", complex: "complex128"}


class RecordFile:
    """Every method raises DataError, naming the record, where the file is damaged."""

    def __init__(self, path: AnyPath) -> None:
        self.path, self.compressed = path, False
        try:
            self.container = sniff(path)
        except CompressedError as error:
            self.container, self.compressed = error.container, True
        except NotARecordFileError as error:
            raise DataError(f"{path}: {error.message}.", remedy=error.remedy) from None

    def count(self) -> int:
        container = self.container
        return sum(1 for _ in self.stored()) if self.compressed else container.count(container.index_of(self.path))

    def stored(self, passed_over: list[str] | None = None) -> Iterator[Stored]:
        with self.path.open("rb") as file:
            yield from self.container.stream(inflated(file) if self.compressed else file, self.path, passed_over)

    def features(self) -> Iterator[tuple[Features, dict[str, list[Feature]]]]:
        """Each record's features, and its feature lists if it is a SequenceExample."""
        for number, (_, _, payload) in enumerate(self.stored()):
            try:
                lists = self.container.codec.feature_lists(payload) if isinstance(self.container, FramedFormat) else {}
                yield self.features_of(payload), lists
            except DamagedRecordError as error:
                raise DataError(f"{locate(self.path, number, None)}: {error}.", remedy=REFETCH) from None

    def features_of(self, payload: Any) -> Features:
        """Raises DamagedRecordError."""
        if isinstance(self.container, FramedFormat):
            return self.container.codec.decode(payload)
        return as_features(self.container.decoder(None)(payload))


def as_features(record: Record) -> Features:
    return {key: _as_feature(value) for key, value in record.items()}


def _as_feature(value: Value) -> Feature:
    if hasattr(value, "dtype"):  # Only whole numbers are looked at, as labels.
        dtype, values = value.dtype.name, value.ravel().tolist() if value.ndim < 2 and value.dtype.kind == "i" else []
    else:
        values = value if isinstance(value, list) else [value]
        dtype = _TYPES.get(type(values[0])) if values else None
    feature = ShapedFeature(dtype, values)
    feature.axes = getattr(value, "ndim", int(values is value))
    return feature
