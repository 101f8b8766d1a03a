"""The diff operation."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from dataprep.core.errors import DataError
from dataprep.core.hashing import Hasher, digest
from dataprep.core.model.ledger import read_ledger
from dataprep.core.model.manifest import APPENDED, Manifest
from dataprep.core.model.schema import Value
from dataprep.core.model.splits import match_split
from dataprep.core.progress import Progress
from dataprep.core.storage.files import hash_file
from dataprep.core.storage.paths import AnyPath, StrPath, as_path
from dataprep.formats.features import Steps
from dataprep.formats.spelling import plain_key, plain_record
from dataprep.indexers.opening import open_splits
from dataprep.indexers.scanning import Scanner
from dataprep.indexers.split import Split
from dataprep.kinds.keys import UNLABELLED, id_of
from dataprep.kinds.kind import Kind
from dataprep.kinds.registry import dataset_of, kind_named_by, kind_of
from dataprep.verifiers.files import verify_files

_Records = dict[str, tuple[int, bytes]]  # Position and hash, by id.


@dataclass(frozen=True)
class Change:
    """One record. `fields` are those that differ, without `image/` in front."""

    split: str
    id: str
    kind: Literal["added", "removed", "changed"]
    fields: tuple[str, ...] = ()


@dataclass
class Difference:
    """`notes` are sentences on what differs outside the records: options, library versions and classes."""

    same_bytes: bool = False
    same_content: bool = False
    changes: list[Change] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def diff(a: StrPath, b: StrPath, *, workers: int | None = None, progress: Progress | None = None) -> Difference:
    """What `b` has added, removed or changed. Either may be any writer's shards, in any order, count or container.

    Records are matched by id, or by content if they have none. Raises DataError if either side is damaged.
    """
    scanner, paths = Scanner("Verifying", workers, progress), (as_path(a), as_path(b))
    for path in paths:
        # A manifest speaks for its shards only once they are known to match it. Repeats are for this to show.
        report = verify_files(path, scanner)
        if faults := [str(each) for each in report.faults if each.check != "duplicate"]:
            raise DataError(f"{path} cannot be compared{' until it is repaired' if report.splits else ''}:", faults)
    old, new = sides = [open_splits(path) for path in paths]
    manifests = [next(iter(side.values())).manifest for side in sides]
    if manifests[0] == manifests[1] and (manifests[0] or _same_files(old, new, scanner)):
        return Difference(True, True)

    result, same_classes = Difference(), True
    if manifests[0] and manifests[1]:
        result.notes += _notes(manifests[0], manifests[1])
        same_classes = _class_names(manifests[0]) == _class_names(manifests[1])
        result.notes += [] if same_classes else ["The classes differ."]
    pairs = {name: match_split(name, new) for name in old}
    for name, twin in [*pairs.items(), *((None, name) for name in new if name not in pairs.values())]:
        before, after = old.get(name or ""), new.get(twin or "")
        if before and after and _content(before) and _content(before) == _content(after):
            continue
        known = [
            _hashed(split, path, scanner) if split else {} for split, path in zip((before, after), paths, strict=True)
        ]
        result.changes += _changes(name or twin or "", before, after, *known)
    if len({next(iter(side.values())).container.conventions.rgb_only for side in sides}) > 1 and any(
        "encoded" in change.fields for change in result.changes
    ):
        result.notes.append("For OFRecord, grayscale images are encoded again; its ledger names them.")
    result.same_content = same_classes and not result.changes
    return result


def _same_files(old: dict[str, Split], new: dict[str, Split], scanner: Scanner) -> bool:
    shards = [[shard for split in side.values() for shard in split.shards] for side in (old, new)]
    if [shard.size for shard in shards[0]] != [shard.size for shard in shards[1]] or old.keys() != new.keys():
        return False
    first, second = (
        scanner.run([partial(hash_file, shard.paths[0]) for shard in side], [shard.size for shard in side], "Hashing")
        for side in shards
    )
    return first == second


def _content(split: Split) -> tuple[str, str] | None:
    """The hash of records that do not hold their ids would miss a renaming."""
    if split.manifest and (split.manifest.is_adopted or split.entry.schema.id_fields):
        return split.manifest.format, split.entry.content
    return None


def _class_names(manifest: Manifest) -> list[tuple[str, str]]:
    return [(entry.source_id, entry.name) for entry in manifest.classes]


def _notes(old: Manifest, new: Manifest) -> Iterator[str]:
    before, after = (
        {"dataset": each.dataset, "format": each.format, **each.options, **each.software} for each in (old, new)
    )
    for name in before | after:
        if before.get(name) != after.get(name) and name not in ("resharded", "adopted", APPENDED):
            yield f"{name} was {before.get(name)}, and is {after.get(name)}."


def _hashed(split: Split, path: AnyPath, scanner: Scanner) -> _Records:
    kind = (dataset_of(split), split.manifest.kind if split.manifest else None)
    tasks = [partial(_hash_records, part, kind, _is_typed(split)) for part in split.parts()]
    found = [
        pair for part in scanner.run(tasks, [shard.size for shard in split.shards], "Comparing", True) for pair in part
    ]
    ids = [record_id for record_id, _ in found]
    if split.manifest and not split.manifest.is_adopted:  # Only the ledger knows the ids of an extension's records.
        ids = [entry.id for entry in read_ledger(path, split.name) if entry.status != "skipped"]
    records: _Records = {}
    uses = Counter[str]()
    for position, (record_id, (_, content)) in enumerate(zip(ids, found, strict=True)):
        uses[name := record_id or f"content {content.hex()}"] += 1
        records[name if uses[name] == 1 else f"{name} (copy {uses[name]})"] = (position, content)
    return records


def _is_typed(split: Split) -> bool:
    """Whether the schema's types are the user's own, and not the container's choice."""
    return bool(split.manifest and not split.manifest.is_adopted and not kind_of(split).follows_conventions)


def _hash_records(part: Split, kind_name: tuple[str, str | None], typed: bool) -> list[tuple[str | None, bytes]]:
    kind = kind_named_by(*kind_name)
    records = (_fields(part, number, kind, typed) for number in range(len(part)))
    return [(record_id, digest(repr(sorted(fields.items())).encode())) for record_id, fields in records]


def _fields(split: Split, position: int, kind: Kind, typed: bool) -> tuple[str | None, dict[str, bytes]]:
    """A record's id and each field's hash, in terms that every container shares. An empty list is an absent key."""
    import numpy as np  # verify shares this package, and starts faster without NumPy.

    record, conventions, hashes = kind.plain(split[position]), split.container.conventions, {}
    types = {each.name: f"{each.dtype} {len(each.shape)}" for each in split.schema.fields} if split.schema else {}
    for key, value in record.items():
        parts: list[Value] = value if isinstance(value, list) else [value]
        if isinstance(value, Steps):  # With each step's length, so that it shows where steps end.
            parts = [part for step in value for part in (len(step), *(step if isinstance(step, list) else [step]))]
        is_empty = not typed and not any(isinstance(part, bytes | str) or np.size(part) for part in parts)
        if is_empty or (kind.has_positions and key == conventions.position_key):
            continue
        hasher = Hasher(types.get(key, "").encode() if typed else b"")
        for part in parts:
            if isinstance(part, bytes | str):
                hasher.update(digest(part if isinstance(part, bytes) else part.encode()))
                continue
            array = np.atleast_1d(part)
            if key in kind.label_keys and array.dtype.kind == "i":
                array = np.where(array == UNLABELLED, array, array - conventions.first_label)
            array = array.astype(np.int64) if array.ndim == 1 and array.dtype.kind == "i" else array
            hasher.update(f"{array.dtype} {array.shape}".encode())
            hasher.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        hashes[key] = hasher.digest()
    return id_of(plain_record(record)), hashes


def _changes(name: str, before: Split | None, after: Split | None, old: _Records, new: _Records) -> Iterator[Change]:
    for record_id, (position, content) in old.items():
        if record_id not in new:
            yield Change(name, record_id, "removed")
        elif before and after and new[record_id][1] != content:
            first, second = (
                _fields(split, at, kind_of(split), _is_typed(split))[1]
                for split, at in ((before, position), (after, new[record_id][0]))
            )
            keys = tuple(plain_key(key) for key in first | second if first.get(key) != second.get(key))
            yield Change(name, record_id, "changed", keys)
    yield from (Change(name, record_id, "added") for record_id in new if record_id not in old)
