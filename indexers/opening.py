"""Opening a split: everything cheap to check is checked before the first record is read."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from dataprep.core.errors import DataError
from dataprep.core.manifest import MANIFEST_NAME, Manifest, find_manifest, has_ledger
from dataprep.core.splits import match_split
from dataprep.core.storage import StrPath, local_path, size_or_zero
from dataprep.formats.base import REFETCH
from dataprep.formats.dali_index import decode_index, encode_index, index_path
from dataprep.formats.registry import get_format
from dataprep.formats.sniff import NotARecordFileError, sniff
from dataprep.indexers.discovery import find_index, find_shards, group_by_split, is_shard, numbering_gaps
from dataprep.indexers.scanning import REBUILD, read_if_intact
from dataprep.indexers.split import OpenShard, Split


def open_split(path: StrPath, split: str = "train") -> Split:
    """Random access to one split of a folder of shards, ours or another writer's, with no framework.

    `val` and `validation` stand for each other. Raises DataError if a shard is missing or has the
    wrong size, or if an index is stale.
    """
    openers = _openers(path)
    name = match_split(split, openers)
    if name is None:
        raise DataError(f"{path} has no split {split!r}. Choose one of: {', '.join(openers)}.")
    return openers[name]()


def open_splits(path: StrPath) -> dict[str, Split]:
    """Every split of a folder, or the one that a record file makes."""
    return {name: opener() for name, opener in _openers(path).items()}


def _openers(path: StrPath) -> dict[str, Callable[[], Split]]:
    root = local_path(path).absolute()
    if root.is_file() and is_shard(root) and root.suffix != ".npy":
        [name] = group_by_split([root], root.parent)
        return {name: partial(_open_foreign, root.parent, name, [root], whole=False)}
    if not root.is_dir():
        raise DataError(f"{path} is not a folder.", remedy="Give the folder that holds the shards.")
    if manifest := find_manifest(root):
        return {name: partial(_open_own, root, manifest, name) for name in manifest.splits}
    if has_ledger(root):
        raise DataError(f"{path} has lost its {MANIFEST_NAME}.", remedy="Restore it, or convert again.")
    groups = group_by_split(find_shards(root), root)
    return {name: partial(_open_foreign, root, name, paths) for name, paths in groups.items()}


def _open_own(root: Path, manifest: Manifest, name: str) -> Split:
    container = get_format(manifest.format)
    shards, problems = [], []
    for shard in manifest.splits[name].shards:
        sidecars = []
        for file in shard.files:
            size, expected = size_or_zero(root / file), manifest.files[file].size
            if size != expected:
                state = f"has {size:,} bytes, not {expected:,}" if (root / file).exists() else "is missing"
                problems.append(f"{file} {state}. {REBUILD}")
            for sidecar in container.sidecar_names(file):
                sidecars.append(read_if_intact(root, sidecar, manifest.files) or b"")
                if not sidecars[-1]:
                    problems.append(f"{sidecar} is missing, stale or damaged. Run dataprep index.")
        paths = tuple(root / file for file in shard.files)
        index = root / index_path(shard.files[0]) if index_path(shard.files[0]) in manifest.files else None
        total = sum(manifest.files[file].size for file in shard.files)
        shards.append(
            OpenShard(
                shard.files[0], manifest.format, paths, shard.records, tuple(sidecars), index, total, shard.details
            )
        )
    if problems:
        raise DataError(f"The split {name} of {root} cannot be opened:", problems)
    return Split(name, shards, manifest, REBUILD)


def _open_foreign(root: Path, name: str, paths: list[Path], whole: bool = True) -> Split:
    shards = []
    problems = [f"{pattern}: {gap}. Fetch the whole set again." for pattern, gap in numbering_gaps(paths) if whole]
    for path in paths:
        try:
            shards.append(_open_foreign_shard(root, path))
        except NotARecordFileError as error:
            problems.append(f"{path}: {error.message}. {error.remedy}")
        except DataError as error:
            problems.append(f"{error.message} {error.remedy or REFETCH}")
        except OSError as error:
            problems.append(f"{path} cannot be read ({error.strerror}).")
    if problems:
        raise DataError(f"The split {name} of {root} cannot be opened:", problems)
    return Split(name, shards, None, f"{REFETCH} If the file is sound, run dataprep index.")


def _open_foreign_shard(root: Path, path: Path) -> OpenShard:
    container = sniff(path)
    if (index := find_index(path, root)) is None:
        sizes = container.record_sizes(path)
    else:
        try:
            sizes = decode_index(index.read_bytes())
            if sum(sizes) != (size := path.stat().st_size):
                raise DataError(f"it covers {sum(sizes):,} bytes, and the shard has {size:,}")
        except DataError as error:
            raise DataError(
                f"{index} does not fit {path.name}: {error.message}.", remedy="Run dataprep index."
            ) from None
    name = path.relative_to(root).as_posix()
    return OpenShard(name, container.name, (path,), len(sizes), (encode_index(sizes),), index, sum(sizes))
