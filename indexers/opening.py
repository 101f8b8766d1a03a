"""Opening a split: everything cheap to check is checked before the first record is read."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from dataprep.core.errors import DataError, UsageError, require_size
from dataprep.core.model.manifest import MANIFEST_NAME, Manifest, ShardEntry, find_manifest, has_ledger
from dataprep.core.model.splits import match_split
from dataprep.core.storage.failures import raise_if_machine_failed
from dataprep.core.storage.paths import AnyPath, StrPath, as_path, for_each, local_path, relative_name
from dataprep.core.storage.pinned import PinnedFile, Version
from dataprep.formats.base import REFETCH
from dataprep.formats.registry import RECORD_FORMATS, get_format
from dataprep.formats.sniff import NotARecordFileError, needs_manifest
from dataprep.indexers.discovery import find_index, find_shards, group_by_split, is_shard, numbering_gaps
from dataprep.indexers.scanning import REBUILD, read_if_intact, sniff_through_gzip
from dataprep.indexers.split import OpenShard, Split
from dataprep.indexers.unpacking import unpacked


def open_split(
    path: StrPath, split: str = "train", *, cache: StrPath | None = None, cache_limit: int | str | None = None
) -> Split:
    """Random access to one split of a folder of shards, ours or another writer's, with no framework.

    `val` and `validation` stand for each other. Raises DataError if a shard is missing or has the
    wrong size, or if an index is stale. With `cache`, each shard is copied to that folder when first needed.
    `cache_limit`, in bytes or as text such as `"200GB"`, bounds all copies in that folder.
    """
    if cache_limit is not None and cache is None:
        raise UsageError("cache_limit needs a folder as cache.")
    limit = None if cache_limit is None else require_size("cache_limit", cache_limit)
    openers = _openers(path)
    name = match_split(split, openers)
    if name is None:
        raise DataError(f"{path} has no split {split!r}. Choose one of: {', '.join(openers)}.")
    opened = openers[name]()
    if cache is not None:
        opened.cache_in(local_path(cache, "cache"), limit)
    return opened


def open_splits(path: StrPath) -> dict[str, Split]:
    """Every split of a folder, or the one that a record file makes."""
    return {name: opener() for name, opener in _openers(path).items()}


def _openers(path: StrPath) -> dict[str, Callable[[], Split]]:
    root = as_path(path).absolute()
    if root.is_file() and is_shard(root) and not needs_manifest(root.name):
        [name] = group_by_split([root], root.parent)
        return {name: partial(_open_foreign, root.parent, name, [root], whole=False)}
    if not root.is_dir():
        raise DataError(f"{path} is not a folder.", remedy="Give the folder that holds the shards.")
    commit = _commit_of(root)
    if manifest := find_manifest(root):
        return {name: partial(_open_own, root, manifest, commit, name) for name in manifest.splits}
    if has_ledger(root):
        raise DataError(f"{path} has lost its {MANIFEST_NAME}.", remedy="Restore it, or convert again.")
    groups = group_by_split(find_shards(root), root)
    return {name: partial(_open_foreign, root, name, paths) for name, paths in groups.items()}


def _commit_of(root: AnyPath) -> Version | None:
    """A commit writes the manifest last. While this stays the same, so do the shards."""
    with suppress(OSError):
        return PinnedFile(root / MANIFEST_NAME).version
    return None


def _open_own(root: AnyPath, manifest: Manifest, commit: Version | None, name: str) -> Split:
    opened = for_each(root, partial(_open_own_shard, root, manifest), manifest.splits[name].shards)
    if _commit_of(root) != commit and not _are_kept(manifest, name, find_manifest(root)):
        raise DataError(f"{root} was converted again while it was being opened.", remedy="Open it again.")
    if problems := [problem for _, problems in opened for problem in problems]:
        raise DataError(f"The split {name} of {root} cannot be opened:", problems)
    return Split(name, [shard for shard, _ in opened], manifest, REBUILD)


def _are_kept(manifest: Manifest, split: str, now: Manifest | None) -> bool:
    """As they are by an append."""
    files = (file for shard in manifest.splits[split].shards for file in shard.files)
    return now is not None and all(now.files.get(file) == manifest.files[file] for file in files)


def _open_own_shard(root: AnyPath, manifest: Manifest, shard: ShardEntry) -> tuple[OpenShard, list[str]]:
    files, sidecars, problems = [], [], []
    for file in shard.files:
        try:
            files.append(PinnedFile(root / file, expected := manifest.files[file]))
            if files[-1].size != expected.size:
                problems.append(f"{file} has {files[-1].size:,} bytes, not {expected.size:,}. {REBUILD}")
        except PermissionError as error:
            problems.append(f"{file} cannot be read ({error.strerror}). Check its permissions.")
        except OSError as error:
            raise_if_machine_failed(error, root / file)
            problems.append(f"{file} is missing. {REBUILD}")
        for sidecar in get_format(manifest.format).sidecar_names(file):
            sidecars.append(read_if_intact(root, sidecar, manifest.files) or b"")
            if not sidecars[-1]:
                problems.append(f"{sidecar} is missing, stale or damaged. Run dataprep index.")
    name, total = shard.files[0], sum(manifest.files[file].size for file in shard.files)
    index = root / RECORD_FORMATS[manifest.format].sidecar_names(name)[0] if manifest.format in RECORD_FORMATS else None
    return OpenShard(
        name, manifest.format, tuple(files), shard.records, tuple(sidecars), index, total, shard.details
    ), problems


def _open_foreign(root: AnyPath, name: str, paths: list[AnyPath], whole: bool = True) -> Split:
    def shard_or_problem(path: AnyPath) -> OpenShard | str:
        try:
            return _open_foreign_shard(root, path)
        except NotARecordFileError as error:
            return f"{path}: {error.message}. {error.remedy}"
        except DataError as error:
            return f"{error.message} {error.remedy or REFETCH}"
        except OSError as error:
            raise_if_machine_failed(error, path)
            return f"{path} cannot be read ({error.strerror})."

    opened = for_each(root, shard_or_problem, paths)
    problems = [f"{pattern}: {gap}. Fetch the whole set again." for pattern, gap in numbering_gaps(paths) if whole]
    if problems := problems + [each for each in opened if isinstance(each, str)]:
        raise DataError(f"The split {name} of {root} cannot be opened:", problems)
    shards = [each for each in opened if isinstance(each, OpenShard)]
    return Split(name, shards, None, f"{REFETCH} If the file is sound, run dataprep index.")


def _open_foreign_shard(root: AnyPath, path: AnyPath) -> OpenShard:
    (container, is_compressed), name = sniff_through_gzip(path), relative_name(path, root)
    file, index = (unpacked(path), None) if is_compressed else (PinnedFile(path), find_index(path, root))
    try:
        text = container.index_of(file.path, index.read_bytes() if index else None)
    except DataError as error:
        if index is None:
            raise DataError(error.message.replace(str(file.path), str(path))) from None
        raise DataError(f"{index} does not fit {path.name}: {error.message}.", remedy="Run dataprep index.") from None
    return OpenShard(name, container.name, (file,), container.count(text), (text,), index, file.size)
