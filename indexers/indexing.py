"""The index operation."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dataprep.core.errors import DataError, UsageError
from dataprep.core.model.schema import Schema
from dataprep.core.progress import Progress
from dataprep.core.storage.files import FileSum, write_atomically, writing_to
from dataprep.core.storage.paths import ONE_PATH, AnyPath, StrPath, as_path
from dataprep.core.text import counted
from dataprep.formats.base import Fault, Units
from dataprep.formats.dali_index import INDEX_FOLDER
from dataprep.formats.registry import RECORD_FORMATS, get_format
from dataprep.indexers.discovery import find_index, index_problem
from dataprep.indexers.scanning import REBUILD, Scanner, describe_faults, scan_foreign, scan_own, sums_with_sidecars
from dataprep.indexers.targets import Target, TargetFinder


@dataclass(frozen=True)
class IndexFile:
    """An index at `path` with so many `entries`. `written` is false if it was right already."""

    path: AnyPath
    entries: int
    written: bool


class _Indexed(NamedTuple):
    """`units` are there only to say how an index differs."""

    sidecars: dict[str, bytes]
    problems: Sequence[str] = ()
    format: str = ""
    units: Units = Units()


@dataclass(frozen=True)
class _IndexTask:
    root: AnyPath
    name: str
    own: tuple[str, dict[str, FileSum], Schema] | None  # For our shards: format, hashes and schema.
    check: bool

    def __str__(self) -> str:
        return self.name

    def __call__(self) -> _Indexed:
        if self.own:
            format_name, scan, remedy = self.own[0], scan_own(self.root, self.name, *self.own), REBUILD
        else:
            found, scan, remedy = scan_foreign(self.root / self.name, for_index=True)
            format_name = found or ""
            if not scan.faults and (problem := RECORD_FORMATS[format_name].why_not_indexable(scan.units)):
                scan.faults, remedy = [Fault(problem)], "Leave it out, or let dataprep reshard write it anew."
        if scan.faults:
            return _Indexed({}, describe_faults(self.root / self.name, scan, remedy), format_name, Units())
        sidecars = list(get_format(format_name).sidecars(self.name, scan.units).items())
        return _Indexed(
            dict(sidecars if self.own else sidecars[:1]), [], format_name, scan.units if self.check else Units()
        )


def index(
    paths: StrPath | Iterable[StrPath] = ".",
    *,
    out: StrPath | None = None,
    check: bool = False,
    workers: int | None = None,
    progress: Progress | None = None,
) -> list[IndexFile]:
    """Write a DALI index for every shard among the given files, folders and glob patterns.

    Indexes go to `index/` beside the shards, or to the folder `out`. With `check`, nothing is written
    and existing indexes are compared. Every shard is read and its checksums tested. Sound shards are
    indexed even if others are damaged; DataError then lists every fault.
    """
    finder = TargetFinder()
    targets = finder.find([paths] if isinstance(paths, ONE_PATH) else paths)
    placer = _Placer(None if out is None else as_path(out), check, finder.problems)
    placer.refuse_clashes(targets)
    sizes = [target.size for target in targets]
    results = Scanner("Indexing", workers, progress).run([_task(target, check) for target in targets], sizes)
    sound = []
    for target, result in zip(targets, results, strict=True):
        placer.problems += result.problems
        placer.place(target.root, result, None if target.manifest else find_index(target.path, target.root))
        if not result.problems:
            sound.append(target)
    for root, lists in _split_sidecars(sound):
        placer.place(root, _Indexed(lists))
    if placer.problems:
        done = f"{counted(len(placer.indexes), 'index files')} {'correct' if check else 'in place'}"
        raise DataError(f"Found {counted(len(placer.problems), 'problems')} ({done}):", placer.problems)
    return placer.indexes


def _task(target: Target, check: bool) -> _IndexTask:
    manifest = target.manifest
    if manifest is None or target.schema is None:
        return _IndexTask(target.root, target.name, None, check)
    sums = sums_with_sidecars(manifest, [target.name])
    return _IndexTask(target.root, target.name, (manifest.format, sums, target.schema), check)


def _split_sidecars(sound: list[Target]) -> Iterator[tuple[AnyPath, dict[str, bytes]]]:
    """Indexes of whole splits, for each split whose files were all found sound."""
    names = {(target.root, target.name) for target in sound}
    for root, manifest in {target.root: target.manifest for target in sound if target.manifest}.items():
        if all((root, name) in names for shard in manifest.shards() for name in shard.files):
            yield root, get_format(manifest.format).dataset_sidecars(manifest.splits, manifest.classes)
        for split_name, split in manifest.splits.items():
            if all((root, name) in names for shard in split.shards for name in shard.files):
                yield root, get_format(manifest.format).split_sidecars(split_name, split.shards, split.schema)


class _Placer:
    """Writes or compares the files that scanning produced."""

    def __init__(self, out: AnyPath | None, check: bool, problems: list[str]) -> None:
        self._out, self._check = out, check
        self.problems = problems
        self.indexes: list[IndexFile] = []

    def refuse_clashes(self, targets: list[Target]) -> None:
        seen: dict[str, Target] = {}
        for target in targets if self._out else ():
            if (other := seen.setdefault(target.name, target)) is not target:
                raise UsageError(
                    f"{other.path} and {target.path} would share one index in {self._out}.",
                    remedy="Give the folder that holds both, or index them one folder at a time.",
                )

    def place(self, root: AnyPath, result: _Indexed, existing_index: AnyPath | None = None) -> None:
        """Another writer's index is kept up where it is, since that is where their readers look."""
        for name, content in result.sidecars.items():
            folder, _, inside = name.partition("/")
            if self._out and folder != INDEX_FOLDER:
                continue
            path = self._out / inside if self._out else existing_index or root / name
            with writing_to(path.parent):
                existing = path.read_bytes() if path.is_file() else None
                if existing != content and self._check:
                    self.problems.append(f"{path}: {_difference(name, existing, result)}. Run dataprep index.")
                    continue
                if existing != content:
                    write_atomically(path, content)
            if folder == INDEX_FOLDER:
                container = RECORD_FORMATS.get(result.format)
                entries = container.count(content) if container else content.count(b"\n")
                self.indexes.append(IndexFile(path, entries, existing != content))


def _difference(name: str, existing: bytes | None, result: _Indexed) -> str:
    if existing is None:
        return "it is missing"
    problem = index_problem(RECORD_FORMATS[result.format], existing, result.units) if name.endswith(".idx") else None
    return problem or "it differs from what the shards give"
