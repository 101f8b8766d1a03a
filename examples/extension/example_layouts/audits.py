"""The checks of `verify --against`. They import neither Source, so that a bug there cannot vouch for itself."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from dataprep.core import Blob, LedgerEntry
from dataprep.verifiers import Audit, Finding

Record = dict[str, Any]
Original = tuple[Blob, dict[int, str]]


def prefixed(audit: Audit) -> Iterator[Finding]:
    yield from _check_files(audit, ".jpg", "images", _compare_image)
    audit.claim("every image in RAW, with its class,")


def sounds(audit: Audit) -> Iterator[Finding]:
    yield from _check_files(audit, ".wav", "sounds", _compare_sound)
    audit.claim("every sound in RAW, with its class,")


def _check_files(
    audit: Audit, suffix: str, unit: str, compare: Callable[[Record, LedgerEntry, Original], Iterable[str]]
) -> Iterator[Finding]:
    files = {name: blob for name, blob in audit.files().items() if name.lower().endswith(suffix)}
    names = {entry.label: entry.name for entry in audit.manifest.classes}
    yield from audit.unaccounted(files, unit)
    for split in audit.splits:
        sources = [entry.source for entry in audit.written(split)]
        yield from (Finding("source", name, "it is gone", "Restore it.") for name in sources if name not in files)
        originals = [(files[name], names) if name in files else None for name in sources]
        yield from audit.compare_records(split, compare, originals)


def _compare_image(record: Record, entry: LedgerEntry, original: Original) -> Iterator[str]:
    blob, names = original
    if not entry.repairs and record["encoded"] != blob.read():
        yield "the stored image is not the file's bytes"
    if not blob.name.rpartition("/")[2].startswith(names[record["class/label"]]):
        yield "its class is not the start of its name"


def _compare_sound(record: Record, entry: LedgerEntry, original: Original) -> Iterator[str]:
    blob, names = original
    chunk = blob.read().partition(b"data")[2]  # Its length in four bytes, and then the samples.
    if record["samples"].astype("<i2").tobytes() != chunk[4 : 4 + int.from_bytes(chunk[:4], "little")]:
        yield "its samples are not the file's"
    if names[record["label"]] != blob.name.split("/")[1]:
        yield "its class is not its folder"
