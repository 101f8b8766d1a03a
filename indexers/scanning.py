"""Scanning one file: ours against its manifest, or anyone's on its own."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from dataprep.core.execution.engines import Engine, Result, run_stage, worker_count
from dataprep.core.execution.local import LocalEngine
from dataprep.core.model.manifest import Manifest, places_of
from dataprep.core.model.schema import Schema
from dataprep.core.progress import Progress
from dataprep.core.storage.failures import raise_if_machine_failed
from dataprep.core.storage.files import FileSum
from dataprep.core.storage.paths import AnyPath, read_range
from dataprep.formats.base import BAD_PAYLOAD, REFETCH, Fault, Scan, locate
from dataprep.formats.checksums import CHECKSUMS_FOLDER, decode_checksums
from dataprep.formats.records import RecordFormat
from dataprep.formats.registry import FRAMED_FORMATS, RECORD_FORMATS, get_format
from dataprep.formats.sniff import CompressedError, NotARecordFileError, sniff
from dataprep.formats.spelling import CUSTOMARY_IDS

REBUILD = "Run the same convert command again to rebuild this shard."

# Below these, starting a process takes longer than it saves.
_SMALL_SCAN_BYTES, _SMALL_DECODE_BYTES = 384 << 20, 16 << 20


class Scanner:
    """Runs tasks that each read so many bytes, on all cores or on a `cluster`, with progress."""

    def __init__(
        self, stage: str, workers: int | None, progress: Progress | None, cluster: Engine | None = None
    ) -> None:
        self._stage, self.progress, self.cluster = stage, progress or Progress(), cluster
        self._workers, self._chosen_by_user = worker_count(workers), workers is not None

    def local_engine(self) -> LocalEngine:
        return LocalEngine(self._workers, isolates=True)

    def run(
        self, tasks: Sequence[Callable[[], Result]], sizes: Sequence[int], stage: str = "", decodes: bool = False
    ) -> list[Result]:
        parallel = self._chosen_by_user or sum(sizes) >= (_SMALL_DECODE_BYTES if decodes else _SMALL_SCAN_BYTES)
        with LocalEngine(self._workers if parallel else 1, joins_in=not decodes) as local:
            return run_stage(self.cluster or local, tasks, sizes, self.progress, stage or self._stage, "bytes")


class ForeignScan(NamedTuple):
    """`format` is None if the file is no record file."""

    format: str | None
    scan: Scan
    remedy: str = REFETCH


def sniff_through_gzip(path: AnyPath) -> tuple[RecordFormat, bool]:
    """The container, and whether it is a compressed tar. Stock readers stream those, so they count as sound."""
    try:
        return sniff(path), False
    except CompressedError as error:
        if error.container.name in FRAMED_FORMATS:
            raise
        return error.container, True


def scan_foreign(path: AnyPath, for_index: bool = False) -> ForeignScan:
    try:
        container = sniff(path) if for_index else sniff_through_gzip(path)[0]
        # Parsing a payload is also the only check that a format without checksums allows.
        ids = () if for_index and container.has_checksums else CUSTOMARY_IDS
        return ForeignScan(container.name, container.scan(path, Schema((), ids), hashed=not for_index))
    except NotARecordFileError as error:
        return ForeignScan(None, Scan(faults=[Fault(error.message)]), error.remedy)
    except OSError as error:
        return ForeignScan(None, _unreadable(error, path))


def read_if_intact(out: AnyPath, name: str, sums: dict[str, FileSum]) -> bytes | None:
    """A small file's content, if it is what the manifest says."""
    for path in places_of(out, name, sums[name]) if name in sums else ():
        try:
            if FileSum.of(data := read_range(path, 0, max(0, sums[name].size) + 1)) == sums[name]:
                return data
        except OSError as error:
            raise_if_machine_failed(error, path)
    return None


def scan_own(out: AnyPath, name: str, format_name: str, sums: dict[str, FileSum], schema: Schema) -> Scan:
    """Scan one of our files. It has faults unless it matches `sums`, which covers its sidecars too."""
    container, expected = get_format(format_name), sums[name]
    try:
        size = (out / name).stat().st_size
        scan = container.scan(out / name, schema)
        if scan.faults and size == expected.size and (indexed := RECORD_FORMATS.get(format_name)):
            index = read_if_intact(out, indexed.sidecar_names(name)[0], sums)
            scan = container.scan(out / name, schema, indexed.record_sizes(index)) if index else scan
    except OSError as error:
        return _unreadable(error, out / name)
    if scan.complete and scan.sum != expected:
        tables = [each for each in container.sidecar_names(name) if each.startswith(CHECKSUMS_FOLDER)]
        _locate_changes(scan, read_if_intact(out, tables[0], sums) if tables else None, size == expected.size)
        if not scan.faults:
            scan.faults.append(_whole_file_fault(scan, size, expected))
    return scan


def sums_with_sidecars(manifest: Manifest, files: Sequence[str]) -> dict[str, FileSum]:
    """The part of a manifest's file table that concerns these files."""
    container = get_format(manifest.format)
    paths = [path for name in files for path in (name, *container.sidecar_names(name))]
    return {path: manifest.files[path] for path in paths if path in manifest.files}


def describe_faults(path: AnyPath, scan: Scan, remedy: str) -> list[str]:
    return [f"{locate(path, fault.record, fault.offset)}: {fault.problem}. {remedy}" for fault in scan.faults]


def _locate_changes(scan: Scan, table: bytes | None, same_size: bool) -> None:
    if table is None or not same_size:
        return
    reported = {fault.record for fault in scan.faults}
    for number, (found, stored) in enumerate(zip(scan.units.crcs, decode_checksums(table), strict=False)):
        if found != stored and number not in reported:
            scan.faults.append(scan.fault(number, BAD_PAYLOAD))
    scan.faults.sort(key=lambda fault: fault.record or 0)


def _whole_file_fault(scan: Scan, size: int, expected: FileSum) -> Fault:
    if size < expected.size:
        problem = f"the file ends here, {expected.size - size:,} bytes short of its size in the manifest"
        return Fault(problem, len(scan.units.sizes), size)
    if size > expected.size:
        return Fault(f"the file is {size - expected.size:,} bytes longer than the manifest says")
    return Fault("the file's hash differs from the manifest's")


def _unreadable(error: OSError, path: AnyPath) -> Scan:
    raise_if_machine_failed(error, path)
    missing = isinstance(error, FileNotFoundError)
    return Scan(faults=[Fault("the file is missing" if missing else f"it cannot be read ({error.strerror})")])
