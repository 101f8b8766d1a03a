"""For people with a DALI pipeline of their own."""

from pathlib import Path
from typing import Any

from dataprep.core.errors import DataError, UsageError, require_whole
from dataprep.core.model.splits import canonical_split
from dataprep.core.storage.files import write_atomically, writing_to
from dataprep.core.storage.paths import AnyPath, StrPath
from dataprep.formats.registry import RECORD_FORMATS
from dataprep.indexers.opening import open_split
from dataprep.readers.frameworks.launcher import find_place

_claims: list[object] = []


def dali_reader_arguments(
    path: StrPath,
    split: str,
    *,
    rank: int | None = None,
    world_size: int | None = None,
    training: bool | None = None,
    cache: StrPath | None = None,
) -> dict[str, Any]:
    """Keywords for `fn.readers.tfrecord` or `fn.readers.webdataset`: checked shards and indexes, and the rank's share.

    With the padding that they ask for, every rank takes the same number of steps. To see each record once,
    give the reader a `name`, and the iterator that `reader_name` and `LastBatchPolicy.PARTIAL`. DALI itself checks no
    checksum and cannot resume on another world size. For a URL give `cache`, a local folder: all shards are copied
    there first.
    """
    opened, place = open_split(path, split, cache=cache), find_place(rank, world_size)
    require_whole("rank", place.rank, 0, place.world_size - 1)
    container = RECORD_FORMATS.get(opened.shards[0].format)
    if not (container and container.dali_keywords) or len({shard.format for shard in opened.shards}) > 1:
        raise UsageError(f"DALI's readers take TFRecord only or WebDataset only, which {path} does not hold.")
    if any(shard.index_file is None for shard in opened.shards):
        raise DataError(f"Some shards of {path} have no index.", remedy="Run dataprep index.")
    if place.world_size > len(opened):
        raise UsageError(f"DALI cannot share {len(opened):,} records among {place.world_size:,} ranks.")
    if opened.is_remote:
        raise UsageError("DALI's reader needs local files.", remedy="Give cache=FOLDER, or use ImageNetReader.")
    paths = [opened.local_paths(number)[0] for number in range(len(opened.shards))]
    indexes = [shard.index_file for shard in opened.shards]
    if cache is not None:
        indexes = [_cached_index(path, shard.sidecars[0]) for path, shard in zip(paths, opened.shards, strict=True)]
        _claims.append(opened._cache)  # DALI opens the copies long after this returns.
    training = canonical_split(split) == "train" if training is None else training
    return {
        container.dali_keywords[0]: list(map(str, paths)),
        container.dali_keywords[1]: list(map(str, indexes)),
        "shard_id": place.rank,
        "num_shards": place.world_size,
        "pad_last_batch": True,
        "random_shuffle": training,
        "stick_to_shard": not training,
    }


def _cached_index(copy: AnyPath, checked: bytes) -> Path:
    """From the content that was checked when the split was opened, since the file may have been replaced since."""
    path = Path(f"{copy}.idx")
    with writing_to(path.parent):
        if not path.exists() or path.read_bytes() != checked:
            write_atomically(path, checked)
    return path
