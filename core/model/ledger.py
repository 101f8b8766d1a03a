"""The ledger: one JSON line per source item, saying what became of it."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

import msgspec

from dataprep.core.errors import DataError
from dataprep.core.model.manifest import Manifest, Tally, places_of, read_manifest
from dataprep.core.storage.paths import AnyPath, StrPath, as_path

LEDGER_VERSION = 1
CLASS_NOT_CHOSEN, NO_CLASS = "class-not-chosen", "no-class"  # Reasons for what the user chose to leave out.
NOT_IN_SUBSET = "not-in-subset"


class Note(msgspec.Struct, frozen=True, omit_defaults=True):
    """A repair or a skip: a fixed `reason` to count by, the `detail`, and how many things it touched."""

    reason: str
    detail: str
    count: int = 1


class LedgerEntry(msgspec.Struct, omit_defaults=True, gc=False):
    """One source item.

    `source` is its file under RAW. `shard` and `record` say where it went, and `checksum` is the
    record's hash. `written` and `skipped` count its units, such as images and annotations. `details` has
    what the manifest would say of the item, where there are too many for that. After an append, `position` may say
    where one conversion would have put the record.
    """

    v: int
    id: str
    source: str
    status: Literal["written", "repaired", "skipped"]
    shard: str | None = None
    record: int | None = None
    source_hash: str | None = None
    checksum: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{32}$")] | None = None
    written: dict[str, int] = {}
    skipped: dict[str, int] = {}
    repairs: tuple[Note, ...] = ()
    skips: tuple[Note, ...] = ()
    details: dict[str, Any] | None = None
    position: int | None = None


_ENCODER = msgspec.json.Encoder()
_DECODER = msgspec.json.Decoder(LedgerEntry)


def ledger_path(split: str) -> str:
    return f"ledger/{split}.jsonl"


def skipped_entry(
    item_id: str, source: str, units: dict[str, int], note: Note, source_hash: str | None = None
) -> LedgerEntry:
    return LedgerEntry(
        LEDGER_VERSION, item_id, source, "skipped", source_hash=source_hash, skipped=units, skips=(note,)
    )


def has_fault(entry: LedgerEntry) -> bool:
    """Whether it was skipped, or lacks a part that made no sense."""
    return entry.status == "skipped" or any(note.reason.startswith("bad-") for note in entry.skips)


def describe_skip(entry: LedgerEntry) -> str:
    faults = [note for note in entry.skips if entry.status == "skipped" or note.reason.startswith("bad-")]
    return f"{entry.source}: {'; '.join(note.detail for note in faults)}"


def encode_entries(entries: Iterable[LedgerEntry]) -> bytes:
    return _ENCODER.encode_lines(entries)


def decode_entry(line: bytes) -> LedgerEntry:
    """For a line that `encode_entries` made."""
    return _DECODER.decode(line)


def add_to_tally(tally: Tally, entry: LedgerEntry) -> None:
    for totals, amounts in ((tally.written, entry.written), (tally.skipped, entry.skipped)):
        for unit, amount in amounts.items():
            totals[unit] = totals.get(unit, 0) + amount
    for totals, notes in ((tally.repairs, entry.repairs), (tally.skips, entry.skips)):
        for note in notes:
            totals[note.reason] = totals.get(note.reason, 0) + note.count


def imbalances(found: dict[str, int], tally: Tally) -> Iterator[str]:
    """A sentence for each unit where found is not written + skipped."""
    for unit in sorted({*found, *tally.written, *tally.skipped}):
        total, written, skipped = (counts.get(unit, 0) for counts in (found, tally.written, tally.skipped))
        if total != written + skipped:
            yield f"{total:,} {unit} were found, but {written:,} written and {skipped:,} skipped"


def read_entries(path: AnyPath) -> Iterator[LedgerEntry]:
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                entry = _DECODER.decode(line)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise DataError(f"line {number:,} is not a ledger entry ({error})") from None
            if entry.v > LEDGER_VERSION:
                raise DataError(f"line {number:,} has version {entry.v}, which needs a newer dataprep")
            yield entry


def read_ledger(out: StrPath, split: str) -> Iterator[LedgerEntry]:
    """The entries of one split of a finished output, in the order of its records."""
    manifest = read_manifest(out)
    return entries_of(as_path(out), manifest, manifest.split_name(split))


def find_ledger(out: AnyPath, manifest: Manifest, name: str) -> AnyPath | None:
    """Where the ledger of this file name lies intact, if anywhere."""
    return next(filter(manifest.files[name].matches, places_of(out, name, manifest.files[name])), None)


def entries_of(out: AnyPath, manifest: Manifest, split: str) -> Iterator[LedgerEntry]:
    name = manifest.splits[split].ledger
    if (path := find_ledger(out, manifest, name)) is None:
        raise DataError(f"{out / name} is missing or damaged.", remedy="Run the same convert command again.")
    return read_entries(path)
