"""Converting into a finished OUT: confirm that it is this very conversion, and mend what is damaged."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

from dataprep.converters.output.workspace import Workspace
from dataprep.converters.pipeline.assembly import Assembly
from dataprep.converters.pipeline.jobs import Job
from dataprep.converters.pipeline.plan import SKIP_REMEDY, Plan
from dataprep.converters.pipeline.write_loop import Jobs, staged_sources, write_shards
from dataprep.core.errors import DataError, OutputError
from dataprep.core.execution.engines import Engine, run_stage
from dataprep.core.model.foreground import foreground_path
from dataprep.core.model.ledger import describe_skip, has_fault, read_entries
from dataprep.core.model.manifest import APPENDED, Manifest
from dataprep.core.progress import Progress
from dataprep.core.storage.files import FileSum
from dataprep.core.storage.paths import AnyPath
from dataprep.core.text import abridged, counted
from dataprep.formats.registry import get_format
from dataprep.indexers.scanning import sums_with_sidecars

_log = logging.getLogger("dataprep")


class _Written(NamedTuple):
    """A planned shard as the finished output has it. `files` is empty if skips emptied it."""

    job: Job
    files: tuple[str, ...]
    sums: dict[str, FileSum]
    sources: list[tuple[str, str | None]]


def differences(plan: Plan, old: Manifest) -> Iterator[str]:
    """How the plan differs from a finished output, as far as can be told without reading images."""
    if old.dataset != plan.dataset:
        yield f"it holds {old.dataset}, and this is {plan.dataset}"
        return
    if APPENDED in old.options and not plan.copies_records:
        yield "it has grown with --append, so only --append can compare it with RAW"
        return
    if old.splits.keys() != plan.splits.keys():
        yield f"it has {', '.join(old.splits)}, and this one would have {', '.join(plan.splits)}"
        return
    before = {"format": old.format, **old.options}
    now = {"format": plan.format, **plan.stored_options}
    if changed := [name for name in before | now if before.get(name) != now.get(name)]:
        yield from (f"{name} was {before.get(name)}, and is now {now.get(name)}" for name in changed)
        return
    if plan.classes and not old.classes and _has_earlier_inputs(plan, old):  # As volumes of an earlier release have.
        _log.warning("The output was written without names for its classes and channels. --overwrite adds them.")
    elif plan.classes != old.classes:
        yield "the classes have changed"
    for name, split in plan.splits.items():
        if not split.has_inputs(old.splits[name].inputs):
            yield f"the files or labels of {name} have changed"


def _has_earlier_inputs(plan: Plan, old: Manifest) -> bool:
    return any(split.inputs != old.splits[name].inputs for name, split in plan.splits.items())


@dataclass
class Rerun:
    plan: Plan
    jobs: Jobs
    old: Manifest
    workspace: Workspace
    engine: Engine
    progress: Progress

    def confirm_and_mend(self, fail: bool) -> None:
        """Only files that would come out exactly as the manifest has them are ever replaced."""
        out, old = self.workspace.out, self.old
        self._refuse(list(differences(self.plan, old)))
        no_ledger = [name for name in old.splits if self._needs_every_receipt(name)]
        shards, skips = [], list[str]()
        for name in old.splits:
            if name not in no_ledger:
                shards += self._written_shards(name, skips)
        with staged_sources(self.plan, self.workspace.scratch, self.engine, self.progress, hash_only=True):
            broken = self._audit(shards)
        if skips and fail:
            raise DataError(
                f"{out} is finished, but was written without {counted(len(skips), 'items')}:",
                skips,
                SKIP_REMEDY,
            )

        to_write = [shard.job for shard in broken] + [job for name in no_ledger for job in self.jobs[name]]
        if to_write:
            with staged_sources(self.plan, self.workspace.scratch, self.engine, self.progress, hash_only=False):
                write_shards(to_write, self.workspace.work, self.engine, self.progress, fail, self.plan.copies_records)
        assembly = Assembly(self.plan, self.workspace.work)
        for shard in broken:
            assembly.add_shard(shard.job, shard.job.receipt(), shard.files)
        for name, split in old.splits.items():
            if name in no_ledger:
                assembly.add_split(self.plan.splits[name], self.jobs[name], foreground_path(name) in old.files)
            else:
                assembly.add_bytes(get_format(old.format).split_sidecars(name, split.shards, split.schema))
        assembly.add_bytes(get_format(old.format).dataset_sidecars(old.splits, old.classes))
        assembly.store()
        self._put_back(assembly)

    def _needs_every_receipt(self, split: str) -> bool:
        """Whether a file is damaged that only writing the whole split gives again."""
        names = {self.old.splits[split].ledger, foreground_path(split)} & self.old.files.keys()
        return not all(self.old.files[name].matches(self.workspace.out / name) for name in names)

    def _written_shards(self, name: str, skips: list[str]) -> list[_Written]:
        split = self.old.splits[name]
        entries, on_disk = read_entries(self.workspace.out / split.ledger), iter(split.shards)
        shards = []
        for job, planned in zip(self.jobs[name], self.plan.splits[name].shards, strict=True):
            lines = list(islice(entries, len(planned.items)))
            faulty = (line for line in lines if line.status == "skipped" or not self.plan.copies_records)
            skips += map(describe_skip, filter(has_fault, faulty))
            files = next(on_disk).files if any(line.status != "skipped" for line in lines) else ()
            sums = sums_with_sidecars(self.old, files)
            shards.append(_Written(job, files, sums, [(line.source, line.source_hash) for line in lines]))
        return shards

    def _audit(self, shards: list[_Written]) -> list[_Written]:
        tasks = [partial(_audit_shard, self.workspace.out.absolute(), shard) for shard in shards]
        sizes = [sum(file.size for file in shard.sums.values()) for shard in shards]
        results = run_stage(self.engine, tasks, sizes, self.progress, "Comparing", "bytes")
        self._refuse(sorted({f"{source} has changed" for changed, _ in results for source in changed}))
        return [shard for shard, (_, intact) in zip(shards, results, strict=True) if not intact]

    def _put_back(self, assembly: Assembly) -> None:
        out, files = self.workspace.out, self.old.files
        cause = "now comes out differently: the input or a library has changed"
        if different := [f"{name} {cause}" for name, new in assembly.sums.items() if files.get(name) != new]:
            self.workspace.discard_all_but(())
            self._refuse(different)
        moves = {staged: name for staged, name in assembly.moves.items() if not files[name].matches(out / name)}
        self.workspace.move_into_place(moves)
        self.workspace.discard_all_but(())
        if moves:
            _log.info("Rebuilt %s: %s.", counted(len(moves), "damaged files"), abridged(moves.values()))
        else:
            _log.info("%s is up to date.", out)

    def _refuse(self, changes: list[str]) -> None:
        refuse_changes(self.workspace.out, changes)


def refuse_changes(out: object, changes: list[str]) -> None:
    if changes:
        raise OutputError(
            f"{out} holds a finished conversion that differs from this one:",
            changes,
            "Choose another folder, or add --overwrite to replace all of it. To add only what is new, use --append.",
        )


def _audit_shard(out: AnyPath, shard: _Written) -> tuple[list[str], bool]:
    """The sources that have changed, and whether the shard's files are intact."""
    hashes = shard.job.source_hashes()
    changed = [source for (source, before), now in zip(shard.sources, hashes, strict=True) if before != now]
    return changed, all(file.matches(out / name) for name, file in shard.sums.items())
