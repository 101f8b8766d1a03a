"""From staged shards to a whole staged output: final names, sidecars, ledgers and the manifest."""

import logging
import secrets
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import msgspec

from dataprep.converters.pipeline.jobs import Job
from dataprep.converters.pipeline.judging import announce, judged
from dataprep.converters.pipeline.plan import Plan, SplitPlan
from dataprep.converters.pipeline.receipts import Receipt
from dataprep.converters.pipeline.software import software_versions
from dataprep.converters.pipeline.write_loop import Jobs
from dataprep.core.errors import DataError
from dataprep.core.execution.threads import overlapped
from dataprep.core.hashing import UnorderedHash
from dataprep.core.model.foreground import Foreground, encode_foreground, foreground_path
from dataprep.core.model.foreground_picks import Sample, finished
from dataprep.core.model.ledger import LedgerEntry, add_to_tally, describe_skip, encode_entries, imbalances, ledger_path
from dataprep.core.model.manifest import (
    MANIFEST_NAME,
    Manifest,
    ShardEntry,
    SplitEntry,
    Tally,
    compute_fingerprints,
    encode_manifest,
)
from dataprep.core.model.statistics import Measurements, merge_into
from dataprep.core.storage.files import FileSum, SyncedFile, write_synced
from dataprep.core.storage.paths import AnyPath
from dataprep.core.storage.remote import RemotePath
from dataprep.core.text import counted
from dataprep.formats.registry import get_format
from dataprep.kinds.registry import kind_named_by, kind_to_store

_log = logging.getLogger("dataprep")
_SMALL_FILES_AT_ONCE = 256


class Assembly:
    """Collects `moves`, from staged name to final name, and `sums`, by final name."""

    def __init__(self, plan: Plan, work: AnyPath) -> None:
        self._plan, self._work = plan, work
        self._container = get_format(plan.format)
        self._run = secrets.token_hex(4)  # A run that has lost its lease must not write over this one's.
        self._small_files: dict[AnyPath, bytes] = {}
        self._observed: dict[str, Counter[str]] = {}
        self._ids: dict[str, list[str]] = {}  # By ledger, of the records that were measured.
        self.moves: dict[str, str] = {}
        self.sums: dict[str, FileSum] = {}

    def add_everything(self, jobs: Jobs) -> Manifest:
        plan = self._plan
        splits = {name: self.add_split(split, jobs[name]) for name, split in plan.splits.items()}
        self.add_bytes(self._container.dataset_sidecars(splits, plan.classes))
        files = dict(sorted(self.sums.items()))
        announce(verdict := judged(plan, splits, self._observed))
        account = plan.account + verdict
        manifest = Manifest(
            dataset=plan.dataset,
            format=plan.format,
            options=plan.stored_options,
            software=software_versions(),
            fingerprints=compute_fingerprints(splits, files),
            classes=plan.classes,
            splits=splits,
            files=files,
            kind=plan.kind or kind_to_store(plan.dataset),
            assumed=account.assumed,
            unused=account.unused,
            warnings=account.warnings,
        )
        self.add_bytes({MANIFEST_NAME: encode_manifest(manifest)})
        self.store()
        return manifest

    def add_split(self, split: SplitPlan, jobs: Sequence[Job], with_foreground: bool = True) -> SplitEntry:
        entry, noted = self._add_records(split, jobs)
        self._add_split_files(split.listing.name, entry, noted if with_foreground else None)
        measured, ids = kind_named_by(self._plan.dataset, self._plan.kind).values_measured, self._ids.pop(entry.ledger)
        for field, own in entry.statistics.items():
            if own.count and set(own.count) == {
                measured(entry, field, ids, self._plan.options)
            }:  # It need not be stored then.
                entry.statistics[field] = msgspec.structs.replace(own, count=None)
        return entry

    def _add_split_files(self, name: str, entry: SplitEntry, noted: Foreground | None) -> None:
        self.add_bytes(self._container.split_sidecars(name, entry.shards, entry.schema))
        if noted:
            written = {shard.details["volume"]: noted[shard.details["volume"]] for shard in entry.shards}
            self.add_bytes({foreground_path(name): encode_foreground(written)})

    def _shards_before(self, split: str) -> int:
        return 0

    @contextmanager
    def _ledger(self, split: str) -> Iterator[Callable[[Sequence[LedgerEntry]], None]]:
        with SyncedFile(self._stage(ledger_path(split))) as ledger:
            yield lambda entries: ledger.write(encode_entries(entries))
            self.sums[ledger_path(split)] = ledger.finish()

    def _add_records(self, split: SplitPlan, jobs: Sequence[Job]) -> tuple[SplitEntry, Foreground | None]:
        listing, tally, content = split.listing, Tally(), UnorderedHash()
        # Receipts are loaded twice so that few are ever in memory.
        counts = [sum(entry.status != "skipped" for entry in receipt.entries) for receipt in self._receipts(jobs)]
        first = self._shards_before(listing.name)
        total = first + self._count_shards(listing.name, counts, jobs)
        shards, measurements, samples = list[ShardEntry](), Measurements(), dict[str, Sample]()
        observed = self._observed[listing.name] = Counter()
        ids = self._ids[ledger_path(listing.name)] = []
        with self._ledger(listing.name) as write:
            for job, receipt, records in zip(jobs, self._receipts(jobs), counts, strict=True):
                if records:
                    files = self._container.shard_files(listing.name, first + len(shards), total, listing.schema)
                    shards.append(ShardEntry(files, records, job.details()))
                    merge_into(measurements, receipt.measurements)
                    observed.update(receipt.observed)
                    self.add_shard(job, receipt, files)
                    if own := receipt.foreground:
                        samples[own.volume] = samples[own.volume] + own if own.volume in samples else own
                for entry in receipt.entries:
                    add_to_tally(tally, entry)
                    if entry.checksum:
                        entry.shard = shards[-1].files[0]
                        content.add(entry.checksum)
                        ids += [entry.id] if measurements or listing.statistics else ()
                write(receipt.entries)
            for entry in listing.unwritten:
                add_to_tally(tally, entry)
            write(listing.unwritten)
        if problems := list(imbalances(listing.found, tally)):
            raise DataError(
                f"{listing.name} does not add up:", problems, "This is a bug in the layout; please report it."
            )
        return SplitEntry(
            records=sum(counts),
            found=listing.found,
            tally=tally,
            inputs=split.inputs,
            content=content.hexdigest(),
            ledger=ledger_path(listing.name),
            schema=listing.schema,
            shards=tuple(shards),
            statistics=listing.statistics | {name: measured.statistics() for name, measured in measurements.items()},
            details=listing.details,
        ), listing.foreground or finished(samples)

    def add_shard(self, job: Job, receipt: Receipt, names: Sequence[str]) -> None:
        for path, name, file in zip(job.paths, names, receipt.files, strict=True):
            self.moves[path.name], self.sums[name] = name, file.sum
            self.add_bytes(self._container.sidecars(name, file.units))

    def add_bytes(self, contents: dict[str, bytes]) -> None:
        for name, content in contents.items():
            self.sums[name] = FileSum.of(content)
            self._small_files[self._stage(name, self.sums[name])] = content
        if len(self._small_files) >= _SMALL_FILES_AT_ONCE:
            self.store()

    def store(self) -> None:
        """Write what `add_bytes` still holds. Side by side, syncs and requests take a fraction of the time."""
        list(overlapped(lambda file: write_synced(*file), self._small_files.items(), 8))
        self._small_files = {}

    def _receipts(self, jobs: Sequence[Job]) -> Iterator[Receipt]:
        return overlapped(lambda job: job.receipt(), jobs, 8 if isinstance(self._work, RemotePath) else 0)

    def _stage(self, name: str, file: FileSum | None = None) -> AnyPath:
        staged = f"final.{self._run}.{len(self.moves)}"
        self.moves[staged] = name
        return self._work / staged

    def _count_shards(self, split: str, counts: list[int], jobs: Sequence[Job]) -> int:
        if not (any(counts) or self._shards_before(split)):
            problems = [describe_skip(entry) for job in jobs for entry in job.receipt().entries]
            raise DataError(f"Every item of {split} is unusable:", problems, "Choose the other splits with --split.")
        total = len(counts) - counts.count(0)
        if total < len(counts):
            _log.warning("Skips emptied %s of %s, which has %d.", counted(counts.count(0), "shards"), split, total)
        return total
