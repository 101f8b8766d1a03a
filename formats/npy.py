"""npy: a file per field, with records stacked on axis 0, or one record to a file.

Either way, each step along axis 0 has its own checksum.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from dataprep.core.hashing import Hasher, crc32c, digest
from dataprep.core.model.manifest import ClassEntry, ShardEntry, SplitEntry
from dataprep.core.model.schema import Record, Schema
from dataprep.core.storage.files import FileSum, SyncedFile
from dataprep.core.storage.paths import AnyPath
from dataprep.core.storage.pinned import PinnedFile
from dataprep.formats.base import (
    Fault,
    Fetch,
    Scan,
    ShardReader,
    ShardWriter,
    Units,
)
from dataprep.formats.checksums import checksums_path, encode_checksums
from dataprep.formats.dali_index import INDEX_FOLDER
from dataprep.formats.npy_header import BAD_HEADER, HEADER_BYTES, decode_header
from dataprep.formats.spelling import Conventions
from dataprep.formats.stock import StockReader, longer_shards_first, runs_of_records


class Npy:
    name = "npy"
    record_overhead = 0
    conventions = Conventions(arrays=True)
    file_name = re.compile(r"\.npy$")
    stock_readers: tuple[StockReader, ...] = (
        StockReader("DALI's readers.numpy", lambda counts, ranks: runs_of_records([len(counts)], ranks), "files", True),
    )

    def shard_bounds(self, records: int, shards: int) -> list[int]:
        return longer_shards_first(records, shards)

    def shard_files(self, split: str, number: int, total: int, schema: Schema) -> tuple[str, ...]:
        return tuple(f"{split}/{name}-{number:05d}.npy" for name in schema.names)

    @contextmanager
    def writer(self, paths: Sequence[AnyPath], schema: Schema, expected: int) -> Iterator[ShardWriter]:
        from dataprep.formats.npy_arrays import ArrayWriter  # Verifying starts faster without NumPy.

        with ExitStack() as stack:
            yield ArrayWriter([stack.enter_context(SyncedFile(path)) for path in paths], schema, expected)

    def sidecar_names(self, file: str) -> tuple[str, ...]:
        return (checksums_path(file),)

    def sidecars(self, file: str, units: Units) -> dict[str, bytes]:
        return {checksums_path(file): encode_checksums(units.crcs)}

    def split_sidecars(self, split: str, shards: Sequence[ShardEntry], schema: Schema) -> dict[str, bytes]:
        """For DALI's `file_list`, with OUT as its `file_root`. Line k of each list is shard k."""
        return {
            f"{INDEX_FOLDER}/{split}/{name}.txt": "".join(f"{shard.files[column]}\n" for shard in shards).encode()
            for column, name in enumerate(schema.names)
        }

    def dataset_sidecars(self, splits: Mapping[str, SplitEntry], classes: Sequence[ClassEntry]) -> dict[str, bytes]:
        return {}

    def hasher(self, schema: Schema) -> Callable[[Record], str]:
        from dataprep.formats.npy_arrays import row_checksum

        return partial(row_checksum, schema)

    def usage_hint(self, split: str, shards: int) -> str:
        return f"DALI: give this folder as file_root, and a list from {INDEX_FOLDER}/{split}/ as file_list"

    def reader(
        self, files: Sequence[PinnedFile], schema: Schema | None, sidecars: Sequence[bytes], fetch: Fetch
    ) -> ShardReader:
        from dataprep.formats.npy_arrays import ArrayReader

        assert schema is not None  # Only our own npy files are ever opened.
        return ArrayReader(files, schema, sidecars, fetch)

    def scan(self, path: AnyPath, schema: Schema, sizes: Sequence[int] | None = None) -> Scan:
        scan = Scan(start=HEADER_BYTES, one_record=schema.record_per_file)
        with path.open("rb") as file:
            size, head = path.stat().st_size, file.read(HEADER_BYTES)
            if (header := decode_header(head)) is None:
                scan.faults.append(Fault(BAD_HEADER, offset=0))
                return scan
            hasher = Hasher(head)
            rows = min(header.shape[0], (size - HEADER_BYTES) // header.row_bytes)
            row = bytearray(header.row_bytes if rows else 0)
            for _ in range(rows):
                file.readinto(row)
                hasher.update(row)
                scan.units.add(len(row), crc32c(row), digest(row))
        if (needed := HEADER_BYTES + header.shape[0] * header.row_bytes) != size:
            scan.faults.append(scan.fault(rows, f"the file has {size:,} bytes, and its header promises {needed:,}"))
        elif schema.record_per_file:
            scan.sum = FileSum.of_pieces(head, header.row_bytes, scan.units.digests)
        else:
            scan.sum = FileSum(size, hasher.hexdigest())
        return scan


FORMAT = Npy()
