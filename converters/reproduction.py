"""Planning a finished conversion again from its manifest, to see whether RAW still gives it."""

import dataclasses
import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from dataprep.converters.choices.options import Choices
from dataprep.converters.conversion import make_plan
from dataprep.converters.growth.appending import matched
from dataprep.converters.growth.comparing import compare
from dataprep.converters.growth.matching import Match
from dataprep.converters.growth.options import recalled_common, recalled_source
from dataprep.converters.pipeline.earlier import Earlier
from dataprep.converters.pipeline.options import Options
from dataprep.converters.pipeline.plan import Plan
from dataprep.converters.pipeline.write_loop import make_jobs, staged_sources, write_shards
from dataprep.converters.sources.registry import make_source, source_type
from dataprep.core.execution.engines import Engine, run_stage
from dataprep.core.model.account import Account
from dataprep.core.model.manifest import Manifest
from dataprep.core.model.splits import canonical_split
from dataprep.core.progress import Progress
from dataprep.core.storage.files import FileSum, writing_to
from dataprep.core.storage.paths import AnyPath


@dataclasses.dataclass(frozen=True)
class Reproduction:
    plan: Plan
    work: AnyPath
    engine: Engine
    progress: Progress

    def source_hashes(self, cluster: Engine | None) -> Iterator[tuple[str, dict[str, str | None]]]:
        """Each split, with the hash of each item's source as it is now."""
        staged = any(split.listing.stages for split in self.plan.splits.values())
        engine = self.engine if staged or cluster is None else cluster  # Stages write to this machine's disk.
        with staged_sources(self.plan, self.work / "scratch", self.engine, self.progress, hash_only=True):
            for name, jobs in make_jobs(self.plan, self.work).items():
                shards = self.plan.splits[name].shards
                sizes = [sum(item.size for item in shard.items) for shard in shards]
                tasks = [job.source_hashes for job in jobs]
                hashes = run_stage(engine, tasks, sizes, self.progress, "Hashing RAW", "bytes")
                pairs = (zip(shard.items, each, strict=True) for shard, each in zip(shards, hashes, strict=True))
                yield name, {item.id: found for shard in pairs for item, found in shard}

    def rebuild(self, split: str, item_id: str) -> list[FileSum]:
        """Write the shard that holds an item once more, in the temporary folder."""
        plan = dataclasses.replace(self.plan, splits={split: self.plan.splits[split]})
        planned = zip(make_jobs(plan, self.work)[split], plan.splits[split].shards, strict=True)
        job = next(job for job, shard in planned if any(item.id == item_id for item in shard.items))
        with writing_to(self.work), staged_sources(plan, self.work / "scratch", self.engine, self.progress, False):
            write_shards([job], self.work, self.engine, self.progress, fail=False)
        return [file.sum for file in job.receipt().files]


@contextmanager
def reproduction(
    manifest: Manifest, raw: AnyPath, paths: Mapping[str, object], engine: Engine, progress: Progress
) -> Iterator[Reproduction]:
    """`paths` has the options that a manifest cannot hold, such as COCO's `annotations`."""
    stored = manifest.options
    source, _ = make_source(manifest.dataset, {**source_type(manifest.dataset).recalled_options(manifest), **paths})
    shards = None if "resharded" in stored else stored["shards"]
    choices = Choices.of(manifest)
    listed = _as_raw_has(manifest, choices)
    options = Options(manifest.format, listed, shards, seed=stored["seed"], on_error="skip", check=stored["check"])
    with tempfile.TemporaryDirectory(prefix="dataprep-") as folder:
        with _no_warnings():
            plan = make_plan(
                manifest.dataset, source, choices, raw, options, progress, engine, Path(folder) / "scratch"
            )
        kept = {name: split for name, split in plan.splits.items() if name in manifest.splits}
        yield Reproduction(dataclasses.replace(plan, splits=kept), Path(folder), engine, progress)


class Relisting(NamedTuple):
    """RAW beside an output that was appended to. `members` are as in the plan."""

    matches: dict[str, Match]
    members: Mapping[int, Sequence[tuple[str, str]]] | None
    account: Account


def relist(
    earlier: Earlier, raw: AnyPath, paths: Mapping[str, object], engine: Engine, progress: Progress
) -> Relisting:
    """Every item that has a record is built again, and compared with it."""
    manifest = earlier.manifest
    source, choices = recalled_source(manifest, paths)
    options = recalled_common(Options(splits=_as_raw_has(manifest, choices), on_error="skip"), manifest)
    with tempfile.TemporaryDirectory(prefix="dataprep-") as folder, _no_warnings():
        scratch = Path(folder) / "scratch"
        listed = make_plan(manifest.dataset, source, choices, raw, options, progress, engine, scratch, earlier)
        plan, matches = matched(listed, earlier)
        with staged_sources(plan, scratch, engine, progress, hash_only=False):
            compare(plan, matches, earlier, Path(folder), engine, progress)
    return Relisting(matches, plan.members, plan.account)


def _as_raw_has(manifest: Manifest, choices: Choices) -> list[str]:
    return ["train" if choices.holds_out and canonical_split(name) == "val" else name for name in manifest.splits]


@contextmanager
def _no_warnings() -> Iterator[None]:
    """The conversion gave them already, with remedies that are convert's options."""

    def reject(_: logging.LogRecord) -> bool:
        return False

    logging.getLogger("dataprep").addFilter(reject)
    try:
        yield
    finally:
        logging.getLogger("dataprep").removeFilter(reject)
