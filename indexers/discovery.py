"""Finding other writers' shards, their splits and their indexes, with no manifest to go by."""

import glob
import re
from collections.abc import Iterable, Iterator
from itertools import compress

from dataprep.core.errors import DataError
from dataprep.core.model.manifest import has_ledger
from dataprep.core.model.splits import STANDARD_SPLITS, canonical_split, split_order
from dataprep.core.storage.paths import AnyPath, for_each, read_range, relative_name, walk_files
from dataprep.core.text import abridged
from dataprep.formats.base import Units
from dataprep.formats.dali_index import INDEX_FOLDER, index_path
from dataprep.formats.records import RecordFormat
from dataprep.formats.sniff import (
    READABLE_TITLES,
    CompressedError,
    NotARecordFileError,
    format_by_name,
    inflated_format,
    needs_manifest,
    sniff,
)
from dataprep.formats.webdataset.container import FORMAT as WEBDATASET

_NEVER_SHARDS = (".idx", ".crc", ".json", ".jsonl", ".txt", ".md", ".csv", ".pbtxt", ".jpg", ".jpeg", ".png")
_INDEX_START = re.compile(rb"(0|v1\.\d) \d+\r?\n")
_NUMBERED = re.compile(r"-(\d+)-of-(\d+)")
_DIGITS = re.compile("[0-9]+")
_AFTER_STEM = re.compile(r"(-\d+-of-\d+|\.(tfrec|record|ofrecord|tar$|tar\.|tgz$)|[-_.]?\d+(\.|$)).*", re.IGNORECASE)
_MOST_SHARDS = 1_000_000


def is_shard(path: AnyPath) -> bool:
    """Whether a file has a shard's name or a shard's content."""
    if path.name.lower().endswith(_NEVER_SHARDS):
        return False
    try:
        if needs_manifest(path.name):  # Another writer's have nothing to index or check.
            return has_ledger(path.absolute().parent.parent)
        if format_by_name(path.name):
            # NVIDIA's scripts give an index the name of its shard, in another folder.
            return not _INDEX_START.match(read_range(path, 0, 24))
        return path.is_file() and bool(sniff(path))
    except CompressedError:
        return inflated_format(path) is not None
    except NotARecordFileError:
        return False
    except OSError:
        return format_by_name(path.name) is not None


def _is_archive(path: AnyPath) -> bool:
    """Any tar may hold samples, but one that lies beside other shards is more likely their raw data or a backup."""
    return format_by_name(path.name) is WEBDATASET


def would_be_read_as_shard(out: AnyPath, name: str, splits: Iterable[str]) -> bool:
    """Whether a file in one of our folders falls to the globs that stock readers use."""
    globbed = tuple({*splits, "train", "val"})
    if _is_archive(out / name):
        return name.startswith(globbed)
    if "/" in name.removeprefix(f"{INDEX_FOLDER}/"):
        return name.endswith(".idx") or needs_manifest(name) or is_shard(out / name)
    return name.removeprefix(f"{INDEX_FOLDER}/").startswith(globbed) or is_shard(out / name)


def select_shards(paths: list[AnyPath]) -> list[AnyPath]:
    """In natural order: `part-2` comes before `part-10`. A damaged shard is known by its siblings."""
    verdicts = for_each(paths[0], is_shard, paths) if paths else []
    found = list(compress(paths, verdicts))
    series = {_series_of(path) for path in [path for path in found if not _is_archive(path)] or found}
    return sorted((path for path in paths if _series_of(path) in series), key=_natural_order)


def find_shards(folder: AnyPath) -> list[AnyPath]:
    try:
        paths = [folder / name for name, _ in walk_files(folder)]
    except OSError as error:
        raise DataError(f"{error.filename} cannot be listed: {error.strerror}.") from None
    shards = select_shards(paths)
    if outputs := sorted(
        {shard.absolute().parent.parent for shard in shards if needs_manifest(shard.name)} - {folder.absolute()},
        key=str,
    ):
        raise DataError(f"The shards in {folder} belong to {abridged(outputs)}.", remedy="Give that whole output.")
    if not shards:
        raise DataError(
            f"{folder} holds no {READABLE_TITLES} files.",
            remedy="Give a folder that dataprep convert wrote, or one that holds shards.",
        )
    return shards


def passed_over(folder: AnyPath, shards: Iterable[AnyPath]) -> list[str]:
    """Files of no known kind. One may be a shard whose start is damaged."""
    names = {shard.name for shard in shards}  # An index may have its shard's name.
    files = (name for name, _ in walk_files(folder) if not name.lower().endswith(_NEVER_SHARDS))
    return sorted(name for name in files if name.rpartition("/")[2] not in names)


def group_by_split(shards: Iterable[AnyPath], root: AnyPath) -> dict[str, list[AnyPath]]:
    """`coco_train.record-00000-of-00100` and `train/part-00000` both belong to `train`."""
    groups: dict[str, list[AnyPath]] = {}
    for path in shards:
        stem = _AFTER_STEM.sub("", path.name)
        folder = path.absolute().parent.name
        words = [canonical_split(word) for word in re.findall("[A-Za-z]+", stem)]
        if stem.lower() == "test-dev" or (len(words) == 1 and words[0] in STANDARD_SPLITS):
            name = re.sub(r"[-_.]*\d+$", "", stem)
        elif standard := [word for word in words if word in STANDARD_SPLITS]:
            name = standard[-1]
        else:
            name = folder if path.parent != root or stem in ("", "part", "part-r", "part-m") else stem
        groups.setdefault(name, []).append(path)
    return dict(sorted(groups.items(), key=lambda group: split_order(group[0])))


def numbering_gaps(shards: Iterable[AnyPath]) -> Iterator[tuple[AnyPath, str]]:
    """A pattern and a sentence for each numbered series that has a hole, or that mixes two sets."""
    series: dict[AnyPath, dict[int | None, set[int]]] = {}
    for path in shards:
        if numbered := _NUMBERED.search(path.name):
            pattern = path.with_name(_NUMBERED.sub("-*-of-*", path.name))
            series.setdefault(pattern, {}).setdefault(int(numbered[2]), set()).add(int(numbered[1]))
        elif len(numbers := _DIGITS.findall(path.name)) == 1:
            series.setdefault(_series_of(path), {}).setdefault(None, set()).add(int(numbers[0]))
    for pattern, by_total in series.items():
        if len(by_total) > 1:
            yield pattern, f"shards of different sets are mixed, of {' and '.join(map(str, by_total))}"
        for total, present in by_total.items():
            first = _first_number(pattern, total, present)
            end = min(max(present) if total is None else first + total, _MOST_SHARDS)
            if missing := [number for number in range(first, end) if number not in present]:
                yield pattern, f"the series lacks number{'s' if len(missing) > 1 else ''} {abridged(missing)}"


def _first_number(pattern: AnyPath, total: int | None, present: set[int]) -> int:
    """A few writers count from 1. With no total, numbers that start higher are years or sizes."""
    if total is not None:
        return int(total in present and 0 not in present)
    if pattern.name.startswith("part-"):
        return 0
    return min(present) if min(present) <= 1 else max(present)


def _series_of(path: AnyPath) -> AnyPath:
    return path.with_name(_DIGITS.sub("*", path.name))


def orphaned_indexes(root: AnyPath) -> list[str]:
    """Indexes in the `index` folder whose shard is gone."""
    names = (name for name, _ in walk_files(root / INDEX_FOLDER)) if (root / INDEX_FOLDER).is_dir() else ()
    shards = (name.removesuffix(".idx") for name in names if name.endswith(".idx"))
    return sorted(
        index_path(name)
        for name in shards
        if not any((root / name).parent.glob(f"{glob.escape(name.rpartition('/')[2])}*"))
    )


def find_index(shard: AnyPath, root: AnyPath) -> AnyPath | None:
    """A shard's index: under an `index` folder between it and `root`, or beside it."""
    folders = [folder for folder in shard.parents if folder == root or root in folder.parents]
    candidates = [folder / index_path(relative_name(shard, folder)) for folder in reversed(folders)]
    candidates += [path.with_suffix("") for path in candidates]
    if _is_archive(shard):
        candidates += [
            folder / WEBDATASET.sidecar_names(relative_name(shard, folder))[0] for folder in reversed(folders)
        ]
    candidates += [shard.with_name(shard.name + ".idx"), shard.with_suffix(".idx")]
    return next((path for path in candidates if path.is_file()), None)


def index_problem(container: RecordFormat, text: bytes, units: Units) -> str | None:
    """Why an index does not describe these records, if it does not."""
    try:
        return container.index_problem(text, units)
    except DataError as error:
        return error.message


def _natural_order(path: AnyPath) -> list[tuple[int, str]]:
    return [(int(digits or -1), text) for digits, text in re.findall(r"([0-9]*)([^0-9]*)", path.as_posix())]
