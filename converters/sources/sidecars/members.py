"""Which images each split has, where lists or folder names say so."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from dataprep.converters.sources.coco.layout import split_of_folder
from dataprep.converters.sources.sidecars.pairing import folder_of
from dataprep.core.model.ledger import LedgerEntry, Note, skipped_entry
from dataprep.core.model.splits import refuse_unnamed_beside_train
from dataprep.core.raw.accounting import assume
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.textfiles import PADDING, decode_text, read_whole
from dataprep.core.text import storable

SPLIT_FOLDER = re.compile(r"(?i)(train(ing)?|val(id(ation)?)?|test(ing)?)[-_ ]?\d*")

_IMAGE_FOLDER = re.compile(r"(?i)(jpeg)?images")
_LINE_END = re.compile(r"\r+\n|\r|\n")
_AROUND = PADDING + "\t"


@dataclass
class Members:
    """One split. `images` may repeat. `lists` and `folders` are where they were found, by their names under RAW."""

    images: list[str] = field(default_factory=list)
    rejected: list[LedgerEntry] = field(default_factory=list)
    lists: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)

    def reject(self, listed: str, file: str, line: int, reason: str, problem: str) -> None:
        note = Note(reason, storable(f"line {line:,}: {listed} {problem}"))
        self.rejected.append(skipped_entry(storable(f"{file}:{line}"), storable(file), {"images": 1}, note))


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """Those that are not blank, without what editors leave around them."""
    lines = _LINE_END.split(text) if "\r" in text else text.split("\n")
    return ((number, bare) for number, line in enumerate(lines, 1) if (bare := line.strip(_AROUND)))


def read_lines(blob: Blob, encoding: str | None) -> list[tuple[int, str]]:
    return list(numbered_lines(decode_text(read_whole(blob), blob.name, encoding)))


def members_by_folder(images: Iterable[str], labelled: Collection[str]) -> dict[str, Members]:
    """A folder with no label file counts only where one with labels is like it, as `val/` is like `test/`."""
    patterns = set(map(_pattern, set(map(folder_of, labelled))))
    by_folder: dict[str, list[str]] = {}
    for name in sorted(images):
        by_folder.setdefault(folder_of(name), []).append(name)
    folders = [folder for folder in by_folder if _pattern(folder) in patterns]
    # A wrapper such as `my_test_set/` names no split.
    shared = posixpath.commonpath(folders).split("/")
    wrapper = next((depth for depth, part in enumerate(shared) if SPLIT_FOLDER.fullmatch(part)), len(shared))
    wrapper = wrapper if shared != [""] else 0
    splits = {folder: split_of_folder("/".join(folder.split("/")[wrapper:])) for folder in folders}
    refuse_unnamed_beside_train({f"{folder or '.'}/": split for folder, split in splits.items()})
    for folder, split in splits.items():
        if split and not any(SPLIT_FOLDER.fullmatch(part) for part in folder.split("/")) and not all(splits.values()):
            assume(
                "split",
                f"A folder with {split} among the words of its name is that split",
                "or rename it",
                [f"{folder}/"],
            )
    if any(splits.values()) and (unnamed := [f"{folder or '.'}/" for folder, split in splits.items() if not split]):
        assume("split", "A folder that names no split is train", "or call it train/", unnamed)
    members: dict[str, Members] = {}
    for folder, split in splits.items():
        own = members.setdefault(split or "train", Members())
        own.images += by_folder[folder]
        own.folders.append(folder)
    return members


def _pattern(folder: str) -> tuple[str, ...]:
    """A path without its split's name, and without what lies below `images`."""
    parts = ["*" if SPLIT_FOLDER.fullmatch(part) else part for part in folder.split("/")]
    return tuple(parts[: next((end for end, part in enumerate(parts, 1) if _IMAGE_FOLDER.fullmatch(part)), None)])
