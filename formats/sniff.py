"""What a file is, judged by its content first and its name second."""

import re
from contextlib import suppress

from dataprep.core.errors import DataError
from dataprep.core.storage.paths import AnyPath, read_range
from dataprep.formats.base import DamagedRecordError
from dataprep.formats.compressed import compression_of, inflated
from dataprep.formats.records import RecordFormat
from dataprep.formats.registry import FORMATS, RECORD_FORMATS

READABLE_TITLES = "TFRecord, OFRecord or WebDataset"

_SIGNATURES = {
    b"\xff\xd8\xff": "a JPEG image",
    b"\x89PNG": "a PNG image",
    b"PK\x03\x04": "a zip archive",
    b"\x93NUMPY": "a NumPy array",
    b"\x89HDF": "an HDF5 file",
    b"PAR1": "a Parquet file",
    b"\x28\xb5\x2f\xfd": "zstd-compressed",
    b"\xfd7zXZ": "xz-compressed",
    b"BZh": "bzip2-compressed",
    b"version https://git-lfs": "a Git LFS pointer",
}
_HEAD_BYTES = 4096


class NotARecordFileError(DataError):
    """`message` says what the file is."""


class CompressedError(NotARecordFileError):
    """Such a file can be read from its start, and no other way. It is likely to hold the `container`."""

    container: RecordFormat


def format_by_name(name: str) -> RecordFormat | None:
    return next((each for each in reversed(RECORD_FORMATS.values()) if each.file_name.search(name)), None)


def needs_manifest(name: str) -> bool:
    """Whether a file is named as a shard that can only be read as a part of one of our outputs."""
    return any(each.file_name.search(name) for each in FORMATS.values() if each.name not in RECORD_FORMATS)


def inflated_format(compressed: AnyPath) -> RecordFormat | None:
    with suppress(DamagedRecordError), compressed.open("rb") as file:
        head = inflated(file).read1(_HEAD_BYTES)
        return next((each for each in RECORD_FORMATS.values() if each.compressible and each.starts_file(head, 0)), None)
    return None


def sniff(path: AnyPath) -> RecordFormat:
    """A file named like a shard whose start is unknown bytes counts as a damaged one."""
    head, size = read_range(path, 0, _HEAD_BYTES), path.stat().st_size
    # A valid length goes first: a plain TFRecord can start with gzip's or zlib's magic.
    for container in RECORD_FORMATS.values():
        if container.starts_file(head, size):
            return container
    if compression := compression_of(head):
        error = CompressedError(
            f"it is {compression}-compressed, and neither DALI nor an index can reach into that",
            remedy="Decompress it first, or let dataprep reshard do that.",
        )
        compressible = [each for each in RECORD_FORMATS.values() if each.compressible]
        by_name = [each for each in compressible if each is format_by_name(path.name)]
        error.container = inflated_format(path) or (by_name or compressible)[0]
        raise error
    kind = next((kind for signature, kind in _SIGNATURES.items() if head.startswith(signature)), None)
    if kind is None and head and not re.search(rb"[\x00-\x08\x0e-\x1f]", head) and size > 12:
        kind = "text"
    named = format_by_name(path.name)
    if named and not kind:
        return named
    raise NotARecordFileError(
        f"it is {kind or ('unknown binary data' if head else 'empty')}, not a {READABLE_TITLES} file",
        remedy="Leave it out, or fetch the real shard.",
    )
