"""`--deep`: each shard's records, then what only shows across shards."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from dataprep.core.errors import BadItemError
from dataprep.core.model.schema import Record
from dataprep.core.model.splits import canonical_split
from dataprep.formats.base import locate
from dataprep.indexers.scanning import Scanner
from dataprep.indexers.split import Split, UnreadableRecordError
from dataprep.kinds.kind import Caution, Context, Kind
from dataprep.kinds.registry import UNKNOWN, dataset_of, kind_named_by
from dataprep.verifiers.deep.fields import schema_problems
from dataprep.verifiers.deep.order import is_sorted_by_label
from dataprep.verifiers.findings import Finding, Report

_REMEDY = "Correct the raw data if it is at fault, and convert it again with dataprep."
_FITS_SCHEMA = "every record fits its schema"
_MOST_LISTED = 20


@dataclass
class _Contents:
    """One shard's. `claims` are those of the checks that ran. `pictures` has each record's image hash, or None."""

    file: str
    claims: set[str] = field(default_factory=set)
    findings: list[Finding] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)
    pictures: list[bytes | None] = field(default_factory=list)


@dataclass(frozen=True)
class _ShardTask:
    """`kind` is by name, as functions may not pickle. `keys`, the first record's, stand in for an absent schema."""

    part: Split
    kind: tuple[str, str | None]
    context: Context
    keys: frozenset[str]

    def __str__(self) -> str:
        return self.part.shards[0].name

    def __call__(self) -> _Contents:
        contents, kind = _Contents(str(self)), kind_named_by(*self.kind)
        for number in range(len(self.part)):
            contents.pictures.append(None)
            problems: list[str | Caution] = []
            try:
                self._check(self.part[number], kind, problems, contents)
            except UnreadableRecordError as error:
                problems.append(error.problem)
            except BadItemError as error:
                problems.append(error.detail)
            except (KeyError, TypeError, ValueError) as error:  # With no schema to have caught it.
                problems.append(f"it is not a record of {kind.name}: a key is absent or of another type ({error})")
            contents.findings += [
                Finding("content", str(self), each.problem, _REMEDY, number, severity="warning")
                if isinstance(each, Caution)
                else Finding("content", str(self), each, _REMEDY, number)
                for each in problems
            ]
        return contents

    def _check(self, stored: Record, kind: Kind, problems: list[str | Caution], contents: _Contents) -> None:
        """Each check may take for granted what those before it have shown."""
        details, record = self.part.shards[0].details or {}, kind.plain(stored)
        if self.part.schema:
            problems += schema_problems({key: stored[key] for key in stored if key not in details}, self.part.schema)
            contents.claims.add(_FITS_SCHEMA)
        elif odd := sorted(self.keys ^ stored.keys()):
            problems.append(Caution(f"only some records have {', '.join(odd)}, and DALI fails on such a key"))
        for check in kind.checks:
            if _are_harmless(problems) and check.applies(record, self.context):
                problems += check.run(record, self.context)
                contents.claims.add(check.claim)
        if _are_harmless(problems):
            contents.pictures[-1] = kind.picture_hash(record) if kind.picture_hash else None
            contents.labels += [kind.label(record)] if kind.label else []


def _are_harmless(problems: list[str | Caution]) -> bool:
    return all(isinstance(problem, Caution) for problem in problems)


def check_contents(splits: dict[str, Split], scanner: Scanner, report: Report) -> None:
    tasks = {name: _tasks(split) for name, split in splits.items()}
    every = [task for split in tasks.values() for task in split]
    results = iter(scanner.run(every, [task.part.shards[0].size for task in every], "Decoding", decodes=True))
    contents = {name: [next(results) for _ in split] for name, split in tasks.items()}
    for key in dict.fromkeys(task.kind for task in every):
        kind, names = kind_named_by(*key), [name for name in splits if tasks[name][0].kind == key]
        shards = [shard for name in names for shard in contents[name]]
        ran = {claim for shard in shards for claim in shard.claims}
        claims = [claim for claim in (_FITS_SCHEMA, *(check.claim for check in kind.checks)) if claim in ran]
        findings = [finding for shard in shards for finding in shard.findings]
        report.add(findings, _sentence(claims, names if len(names) < len(splits) else []))
        if kind is UNKNOWN and any(splits[name] for name in names):
            report.unchecked.append(f"The values in {', '.join(names)}, since nothing installed knows what they mean.")
    for name, shards in contents.items():
        if canonical_split(name) == "train":
            report.findings += _sorted_shards(name, shards)
    report.findings += _repeated_pictures(contents)


def _sentence(claims: list[str], only_in: list[str]) -> str | None:
    if not claims:
        return None
    text = ", and ".join(filter(None, (", ".join(claims[:-1]), claims[-1])))
    return f"In {', '.join(only_in)}, {text}." if only_in else f"{text[0].upper()}{text[1:]}."


def _tasks(split: Split) -> list[_ShardTask]:
    manifest = split.manifest
    classes = {entry.label: entry for entry in manifest.classes} if manifest else {}
    context = Context(split.container.conventions, classes, split.entry.details if manifest else {})
    kind, keys = (
        (dataset_of(split), manifest.kind if manifest else None),
        frozenset(split[0] if split and not manifest else ()),
    )
    return [_ShardTask(part, kind, context, keys) for part in split.parts()]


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
            harm = "Scores on it will be too optimistic." if check == "leak" else "It counts twice."
            remedy = f"{harm} If that is not meant, remove one from the raw data."
            for file, number, other in found[:_MOST_LISTED]:
                problem = f"its image is also that of {locate(*other, None)}"
                yield Finding(check, file, problem, remedy, number, severity="warning")
            if rest := found[_MOST_LISTED:]:
                yield Finding(check, name, f"the same holds for {len(rest):,} more records", remedy, severity="warning")
