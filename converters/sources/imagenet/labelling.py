"""Each image with its class, and those that cannot be given one."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from dataprep.converters.sources.imagenet.classes import ClassTables
from dataprep.converters.sources.imagenet.layout import Folder
from dataprep.converters.sources.imagenet.validation import read_labels, stem_of
from dataprep.core.errors import DataError
from dataprep.core.model.ledger import LedgerEntry, Note, skipped_entry
from dataprep.core.raw.accounting import use
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.textfiles import read_whole
from dataprep.core.raw.tree import Tree
from dataprep.core.text import storable

_TRAIN_NAME = re.compile(r"(n\d{8})_\d+\.")


@dataclass
class Labelled:
    """`images` maps class, then file name, to the file. Unlabelled images have the class ""."""

    images: dict[str, dict[str, Blob]] = field(default_factory=dict)
    rejected: list[LedgerEntry] = field(default_factory=list)
    found: int = 0
    clashes: list[str] = field(default_factory=list)

    def add(self, synset: str, file_name: str, blob: Blob) -> None:
        known = self.images.setdefault(synset, {}).setdefault(file_name, blob)
        if known is not blob:  # In an archive, and unpacked too.
            self.found -= 1
            use((known.name, blob.name))
            two_archives = Blob not in (type(known), type(blob))  # Neither was unpacked from the other.
            if known.size != blob.size or (two_archives and read_whole(known) != read_whole(blob)):
                self.clashes.append(f"{known.name} and {blob.name}")
            elif type(blob) is Blob:
                self.images[synset][file_name] = blob

    def reject(self, name: str, source: str, reason: str, detail: str) -> None:
        self.rejected.append(skipped_entry(name, storable(source), {"images": 1}, Note(reason, detail)))


def label_split(split: str, folders: list[Folder], tree: Tree, tables: ClassTables, known: Collection[str]) -> Labelled:
    result = Labelled(found=sum(len(folder.blobs) for folder in folders))
    loose: list[tuple[str, Blob]] = []
    for group, inside, blobs in folders:
        named = [(storable(inside + blob.name.rpartition("/")[2]), blob) for blob in blobs]
        if group is None:
            loose += named
        else:
            result.images.setdefault(group := storable(group), {})
            for file_name, blob in named:
                result.add(group, file_name, blob)
    loose.sort(key=lambda pair: pair[1].name)

    if split == "validation" and loose:
        _label_from_files(result, loose, tree, tables, known)
    else:
        for file_name, blob in loose:
            if split == "test":
                result.add("", file_name, blob)
            elif match := _TRAIN_NAME.match(file_name):
                result.add(match[1], file_name, blob)
            else:
                result.reject(file_name, blob.name, "no-label", "it is in no class folder")
    if result.clashes:
        raise DataError(
            f"Some images of {split} are there twice, and differ:",
            result.clashes,
            "Remove the incomplete copy, or rename them.",
        )
    return result


def _label_from_files(
    result: Labelled, loose: list[tuple[str, Blob]], tree: Tree, tables: ClassTables, known: Collection[str]
) -> None:
    sorted_already = {stem_of(name): synset for synset, names in result.images.items() for name in names}
    stems = sorted({*sorted_already, *(stem_of(name) for name, _ in loose)})
    labels = read_labels(tree, tables, stems, known)
    for file_name, blob in loose:
        synset = labels.synsets.get(stem_of(file_name))
        if synset is None:
            result.reject(file_name, blob.name, "no-label", f"{labels.file} has no row for it")
        elif sorted_already.get(stem_of(file_name), synset) != synset:
            raise DataError(
                f"{labels.file} puts {file_name} in {synset}, and it is in another class's folder too.",
                remedy="Remove the wrong one.",
            )
        else:
            result.add(synset, file_name, blob)
    for stem in sorted(labels.synsets.keys() - set(stems)):
        result.found += 1
        result.reject(stem, stem, "missing-image", f"{labels.file} labels it, but there is no such image")
