"""`--deep`: each shard's records, then what only shows across shards."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dataprep.core.errors import DataError
from dataprep.core.hashing import Hasher, digest
from dataprep.core.model.schema import Record
from dataprep.core.model.splits import canonical_split
from dataprep.formats.base import locate
from dataprep.formats.npy import bytes_of
from dataprep.indexers.meaning import dataset_of, label_of, patch_arrays, unprefixed
from dataprep.indexers.scanning import Scanner
from dataprep.indexers.split import Split
from dataprep.verifiers.deep.fields import schema_problems
from dataprep.verifiers.deep.order import is_sorted_by_label
from dataprep.verifiers.deep.records import Doubt, RecordRules
from dataprep.verifiers.findings import Finding, Report

_REMEDY = "Correct the raw data if it is at fault, and convert it again with dataprep."
_MOST_LISTED = 20


@dataclass
class _Contents:
    """One shard's. `pictures` has each record's image hash, or None where it is blank and so may repeat."""

    file: str
    findings: list[Finding] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)
    pictures: list[bytes | None] = field(default_factory=list)


@dataclass(frozen=True)
class _ShardTask:
    """`keys` are those of the split's first record, which stand in for a schema where there is none."""

    part: Split
    rules: RecordRules
    keys: frozenset[str]

    def __str__(self) -> str:
        return self.part.shards[0].name

    def __call__(self) -> _Contents:
        contents = _Contents(str(self))
        for number in range(len(self.part)):
            contents.pictures.append(None)
            try:
                problems = self._check(self.part[number], contents)
            except DataError as error:
                problems = [error.message.rpartition("): ")[2].rstrip(".")]
            contents.findings += [
                Finding("content", str(self), each.problem, _REMEDY, number, severity="warning")
                if isinstance(each, Doubt)
                else Finding("content", str(self), each, _REMEDY, number)
                for each in problems
            ]
        return contents

    def _check(self, stored: Record, contents: _Contents) -> list[str | Doubt]:
        problems: list[str | Doubt] = []
        details = self.part.shards[0].details or {}
        if self.part.schema:
            problems += schema_problems({key: stored[key] for key in stored if key not in details}, self.part.schema)
        elif odd := sorted(self.keys ^ stored.keys()):
            problems.append(Doubt(f"only some records have {', '.join(odd)}, and DALI fails on such a key"))
        record = unprefixed(stored)
        if all(isinstance(problem, Doubt) for problem in problems):
            problems += self.rules.problems(record)
        if all(isinstance(problem, Doubt) for problem in problems):
            contents.pictures[-1] = _picture_hash(record, self.rules.dataset)
            if self.rules.dataset == "imagenet":
                contents.labels.append(int(label_of(record)))
        return problems


def check_contents(splits: dict[str, Split], scanner: Scanner, report: Report) -> None:
    tasks = {name: _tasks(split) for name, split in splits.items()}
    every = [task for split in tasks.values() for task in split]
    results = iter(scanner.run(every, [task.part.shards[0].size for task in every], "Decoding", decodes=True))
    contents = {name: [next(results) for _ in split] for name, split in tasks.items()}
    known = [name for name in splits if tasks[name][0].rules.dataset != "other"]
    findings = [finding for split in contents.values() for shard in split for finding in shard.findings]
    if known:
        report.add(findings, "Every record decodes at its declared size, and any labels line up and are in range.")
    else:
        report.findings += findings
    if unknown := [name for name in splits if name not in known]:
        report.unchecked.append(f"The values in {', '.join(unknown)}, whose keys are neither COCO's nor ImageNet's.")
    for name, shards in contents.items():
        if canonical_split(name) == "train":
            report.findings += _sorted_shards(name, shards)
    report.findings += _repeated_pictures(contents)


def _tasks(split: Split) -> list[_ShardTask]:
    manifest = split.manifest
    tiles = manifest.splits[split.name].details.get("tiles", {}) if manifest else {}
    rules = RecordRules(
        dataset_of(split),
        split.shards[0].format,
        {entry.label: entry for entry in manifest.classes} if manifest else {},
        {name: (tile["height"], tile["width"]) for name, tile in tiles.items()},
    )
    keys = frozenset(split[0] if split and not manifest else ())
    return [_ShardTask(part, rules, keys) for part in split.parts()]


def _picture_hash(record: Record, dataset: str) -> bytes | None:
    if "encoded" in record and dataset != "inria":
        return digest(record["encoded"]) if isinstance(record["encoded"], bytes) else None
    if dataset == "other":
        return None
    pixels: Any = record["data"] if dataset == "volumes" else patch_arrays(record)[0]
    hasher, blank = Hasher(), True
    for plane in pixels if dataset == "volumes" else [pixels]:
        hasher.update(bytes_of(np.ascontiguousarray(plane)))
        blank = blank and bool((plane == pixels[(0,) * (pixels.ndim - 1)]).all())
    return None if blank else hasher.digest()


def _sorted_shards(split: str, shards: list[_Contents]) -> Iterator[Finding]:
    remedy = "A reader with a shuffle buffer will see few classes at a time. Shuffle with dataprep reshard."
    whole = is_sorted_by_label([label for shard in shards for label in shard.labels])
    for file in [split] if whole else [shard.file for shard in shards if is_sorted_by_label(shard.labels)]:
        yield Finding("order", file, "its records are sorted by label", remedy, severity="warning")


def _repeated_pictures(contents: dict[str, list[_Contents]]) -> Iterator[Finding]:
    """An image that two held-out splits share is no leak: COCO's test-dev is cut from its test."""
    first_seen: dict[str, dict[bytes, tuple[str, int]]] = {}
    for name in sorted(contents, key=lambda name: canonical_split(name) != "train"):
        trained = next((seen for other, seen in first_seen.items() if canonical_split(other) == "train"), {})
        own = first_seen[name] = {}
        repeats: dict[str, list[tuple[str, int, tuple[str, int]]]] = {"duplicate": [], "leak": []}
        for shard in contents[name]:
            for number, picture in enumerate(shard.pictures):
                if picture is None:
                    continue
                if picture in trained:
                    repeats["leak"].append((shard.file, number, trained[picture]))
                if (first := own.setdefault(picture, (shard.file, number))) != (shard.file, number):
                    repeats["duplicate"].append((shard.file, number, first))
        for check, found in repeats.items():
            harm = "Scores on it flatter the model." if check == "leak" else "It counts twice."
            remedy = f"{harm} If that is not meant, remove one from the raw data."
            for file, number, other in found[:_MOST_LISTED]:
                problem = f"its image is also that of {locate(*other, None)}"
                yield Finding(check, file, problem, remedy, number, severity="warning")
            if rest := found[_MOST_LISTED:]:
                yield Finding(check, name, f"so it is for {len(rest):,} more records", remedy, severity="warning")
