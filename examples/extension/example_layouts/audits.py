"""The checks of `verify --against`. They import neither Source, so that a bug there cannot vouch for itself."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from dataprep.core import Blob, LedgerEntry
from dataprep.verifiers import Audit, Finding

Record = dict[str, Any]
Original = tuple[Blob, int | None]  # A file, and the label that it must have.


def prefixed(audit: Audit) -> Iterator[Finding]:
    separator = audit.manifest.options["separator"]
    yield from _check_files(
        audit, ".jpg", "images", lambda name: name.split("/")[-1].split(separator)[0], _compare_image
    )
    audit.claim("every image in RAW, with its class,")


def sounds(audit: Audit) -> Iterator[Finding]:
    yield from _check_files(audit, ".wav", "sounds", lambda name: name.split("/")[1], _compare_sound)
    audit.claim("every sound in RAW, with its class,")


def _check_files(
    audit: Audit,
    suffix: str,
    unit: str,
    class_of: Callable[[str], str],
    compare: Callable[[Record, LedgerEntry, Original], Iterable[str]],
) -> Iterator[Finding]:
    files = {name: blob for name, blob in audit.files().items() if name.lower().endswith(suffix)}
    labels = {entry.name: entry.label for entry in audit.manifest.classes}

    def label_of(file: str) -> int | None:
        name = class_of(file)
        chosen = audit.chosen_class(name, name, labels.get(name))  # It follows --classes.
        return chosen and chosen[0]

    yield from audit.unaccounted(files, unit)
    for split in audit.splits:
        sources = [entry.source for entry in audit.written(split)]
        yield from (Finding("source", name, "it is gone", "Restore it.") for name in sources if name not in files)
        originals = [(files[name], label_of(name)) if name in files else None for name in sources]
        yield from audit.compare_records(split, compare, originals)


def _compare_image(record: Record, entry: LedgerEntry, original: Original) -> Iterator[str]:
    blob, label = original
    if not entry.repairs and record["encoded"] != blob.read():
        yield "the stored image is not the file's bytes"
    if record["class/label"] != label:
        yield "its class is not the start of its name"


def _compare_sound(record: Record, entry: LedgerEntry, original: Original) -> Iterator[str]:
    blob, label = original
    chunk = blob.read().partition(b"data")[2]  # Its length in four bytes, and then the samples.
    if record["samples"].astype("<i2").tobytes() != chunk[4 : 4 + int.from_bytes(chunk[:4], "little")]:
        yield "its samples are not the file's"
    if record["label"] != label:
        yield "its class is not its folder"
