"""The job for a shard of a user's records, and what a resume must find unchanged to keep it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import partial
from typing import cast

import msgspec

from dataprep.converters.pipeline.jobs import Job, RecordsJob
from dataprep.converters.pipeline.receipts import Receipt, load_receipt
from dataprep.converters.pipeline.source import Built, Item
from dataprep.converters.sources.records.builder import UserBuilder, UserItem
from dataprep.converters.sources.records.fingerprints import Fingerprinter, NoFingerprintError
from dataprep.converters.sources.records.pickling import packed, unpacked
from dataprep.converters.sources.records.program import module_stamps
from dataprep.converters.sources.records.reads import Stamps, absolute, stamp_of
from dataprep.core.errors import BadItemError
from dataprep.core.execution.crashes import rehearse

# What this process has read and no receipt has yet. A file that `build` caches is opened for one item only.
unclaimed_reads: Stamps = {}


class _Evidence(msgspec.Struct):
    """`items` is their fingerprint, or None if they have none."""

    items: str | None
    reads: Stamps


@dataclass(frozen=True)
class UserJob(RecordsJob):
    def __reduce__(self) -> tuple[object, ...]:
        """Items may be of classes that only a notebook knows."""
        return _unpacked_job, (packed([getattr(self, each.name) for each in fields(self)], "The items"),)

    def _still_holds(self, receipt: Receipt) -> bool:
        """Bad items are tried again, and so is one sound one, for changes that no fingerprint shows."""
        known = msgspec.msgpack.decode(receipt.evidence, type=_Evidence).items
        if known is None or known != self._fingerprint() or not self._is_intact(receipt):
            return False
        pairs = list(zip(cast(list[UserItem], self.items), receipt.entries, strict=True))
        trials = [pair for pair in pairs if pair[1].status != "skipped"][-1:]
        for item, entry in trials + [pair for pair in pairs if pair[1].status == "skipped"]:
            result = self._build(item.copied())
            if isinstance(result, Built):
                if result.source_hash != entry.source_hash:
                    return False
            elif [(note.reason, note.detail) for note in entry.skips] != [(result.reason, result.detail)]:
                return False
        return True

    def _write(self) -> Receipt:
        items = self._fingerprint()  # Before build can change them.
        receipt = super()._write()
        reads = module_stamps() | cast(UserBuilder, self.builder).modules | unclaimed_reads
        receipt.evidence = msgspec.msgpack.encode(_Evidence(items, reads))
        unclaimed_reads.clear()
        return receipt

    def _build(self, item: Item) -> Built | BadItemError:
        # A library written in C opens files unseen, but the item is likely to name them.
        texts = _texts_in(cast(UserItem, item))
        reads: Stamps = {
            absolute(text): stamp for text in texts if ("." in text or os.sep in text) and (stamp := stamp_of(text))
        }
        try:
            rehearse(_Rehearsal(cast(UserBuilder, self.builder), cast(UserItem, item)))
            return cast(UserBuilder, self.builder).build(cast(UserItem, item), reads)
        except BadItemError as error:
            # It is tried again anyway, so mending its own file need not cost the other shards.
            own = {os.path.splitext(os.path.basename(text))[0] for text in texts}
            reads = {
                path: reads[path]
                for path in reads
                if os.path.splitext(os.path.basename(os.fsdecode(path)))[0] not in own
            }
            return error
        finally:
            unclaimed_reads.update({path: stamp for path, stamp in reads.items() if path not in unclaimed_reads})

    def _source_hash_of_bad(self, item: Item) -> None:
        return None

    def _fingerprint(self) -> str | None:
        try:
            return Fingerprinter().of([item.value for item in cast(list[UserItem], self.items)])
        except NoFingerprintError:
            return None


@dataclass(frozen=True)
class _Rehearsal:
    builder: UserBuilder
    item: UserItem

    def __reduce__(self) -> tuple[object, ...]:
        return unpacked, (packed(partial(self.builder.source_hash, self.item), "The items"), "the items")

    def __call__(self) -> str:
        return self.builder.source_hash(self.item)


def changed_file(jobs: Iterable[Job]) -> str | None:
    """A file that an unfinished run has read, and that has changed since."""
    for job in jobs:
        if receipt := load_receipt(cast(UserJob, job).receipt_path):
            for path, stamp in msgspec.msgpack.decode(receipt.evidence, type=_Evidence).reads.items():
                if stamp_of(path) != stamp:
                    return os.fsdecode(path)
    return None


def _unpacked_job(data: bytes) -> object:
    return UserJob(*cast(list[object], unpacked(data, "the items")))  # type: ignore[arg-type]


def _texts_in(item: UserItem) -> list[str]:
    """The strings and paths that are the item, or lie one step inside it."""
    value = item.value
    if isinstance(value, dict | list | tuple):
        parts = value.values() if isinstance(value, dict) else value
    else:
        parts = [value, *getattr(value, "__dict__", {}).values()]
    return [os.fsdecode(part) for part in parts if isinstance(part, str | os.PathLike)]
