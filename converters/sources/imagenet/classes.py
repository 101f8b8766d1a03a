"""The class table: which classes there are, their names, and the devkit's own ids."""

import io
import re
from collections.abc import Collection
from functools import cached_property

from dataprep.converters.sources.imagenet.tables import WNID, files_named, read_rows, whole_number, words_of
from dataprep.core.errors import DataError
from dataprep.core.extras import import_extra
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.raw.accounting import leave, warn
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.textfiles import PADDING, read_whole, split_cells
from dataprep.core.raw.tree import Tree
from dataprep.core.text import UNICODE_FORMS, abridged, lookalikes

OFFICIAL_CLASSES = 1000
_CLASS_LISTS = r"LOC_synset_mapping|synset_words|imagenet_lsvrc_2015_synsets|synsets|wnids"
_HEADING = re.compile(r"(?i)^(ids?|names?|labels?|folders?)$|\b(class(es)?|categor(y|ies)|synsets?|wnids?)\b|^sep=")
_NAMES_ONLY = r"imagenet_metadata|words"  # These name far more synsets than any one dataset has.


class ClassTables:
    """Files are read when first needed, so SciPy is asked for only where `meta.mat` is the only table."""

    def __init__(self, tree: Tree, encoding: str | None) -> None:
        self.encoding = encoding
        self._lists = files_named(tree, _CLASS_LISTS)
        self._names = files_named(tree, _NAMES_ONLY)
        self._maps = files_named(tree, "map_clsloc")
        self._mats = [tree[name] for name in sorted(tree) if name.rpartition("/")[2] == "meta.mat"]

    @property
    def has_devkit_ids(self) -> bool:
        return bool(self._maps or self._mats)

    @cached_property
    def devkit(self) -> dict[int, tuple[str, str]]:
        """Synset and name by devkit id. These ids are not in the order of the labels."""
        if self._maps:
            return dict(read_rows(self._maps[0], self.encoding, _devkit_row, "a synset, its id and its name"))
        return _read_meta(self._mats[0]) if self._mats else {}

    def classes(self, found: Collection[str], first_label: int) -> dict[str, ClassEntry]:
        """Numbered in sorted order: that of the class list if there is one, else that of those found."""
        listed: dict[str, str] = {}
        source = ""
        if self._lists:
            source, listed = self._lists[0].name, _read_names(self._lists[0], self.encoding, found)
            for other in self._lists[1:]:
                if (names := _read_names(other, self.encoding, found)).keys() != listed.keys():
                    raise DataError(f"{source} and {other.name} list different classes.", remedy="Move one away.")
                listed = {synset: name or names[synset] for synset, name in listed.items()}
        elif self.has_devkit_ids:
            source, listed = (self._maps or self._mats)[0].name, dict(self.devkit.values())
        if listed and (unlisted := sorted(set(found) - set(listed))):
            cause = f" Its spellings differ in {UNICODE_FORMS}." if lookalikes([*unlisted, *listed]) else ""
            raise DataError(
                f"{source} does not list these classes: {abridged(unlisted)}.{cause}",
                remedy="Correct the list or the data. Without a list, classes are numbered in sorted order.",
            )
        if not listed and 1 < len(found) != OFFICIAL_CLASSES and all(map(WNID.fullmatch, found)):
            warn(
                f"With no class list, these {len(found)} synsets are numbered among themselves, and not as in "
                "ILSVRC2012. "
                "For the official labels, give a RAW that holds LOC_synset_mapping.txt or the devkit too."
            )
        if self._lists and list(listed) != sorted(listed) and not all(map(WNID.fullmatch, listed)):
            warn(
                f"The classes are numbered in sorted order, and {source} has another. "
                "Take the labels from the manifest."
            )
        unnamed = not any(listed.values()) and any(map(WNID.fullmatch, found))
        names = _read_names(self._names[0], self.encoding, found) if unnamed and self._names else listed
        return {
            synset: ClassEntry(label, names.get(synset) or synset, synset)
            for label, synset in enumerate(sorted(listed or found), first_label)
        }


def _read_names(blob: Blob, encoding: str | None, found: Collection[str]) -> dict[str, str]:
    """Any synset is a class. Among other names, so is a word with no folder, unless it reads like a heading."""
    own_words, absent = not any(map(WNID.fullmatch, found)), list[str]()
    has_spaces = any(" " in name for name in found)

    def parse(cells: list[str]) -> tuple[str, str] | None:
        if cells[0] not in found:  # A spreadsheet quotes a whole line, or a list of names.
            cells = [*split_cells(cells[0]), *cells[1:]] or cells
        first, *rest = [cells[0]] if cells[0] in found else cells[0].split(maxsplit=1)
        if not (WNID.fullmatch(first := first.strip('"')) or first in found):
            if not own_words or _HEADING.search(cells[0]):
                return None
            absent.append(cells[0])
            if rest and not has_spaces:
                return first, ", ".join([*rest, *cells[1:]])
            return cells[0], ", ".join(cells[1:])
        names = ", ".join(
            name for cell in (*rest, *cells[1:]) for part in cell.split(",") if (name := part.strip(PADDING))
        )
        return first if first in found else first.lower(), names

    rows = read_rows(blob, encoding, parse, "a synset such as n01440764, then its names,")
    if not any(names for name, names in rows if name in found):  # So a line of several words is no class with names.
        while rows and rows[0][0] not in found and rows[0][1] and absent:
            leave([f"{blob.name}: {absent.pop(0)!r}"], "Taken for a title.", "lines")
            del rows[0]
    if absent:
        warn(
            f"{blob.name} lists classes that have no images, and they get labels too: "
            f"{abridged(map(repr, absent), 3)}. Remove any line that is no class."
        )
    return dict(rows)


def _devkit_row(cells: list[str]) -> tuple[int, tuple[str, str]] | None:
    synset, *rest = words_of(cells)
    number = whole_number(rest[0]) if rest and WNID.fullmatch(synset) else None
    return None if number is None else (number, (synset.lower(), " ".join(rest[1:]).replace("_", " ")))


def _read_meta(blob: Blob) -> dict[int, tuple[str, str]]:
    scipy_io = import_extra("scipy.io", "devkit", f"Reading {blob.name}")
    data = read_whole(blob)
    try:
        synsets = scipy_io.loadmat(io.BytesIO(data), squeeze_me=True)["synsets"].reshape(-1)
        # The rows with children are the classes' ancestors.
        return {int(row[0]): (str(row["WNID"]), str(row["words"])) for row in synsets if row["num_children"] == 0}
    except Exception as error:  # SciPy's reader raises a dozen types for a damaged file.
        raise DataError(
            f"{blob.name} is not the devkit's table ({error}).", remedy="Download the devkit again."
        ) from None
