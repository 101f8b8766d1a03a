"""The inspect operation: what a folder of shards holds, from its manifest or from its records."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice

from dataprep.core.errors import DataError, UsageError
from dataprep.core.model.manifest import (
    ClassEntry,
    Fingerprints,
    Manifest,
    SplitEntry,
    Tally,
    find_manifest,
    has_ledger,
)
from dataprep.core.model.schema import Field, Record
from dataprep.core.model.splits import match_split
from dataprep.core.storage.paths import AnyPath, StrPath, as_path, for_each, relative_name
from dataprep.formats.base import REFETCH, DamagedRecordError, locate
from dataprep.formats.sniff import needs_manifest
from dataprep.indexers.discovery import find_shards, group_by_split
from dataprep.indexers.opening import open_split
from dataprep.indexers.streaming import RecordFile
from dataprep.kinds.inference import Survey
from dataprep.kinds.registry import recognised

SAMPLED_RECORDS = 1000


@dataclass(frozen=True)
class SplitFacts:
    """`shards` has each shard's record count, by name. `found` and `tally` are the manifest's."""

    records: int
    bytes: int
    shards: dict[str, int]
    schema: tuple[Field, ...]
    found: dict[str, int] = field(default_factory=dict)
    tally: Tally | None = None


@dataclass(frozen=True)
class Inspection:
    """With no manifest, `fingerprints` is None, and schemas and classes are those of each split's first records."""

    dataset: str
    format: str
    splits: dict[str, SplitFacts]
    classes: tuple[ClassEntry, ...]
    options: dict[str, object] = field(default_factory=dict)
    software: dict[str, str] = field(default_factory=dict)
    fingerprints: Fingerprints | None = None


def inspect(path: StrPath) -> Inspection:
    """Describe our output, or any writer's TFRecord, OFRecord or tar files, compressed or not. It verifies nothing."""
    root = as_path(path)
    if manifest := _manifest_of(root):
        return _from_manifest(root, manifest)
    splits, whole, formats = {}, Survey(), set[str]()
    for name, files in _record_files(root).items():
        numbers = for_each(root, RecordFile.count, files)
        counts = {_name(file.path, root): number for file, number in zip(files, numbers, strict=True)}
        formats |= {file.container.name + (" (compressed)" if file.compressed else "") for file in files}
        survey, lists = _surveyed(files)
        whole.merge(survey)
        size = sum(file.path.stat().st_size for file in files)
        splits[name] = SplitFacts(sum(counts.values()), size, counts, survey.fields() + lists)
    dataset, _ = recognised(each.name for split in splits.values() for each in split.schema)
    return Inspection(dataset, " and ".join(sorted(formats)), splits, whole.classes())


def find_record(path: StrPath, split: str | None, position: int) -> tuple[str, Record]:
    """Where a record of a split lies, and its values. The first split is the default."""
    root = as_path(path)
    manifest = _manifest_of(root)
    groups = {} if manifest else _record_files(root)
    names = list(manifest.splits if manifest else groups)
    name = match_split(split or names[0], names)
    if name is None:
        raise UsageError(f"{path} has no split {split!r}. Choose one of: {', '.join(names)}.")
    total = manifest.splits[name].records if manifest else 0
    if manifest and 0 <= position < total:
        opened = open_split(root, name)
        shard, number = opened.find(position)
        return f"{opened.shards[shard].name}, record {number:,}", opened[position]
    for file in groups.get(name, ()):
        if 0 <= (number := position - total) < (count := file.count()):
            try:
                record = file.container.decoder(None)(next(islice(file.stored(), number, None)).payload)
            except DamagedRecordError as error:
                raise DataError(f"{locate(file.path, number, None)}: {error}.", remedy=REFETCH) from None
            return f"{_name(file.path, root)}, record {number:,}", record
        total += count
    raise UsageError(f"{name} has {total:,} records, counted from 0, so there is no record {position:,}.")


def _manifest_of(root: AnyPath) -> Manifest | None:
    if not root.exists():
        raise DataError(f"{root} does not exist.", remedy="Give a folder of shards, or one shard.")
    manifest = find_manifest(root)
    if manifest is None and (has_ledger(root) or needs_manifest(root.name)):
        raise DataError(f"{root} has no manifest of its own.", remedy="Give a whole output, or restore its manifest.")
    return manifest


def _surveyed(files: Iterable[RecordFile]) -> tuple[Survey, tuple[Field, ...]]:
    """The features of the first records, and their feature lists."""
    survey, uses, types = Survey(), Counter[str](), dict[str, set[str]]()
    for features, lists in islice(chain.from_iterable(file.features() for file in files), SAMPLED_RECORDS):
        survey.add(features)
        uses.update(lists.keys())
        for key, steps in lists.items():
            types.setdefault(key, set()).update(step.dtype for step in steps if step.dtype)
    return survey, tuple(
        Field(
            key,
            " or ".join(sorted(types[key])) or "untyped",
            (None, None),
            "a feature list" + (f", in {count:,} of {survey.records:,} records" if count < survey.records else ""),
            optional=count < survey.records,
        )
        for key, count in sorted(uses.items())
    )


def _adopted_lists(root: AnyPath, manifest: Manifest, split: SplitEntry) -> tuple[Field, ...]:
    """A manifest's schema has only the features. Damaged shards are for verify to report."""
    if manifest.is_adopted:
        with suppress(DataError, OSError):
            return _surveyed(RecordFile(root / shard.files[0]) for shard in split.shards)[1]
    return ()


def _from_manifest(root: AnyPath, manifest: Manifest) -> Inspection:
    splits = {
        name: SplitFacts(
            split.records,
            sum(manifest.files[file].size for shard in split.shards for file in shard.files),
            {shard.files[0]: shard.records for shard in split.shards},
            split.schema.fields + _adopted_lists(root, manifest, split),
            split.found,
            split.tally,
        )
        for name, split in manifest.splits.items()
    }
    facts = (manifest.classes, manifest.options, manifest.software, manifest.fingerprints)
    return Inspection(manifest.dataset, manifest.format, splits, *facts)


def _record_files(root: AnyPath) -> dict[str, list[RecordFile]]:
    groups = group_by_split([root], root.parent) if root.is_file() else group_by_split(find_shards(root), root)
    return {name: for_each(root, RecordFile, paths) for name, paths in groups.items()}


def _name(path: AnyPath, root: AnyPath) -> str:
    return path.name if path == root else relative_name(path, root)
