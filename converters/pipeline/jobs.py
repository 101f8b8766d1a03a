"""A job writes one shard into the work folder, or finds that an earlier run has."""

import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

from dataprep.converters.pipeline.receipts import Receipt, load_receipt, save_receipt
from dataprep.converters.pipeline.source import Builder, Built, Item
from dataprep.core.errors import BadItemError, DataprepError, OutputError
from dataprep.core.execution.crashes import guarded
from dataprep.core.execution.threads import Made, overlapped
from dataprep.core.model.ledger import LEDGER_VERSION, LedgerEntry, Note, has_fault, skipped_entry
from dataprep.core.model.schema import Schema
from dataprep.core.model.statistics import Measurements, merge_into
from dataprep.core.storage.files import writing_to
from dataprep.core.storage.paths import AnyPath
from dataprep.core.text import storable
from dataprep.formats.base import record_checksums
from dataprep.formats.registry import get_format

_ITEMS_AHEAD, _BYTES_AHEAD = 16, 64 << 20


class Outcome(NamedTuple):
    """`kept` says that an earlier run had done the task. `bad` has the bad items' entries."""

    kept: bool
    bad: list[LedgerEntry]


class Job(Protocol):
    """The work for one shard. Its files in the work folder all start with `key`."""

    @property
    def key(self) -> str: ...

    @property
    def paths(self) -> list[AnyPath]:
        """The shard's files while they have no final name."""

    def tasks(self) -> list[tuple[Callable[[], Outcome], int]]:
        """Independent pieces of work, each with its expected bytes."""

    def joins(self) -> list[Callable[[], None]]:
        """What remains to be done once all tasks are."""

    def receipt(self) -> Receipt:
        """Once all tasks are done."""

    def source_hashes(self) -> list[str | None]:
        """Each item's hash as the raw data is now."""

    def details(self) -> dict[str, object]:
        """For the shard's entry in the manifest."""


@dataclass(frozen=True)
class Staged:
    """Where a job works and what it writes. `key` is a hash of all that decides the shard's bytes."""

    folder: AnyPath
    key: str
    label: str
    format: str
    schema: Schema

    @property
    def paths(self) -> list[AnyPath]:
        files = get_format(self.format).shard_files("any", 0, 1, self.schema)
        return [self.folder / f"{self.key}.{number}" for number in range(len(files))]

    def __str__(self) -> str:
        return self.label

    def _load(self, path: AnyPath) -> Receipt:
        receipt = load_receipt(path)
        if receipt is None:
            raise OutputError(f"The receipt for {self} vanished from {self.folder}.", remedy="Run the command again.")
        return receipt


@dataclass(frozen=True)
class RecordsJob(Staged):
    """One task writes the whole shard.

    It goes on past bad items, so one run finds them all, and the shard is ready if they are to be skipped.
    """

    builder: Builder[Item]
    items: Sequence[Item]
    remote: bool

    @property
    def receipt_path(self) -> AnyPath:
        return self.folder / f"{self.key}.receipt"

    def tasks(self) -> list[tuple[Callable[[], Outcome], int]]:
        return [(self, sum(item.size for item in self.items))]

    def joins(self) -> list[Callable[[], None]]:
        return []

    def receipt(self) -> Receipt:
        return self._load(self.receipt_path)

    def source_hashes(self) -> list[str | None]:
        return list(self._each(self._source_hash))

    def details(self) -> dict[str, object]:
        return {}

    def built(self) -> Iterator[Built | BadItemError]:
        return self._each(self._build)

    def __call__(self) -> Outcome:
        with writing_to(self.folder.parent):
            receipt = load_receipt(self.receipt_path)
            if receipt is not None and self._still_holds(receipt):
                return Outcome(True, bad_items(receipt))
            self.receipt_path.unlink(missing_ok=True)
            receipt = self._write()
            save_receipt(self.receipt_path, receipt)
        return Outcome(False, bad_items(receipt))

    def _still_holds(self, receipt: Receipt) -> bool:
        """Judged by content: times and sizes miss a file that was swapped for its twin."""
        return self._is_intact(receipt) and [entry.source_hash for entry in receipt.entries] == self.source_hashes()

    def _is_intact(self, receipt: Receipt) -> bool:
        return all(file.sum.matches(path) for file, path in zip(receipt.files, self.paths, strict=True))

    def _write(self) -> Receipt:
        entries, measurements, observed = [], Measurements(), Counter[str]()
        with get_format(self.format).writer(self.paths, self.schema, len(self.items)) as writer:
            for item, built in zip(self.items, self.built(), strict=True):
                try:
                    if isinstance(built, BadItemError):
                        raise built
                    writer.write(built.record)
                except BadItemError as error:
                    entries.append(bad_item_entry(item, error, self._source_hash_of_bad(item)))
                else:
                    entries.append(written_entry(item, built))
                    merge_into(measurements, built.measurements)
                    for sign, count in built.observed.items() if built.observed else ():
                        observed[sign] += count
            files = writer.finish()
        written = [entry for entry in entries if entry.status != "skipped"]
        checksums = record_checksums([file.units for file in files], self.schema)
        for number, (entry, checksum) in enumerate(zip(written, checksums, strict=True)):
            entry.record, entry.checksum = number, checksum
        return Receipt(files, entries, measurements, observed=dict(observed))

    def _each(self, work: Callable[[Item], Made]) -> Iterator[Made]:
        """Where items come over a network, the next ones are on their way while this one is written."""
        fit = _BYTES_AHEAD // max(1, *(item.size for item in self.items))
        return overlapped(work, self.items, min(fit, _ITEMS_AHEAD) if self.remote else 0)

    def _build(self, item: Item) -> Built | BadItemError:
        try:
            with blamed_on(item.source):
                return guarded(partial(self.builder.build, item))
        except BadItemError as error:
            return error

    def _source_hash_of_bad(self, item: Item) -> str | None:
        return self._source_hash(item)

    def _source_hash(self, item: Item) -> str | None:
        try:
            return guarded(partial(self.builder.source_hash, item))
        except BadItemError:
            return None


@contextmanager
def blamed_on(source: str) -> Iterator[None]:
    """No error of a library or a layout ends the run without an item's name."""
    try:
        yield
    except (BadItemError, DataprepError, OSError):
        raise
    except MemoryError:
        raise OutputError(f"Memory ran out at {source}.", remedy="Use fewer --workers, or move it away.") from None
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1].name
        detail = storable(f"{type(error).__name__} in {place}: {error}"[:300])
        raise BadItemError("unexpected-error", f"{detail}; please report this") from error


def bad_items(receipt: Receipt) -> list[LedgerEntry]:
    return list(filter(has_fault, receipt.entries))


def bad_item_entry(item: Item, error: BadItemError, source_hash: str | None) -> LedgerEntry:
    return skipped_entry(item.id, item.source, item.contents(), Note(error.reason, error.detail), source_hash)


def written_entry(item: Item, built: Built) -> LedgerEntry:
    dropped = built.dropped or {}
    written = {unit: count - dropped.get(unit, 0) for unit, count in item.contents().items()}
    return LedgerEntry(
        LEDGER_VERSION,
        item.id,
        item.source,
        "repaired" if built.repairs or built.skips else "written",
        source_hash=built.source_hash,
        written={unit: count for unit, count in written.items() if count},
        skipped=dropped,
        repairs=tuple(built.repairs),
        skips=tuple(built.skips),
        details=built.details,
    )
