"""A job for one record that is too large for memory: a task per slab of planes."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np

from dataprep.converters.pipeline.jobs import Outcome, Staged, bad_item_entry, bad_items, blamed_on, written_entry
from dataprep.converters.pipeline.receipts import Receipt, load_receipt, save_receipt
from dataprep.converters.pipeline.source import Built, Sink, SlabBuilder, SlabItem
from dataprep.core.errors import BadItemError
from dataprep.core.execution.crashes import guarded, rehearse
from dataprep.core.model.ledger import Note
from dataprep.core.model.statistics import Measurements, merge_into
from dataprep.core.storage.files import FileSum, writing_to
from dataprep.core.storage.paths import AnyPath
from dataprep.core.storage.remote import RemotePath
from dataprep.formats.base import Units, WrittenFile, record_checksums
from dataprep.formats.npy_header import NpyHeader
from dataprep.formats.npy_slabs import SlabFile, SlabWriter, whole_file_sum


@dataclass(frozen=True)
class SlabsJob(Staged):
    """Each slab leaves its own receipt, so a resume keeps the finished part of a large array."""

    builder: SlabBuilder[SlabItem]
    item: SlabItem

    @property
    def headers(self) -> list[NpyHeader]:
        shapes = self.item.shapes()
        return [NpyHeader(np.dtype(field.dtype).str, shapes[field.name]) for field in self.schema.fields]

    def receipt_path(self, start: int) -> AnyPath:
        return self.folder / f"{self.key}.{start}.receipt"

    def tasks(self) -> list[tuple[Callable[[], Outcome], int]]:
        plane_bytes = sum(header.row_bytes for header in self.headers)
        return [(_SlabTask(self, start, stop), (stop - start) * plane_bytes) for start, stop in self.item.slabs()]

    @property
    def _in_parts(self) -> bool:
        """An object cannot be written from many places."""
        return isinstance(self.folder, RemotePath) and len(self.item.slabs()) > 1

    def slab_files(self, start: int) -> list[SlabFile]:
        paths = [path.with_name(f"{path.name}.{start}") if self._in_parts else path for path in self.paths]
        return [SlabFile(*each, start, self._in_parts) for each in zip(paths, self.headers, strict=True)]

    def joins(self) -> list[Callable[[], None]]:
        if not self._in_parts or not self.receipt().files:
            return []
        slabs = [self.slab_files(start) for start, _ in self.item.slabs()]
        return [
            partial(RemotePath.join, cast(RemotePath, path), [cast(RemotePath, files[column].path) for files in slabs])
            for column, path in enumerate(self.paths)
        ]

    def slab_hash(self, start: int, stop: int) -> str | None:
        try:
            return guarded(partial(self.builder.slab_hash, self.item, start, stop))
        except BadItemError:
            return None

    def source_hashes(self) -> list[str | None]:
        return [self._combined([self.slab_hash(*slab) for slab in self.item.slabs()])]

    def _combined(self, hashes: list[str | None]) -> str | None:
        return None if None in hashes else self.builder.source_hash(self.item, cast(list[str], hashes))

    def details(self) -> dict[str, object]:
        return self.item.details()

    def receipt(self) -> Receipt:
        slabs = [self._load(self.receipt_path(start)) for start, _ in self.item.slabs()]
        entries = [slab.entries[0] for slab in slabs]
        source_hash = self._combined([entry.source_hash for entry in entries])
        if failed := next((entry for entry in entries if entry.status == "skipped"), None):
            failed.source_hash = source_hash
            return Receipt([], [failed])

        files = []
        for column, header in enumerate(self.headers):
            units = Units()
            for slab in slabs:
                units.extend(slab.files[column].units)
            files.append(WrittenFile(whole_file_sum(header, units), units))
        counts, measurements, observed = Counter[tuple[str, str]](), Measurements(), Counter[str]()
        for slab in slabs:
            counts.update({(note.reason, note.detail): note.count for note in slab.entries[0].repairs})
            merge_into(measurements, slab.measurements)
            observed.update(slab.observed)
        entry = written_entry(self.item, Built({}, source_hash or "", [Note(*key, n) for key, n in counts.items()]))
        entry.record, [entry.checksum] = 0, record_checksums([file.units for file in files], self.schema)
        samples = [slab.foreground for slab in slabs if slab.foreground]
        sample = sum(samples[1:], samples[0]) if samples else None
        return Receipt(files, [entry], measurements, observed=dict(observed), foreground=sample)


@dataclass(frozen=True)
class _SlabTask:
    job: SlabsJob
    start: int
    stop: int

    def __str__(self) -> str:
        return f"planes {self.start} to {self.stop} of {self.job.item.source}"

    def __call__(self) -> Outcome:
        path = self.job.receipt_path(self.start)
        with writing_to(self.job.folder.parent):
            receipt = load_receipt(path)
            if receipt is not None and self._still_holds(receipt):
                return Outcome(True, [])
            path.unlink(missing_ok=True)
            save_receipt(path, receipt := self._write())
        return Outcome(False, bad_items(receipt))

    def _still_holds(self, receipt: Receipt) -> bool:
        job = self.job
        return (
            bool(receipt.files)
            and all(
                slab.holds(file.units) for slab, file in zip(job.slab_files(self.start), receipt.files, strict=True)
            )
            and receipt.entries[0].source_hash == job.slab_hash(self.start, self.stop)
        )

    def _write(self) -> Receipt:
        job = self.job
        with ExitStack() as stack:
            writers = {
                name: stack.enter_context(SlabWriter(slab, self.stop))
                for name, slab in zip(job.schema.names, job.slab_files(self.start), strict=True)
            }
            try:
                sinks: dict[str, Sink] = {name: writer.write for name, writer in writers.items()}
                with blamed_on(job.item.source):
                    rehearse(partial(job.builder.slab_hash, job.item, self.start, self.stop))
                    built = job.builder.build_slab(job.item, self.start, self.stop, sinks)
            except BadItemError as error:
                return Receipt([], [bad_item_entry(job.item, error, job.slab_hash(self.start, self.stop))])
            files = [WrittenFile(FileSum(0, ""), writer.finish()) for writer in writers.values()]  # No sum yet.
        entries, observed = [written_entry(job.item, built)], dict(built.observed or {})
        return Receipt(files, entries, built.measurements or {}, observed=observed, foreground=built.foreground)
