"""From the files, folders and globs that a user names to the shards that they mean."""

import glob
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from dataprep.core.errors import DataError
from dataprep.core.model.manifest import Manifest, find_manifest
from dataprep.core.model.schema import Schema
from dataprep.core.storage.paths import AnyPath, StrPath, as_path, normalised, relative_name, size_or_zero, walk_files
from dataprep.core.storage.remote import RemotePath
from dataprep.indexers.discovery import find_shards, is_shard, numbering_gaps, select_shards


class Target(NamedTuple):
    """The shard `root / name`. Its index belongs under `root`. `manifest` and `schema` are set if it is ours."""

    root: AnyPath
    name: str
    manifest: Manifest | None = None
    schema: Schema | None = None

    @property
    def path(self) -> AnyPath:
        return self.root / self.name

    @property
    def size(self) -> int:
        return self.manifest.files[self.name].size if self.manifest else size_or_zero(self.path)


class TargetFinder:
    """Collects `problems` as it goes, so that one bad argument does not hide the next."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        self._manifest_of = cache(find_manifest)
        self._schemas_of = cache(self._schemas)

    def _schemas(self, folder: AnyPath) -> dict[str, Schema]:
        manifest = self._manifest_of(folder)
        splits = manifest.splits.values() if manifest else ()
        return {name: split.schema for split in splits for shard in split.shards for name in shard.files}

    def find(self, arguments: Iterable[StrPath]) -> list[Target]:
        targets: dict[AnyPath, Target] = {}
        for argument in arguments:
            try:
                for target in self._expand(as_path(argument)):
                    targets.setdefault(normalised(target.path), target)
            except DataError as error:
                self.problems.append(" ".join((error.message, *error.problems, error.remedy)).strip())
        return list(targets.values())

    def _expand(self, argument: AnyPath) -> Iterator[Target]:
        paths = [argument] if argument.exists() else list(_shards_among(_matches(argument)))
        if not paths:
            raise DataError(f"{argument}: there is no such file or folder, and as a pattern it matches no shard.")
        for path in paths:
            if path.is_dir():
                yield from self._in_folder(path)
            elif path.is_file():
                yield self._target(path, path.parent)
            elif is_shard(path):
                raise DataError(f"{path} is not a regular file.")

    def _in_folder(self, folder: AnyPath) -> Iterator[Target]:
        if manifest := self._manifest_of(folder):
            yield from (Target(folder, name, manifest, schema) for name, schema in self._schemas_of(folder).items())
            return
        shards = find_shards(folder)
        self.problems += [f"{pattern}: {gap}. Fetch the whole set again." for pattern, gap in numbering_gaps(shards)]
        yield from (self._target(path, folder) for path in shards)

    def _target(self, path: AnyPath, root: AnyPath) -> Target:
        absolute = normalised(path)
        for depth, folder in enumerate(list[AnyPath](absolute.parents[:2])):
            name = relative_name(absolute, folder)
            if (folder / "ledger").is_dir() and (schema := self._schemas_of(folder).get(name)):
                out = path.parents[depth] if path.as_posix().endswith(name) else folder
                return Target(out, name, self._manifest_of(folder), schema)
        return Target(root, relative_name(path, root))


def _matches(pattern: AnyPath) -> list[AnyPath]:
    if isinstance(pattern, RemotePath):
        return [*sorted(pattern.parents[-1].glob(str(pattern.key)[1:]))] if pattern.parents else []
    return [Path(match) for match in sorted(glob.glob(str(pattern), recursive=True))]


def _shards_among(matches: list[AnyPath]) -> Iterator[AnyPath]:
    """A wide pattern also matches indexes, ledgers and the like."""
    shards = set(select_shards([path for path in matches if not path.is_dir()]))
    for path in matches:
        if path in shards or (path.is_dir() and any(is_shard(path / name) for name, _ in walk_files(path))):
            yield path
