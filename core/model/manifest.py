"""The manifest: what a finished output holds. It is written last, so it is the commit."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from dataprep.core.errors import DataError
from dataprep.core.hashing import hash_sequence, hexdigest
from dataprep.core.model.account import Account, Guess, Unused
from dataprep.core.model.schema import Schema
from dataprep.core.model.splits import match_split
from dataprep.core.model.statistics import Statistics
from dataprep.core.storage.failures import raise_if_machine_failed
from dataprep.core.storage.files import FileSum
from dataprep.core.storage.paths import AnyPath, StrPath, as_path, walk_files

MANIFEST_NAME = "manifest.json"
CUT_FROM = "cut_from"  # In the details of a split whose items were listed as those of another.
APPENDED = "appended"  # In the options: for each append, the number of shards that it gave each split.
WORK_FOLDER = ".dataprep"
FORMAT_VERSION = 1
# Only where an append has brought longer names to npy shards: a release that knows version 1 would call the older,
# narrower files damaged.
WIDENED_VERSION = 2
PENDING = "pending."

_BLANK_HASH = b"0" * 32
_OWN_HASH = re.compile(rb'"manifest_hash": "([0-9a-f]{32})"\s*}\s*$')
_UNSAFE_PATH = re.compile(r"^/|^$|[\\:\x00]|(^|/)\.")
LOST_REMEDY = "Restore it from a copy, or convert again into a new folder."


class ClassEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    """A class: the `label` stored in records, its `name`, and its id in the raw data."""

    label: int
    name: str
    source_id: str


class ShardEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    """One shard: its files (npy has one per field) and how many records they hold.

    For a shard that is a volume or a block, `details` has its `volume`, `origin` and `shape`.
    """

    files: tuple[str, ...]
    records: int
    details: dict[str, Any] = {}


class Tally(msgspec.Struct, omit_defaults=True):
    """What became of the source, by unit (`images`, `annotations`), and repairs and skips by reason."""

    written: dict[str, int] = {}
    skipped: dict[str, int] = {}
    repairs: dict[str, int] = {}
    skips: dict[str, int] = {}


class SplitEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    """One split.

    `found` was counted in the raw data before anything was written, and `tally` in the ledger after.
    `inputs` is a hash of the names and labels that were found; `content` one of the records.
    """

    records: int
    found: dict[str, int]
    tally: Tally
    inputs: str
    content: str
    ledger: str
    schema: Schema
    shards: tuple[ShardEntry, ...]
    statistics: dict[str, Statistics] = {}
    details: dict[str, Any] = {}


class Fingerprints(msgspec.Struct, frozen=True):
    """`bytes` covers every file. `content` covers the records, whatever their order or shard count."""

    bytes: str
    content: str


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """Everything about a finished output. Paths are relative to its folder, with forward slashes.

    `dataset` is the layout that it was converted from. `kind` is set only for a layout from another package, and
    where the data decided it.
    `assumed` has the guesses, `unused` what was found and not converted, and `warnings` what looked wrong.
    """

    format_version: int = FORMAT_VERSION
    dataset: str
    format: str
    options: dict[str, Any]
    software: dict[str, str]
    fingerprints: Fingerprints
    classes: tuple[ClassEntry, ...]
    splits: dict[str, SplitEntry]
    files: dict[str, FileSum]
    kind: str | None = None
    assumed: tuple[Guess, ...] = ()
    unused: tuple[Unused, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def account(self) -> Account:
        """Those three lists together."""
        return Account(self.assumed, self.unused, self.warnings)

    def split_name(self, wanted: str) -> str:
        """This output's name for a split: `val` and `validation` stand for each other."""
        name = match_split(wanted, self.splits)
        if name is None:
            raise DataError(f"There is no split {wanted!r}. Choose one of: {', '.join(self.splits)}.")
        return name

    @property
    def is_adopted(self) -> bool:
        """Whether its records are another writer's, taken over by `reshard`."""
        return "adopted" in self.options

    def shards_by_run(self, split: str) -> list[int]:
        """How many shards of a split the conversion wrote, and then each append."""
        added = [counts.get(split, 0) for counts in self.options.get(APPENDED, ())]
        return [len(self.splits[split].shards) - sum(added), *added]

    def shards(self) -> Iterator[ShardEntry]:
        for split in self.splits.values():
            yield from split.shards


def compute_fingerprints(splits: dict[str, SplitEntry], files: dict[str, FileSum]) -> Fingerprints:
    return Fingerprints(
        bytes=hash_sequence(f"{name} {files[name].hash}".encode() for name in sorted(files)),
        content=hash_sequence(f"{name} {splits[name].content}".encode() for name in sorted(splits)),
    )


def encode_manifest(manifest: Manifest) -> bytes:
    """JSON whose last key is a hash of the whole text, taken with that hash as zeros."""
    fields = {key: value for key, value in msgspec.to_builtins(manifest).items() if not _is_absent(key, value)}
    fields["manifest_hash"] = _BLANK_HASH.decode()
    text = msgspec.json.format(msgspec.json.encode(fields), indent=1) + b"\n"
    head, _, tail = text.rpartition(_BLANK_HASH)
    return head + hexdigest(text).encode() + tail


def _is_absent(key: str, value: object) -> bool:
    return key in ("kind", "assumed", "unused", "warnings") and not value


def decode_manifest(text: bytes, where: str) -> Manifest:
    match = _OWN_HASH.search(text[-128:])
    head, _, tail = text.rpartition(match[1] if match else _BLANK_HASH)
    intact = bool(match and hexdigest(head + _BLANK_HASH + tail).encode() == match[1])
    try:
        version = msgspec.json.decode(text, type=_Versioned).format_version
        if version > WIDENED_VERSION:
            raise DataError(
                f"{where} has format version {version}, and this dataprep reads up to {WIDENED_VERSION}: "
                f"a newer release wrote it{'' if intact else ', or it is damaged'}.",
                remedy="Upgrade dataprep.",
            )
        if not intact:
            raise DataError(f"{where} does not match its own hash: it was edited or damaged.", (), LOST_REMEDY)
        manifest = msgspec.json.decode(text, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise DataError(f"{where} is damaged, or not a dataprep manifest: {error}.", (), LOST_REMEDY) from None
    if problems := list(_inconsistencies(manifest)):
        raise DataError(f"{where} is inconsistent.", problems, LOST_REMEDY)
    return manifest


class _Versioned(msgspec.Struct):
    format_version: int


def is_safe_path(name: str) -> bool:
    """Whether a stored path stays inside its folder. Such paths get opened and, on overwrite, removed."""
    return not _UNSAFE_PATH.search(name)


def _inconsistencies(manifest: Manifest) -> Iterator[str]:
    yield from (f"{name!r} is not a path inside the folder" for name in manifest.files if not is_safe_path(name))
    for name, split in manifest.splits.items():
        if split.records != sum(shard.records for shard in split.shards):
            yield f"the shards of {name} do not add up to its {split.records:,} records"
        if any(shard.records < 1 or not shard.files for shard in split.shards):
            yield f"{name} has an empty shard"
        for path in (split.ledger, *(path for shard in split.shards for path in shard.files)):
            if path not in manifest.files:
                yield f"{path!r} has no size and hash"


def is_unfinished(out: AnyPath) -> bool:
    """Whether a conversion into `out` is running or was interrupted."""
    work = out / WORK_FOLDER
    return work.is_dir() and (isinstance(work, Path) or any(walk_files(work)))  # Some stores keep empty folders.


def pending_name(name: str, file: FileSum) -> str:
    """In the work folder, for a file that an append replaces. It is moved into place only after the manifest."""
    return f"{PENDING}{hexdigest(name.encode())}.{file.hash}"


def places_of(out: AnyPath, name: str, file: FileSum) -> tuple[AnyPath, ...]:
    """Where to look for a ledger or a list, in turn. It may be moved into place between two looks."""
    return out / name, out / WORK_FOLDER / pending_name(name, file), out / name


def has_ledger(out: AnyPath) -> bool:
    """Whether `out` looks like our output, even with its manifest gone."""
    with suppress(OSError):
        return (out / "ledger").is_dir() and any(path.suffix == ".jsonl" for path in (out / "ledger").iterdir())
    return False


def find_manifest(out: AnyPath) -> Manifest | None:
    """The manifest of `out`, or None for a folder that dataprep did not write."""
    path = out / MANIFEST_NAME
    try:
        text = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        if is_unfinished(out):
            raise DataError(
                f"{out} is unfinished: its conversion was interrupted or is still running, "
                f"so there is no {MANIFEST_NAME}.",
                remedy="Run the same convert command again to finish it.",
            ) from None
        return None
    except OSError as error:
        raise_if_machine_failed(error, path)
        raise DataError(f"{path} cannot be read: {error.strerror}.", (), LOST_REMEDY) from None
    if b'"manifest_hash"' not in text and b'"format_version"' not in text and not has_ledger(out):
        return None  # Another tool's file of the same name.
    return decode_manifest(text, str(path))


def read_manifest(out: StrPath) -> Manifest:
    """Load and check the manifest of a finished output folder."""
    manifest = find_manifest(as_path(out))
    if manifest is None:
        raise DataError(f"{out} has no {MANIFEST_NAME}.", remedy="Give a folder that dataprep convert wrote.")
    return manifest
