"""Any writer's record file from its start, compressed or not, with no index."""

from collections.abc import Iterator

from dataprep.core.errors import DataError
from dataprep.core.storage.paths import AnyPath
from dataprep.formats.base import REFETCH, DamagedRecordError, locate
from dataprep.formats.compressed import inflated
from dataprep.formats.features import Feature
from dataprep.formats.framed import FramedFormat
from dataprep.formats.sniff import COMPRESSED_FORMAT, CompressedError, NotARecordFileError, sniff


class RecordFile:
    """Every method raises DataError, naming the record, where the file is damaged."""

    def __init__(self, path: AnyPath) -> None:
        self.path, self.compressed = path, False
        self.container: FramedFormat = COMPRESSED_FORMAT
        try:
            self.container = sniff(path)
        except CompressedError:
            self.compressed = True
        except NotARecordFileError as error:
            raise DataError(f"{path}: {error.message}.", remedy=error.remedy) from None

    def count(self) -> int:
        return sum(1 for _ in self.payloads()) if self.compressed else len(self.container.record_sizes(self.path))

    def payloads(self) -> Iterator[memoryview]:
        with self.path.open("rb") as file:
            yield from self.container.stream(inflated(file) if self.compressed else file, self.path)

    def features(self) -> Iterator[tuple[dict[str, Feature], dict[str, list[Feature]]]]:
        """Each record's features, and its feature lists if it is a SequenceExample."""
        codec = self.container.codec
        for number, payload in enumerate(self.payloads()):
            try:
                yield codec.decode(payload), codec.feature_lists(payload)
            except DamagedRecordError as error:
                raise DataError(f"{locate(self.path, number, None)}: {error}.", remedy=REFETCH) from None
