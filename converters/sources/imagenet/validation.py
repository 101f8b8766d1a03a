"""Labels for validation images that are not in class folders."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from dataprep.converters.sources.imagenet.classes import ClassTables
from dataprep.converters.sources.imagenet.tables import WNID, files_named, read_rows, whole_number, words_of
from dataprep.core.errors import DataError, UnknownLayoutError
from dataprep.core.imaging.pixels import is_image_name
from dataprep.core.raw.accounting import assume
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.tree import Tree
from dataprep.core.text import abridged, counted, natural_key

OFFICIAL_COUNT = 50_000
_OFFICIAL_STEM = re.compile(r"ILSVRC2012_val_(\d{8})", re.IGNORECASE)


class Labels(NamedTuple):
    """Synsets by image stem, as `file` gives them. It may name images that are not there."""

    file: str
    synsets: dict[str, str]


def stem_of(file_name: str) -> str:
    return file_name.rpartition(".")[0] if is_image_name(file_name) else file_name


def read_labels(tree: Tree, tables: ClassTables, stems: Sequence[str], known: Collection[str]) -> Labels:
    """`stems` are those of all validation images. Every label file that is present must agree."""

    def synset(word: str) -> str | None:
        return word if word in known else word.lower() if WNID.fullmatch(word) else None

    def named_row(cells: list[str]) -> tuple[str, str] | None:
        for words in (words_of(cells), words_of(cells[::-1])):  # A spreadsheet's columns may be in either order.
            if len(words) > 1 and (found := synset(words[1])):
                return stem_of(words[0]), found
        return None

    sources = []
    for blob in files_named(tree, "LOC_val_solution|val_annotations"):
        sources.append(_by_name(blob, read_rows(blob, tables.encoding, named_row, "an image, then its synset,")))
    for blob in files_named(tree, "(imagenet_2012_validation_)?synset_labels"):
        rows = read_rows(
            blob, tables.encoding, lambda cells: synset(cells[0]) if len(cells) == 1 else None, "one synset"
        )
        sources.append(_by_line(blob, rows, stems))
    for blob in files_named(tree, r"ILSVRC\d+_(clsloc_)?validation_ground_truth"):
        if tables.has_devkit_ids or not sources:
            sources.append(_by_line(blob, _devkit_synsets(blob, tables), stems))
    if not sources:
        raise UnknownLayoutError(
            f"The validation images ({abridged(stems, 2)}) are not in class folders, and nothing labels them.",
            remedy="Put ILSVRC2012_devkit_t12.tar.gz, LOC_val_solution.csv or synset_labels.txt beside them, "
            "or leave them out with --split train.",
        )
    first = sources[0]
    for other in sources[1:]:
        if differing := [stem for stem in stems if first.synsets.get(stem) != other.synsets.get(stem)]:
            raise DataError(
                f"{first.file} and {other.file} disagree about {abridged(differing)}.",
                remedy="Move the wrong one away.",
            )
    return first


def _by_name(blob: Blob, rows: list[tuple[str, str]]) -> Labels:
    synsets: dict[str, str] = {}
    if twice := [stem for stem, synset in rows if synsets.setdefault(stem, synset) != synset]:
        raise DataError(
            f"{blob.name} gives two classes for {abridged(twice)}.", remedy="Correct it, or download it again."
        )
    return Labels(blob.name, synsets)


def _by_line(blob: Blob, rows: list[str], stems: Sequence[str]) -> Labels:
    """Line k is the image with the number k. Names with no such numbers go in sorted order."""
    official = [_OFFICIAL_STEM.fullmatch(stem) for stem in stems]
    by_number = {int(digits[-1]) if (digits := re.findall("[0-9]+", stem)) else 0: stem for stem in stems}
    lines = range(1, len(rows) + 1)
    if all(official) and len(rows) == OFFICIAL_COUNT and all(number in lines for number in by_number):
        # The whole official list: any image that it has a line for and that is not here is missing.
        return Labels(blob.name, {by_number.get(k, f"ILSVRC2012_val_{k:08d}"): rows[k - 1] for k in lines})
    if len(rows) != len(stems):
        raise DataError(
            f"{blob.name} has {counted(len(rows), 'labels')} for {counted(len(stems), 'validation images')}.",
            remedy="Labels are matched by line number, so none can be trusted. Restore the list or the missing images.",
        )
    if by_number.keys() == set(lines):
        return Labels(blob.name, {by_number[k]: rows[k - 1] for k in lines})
    natural = sorted(stems, key=natural_key)
    if any(official) or natural != sorted(stems):
        raise DataError(
            f"The images are not numbered 1 to {len(rows):,}, so it is unclear which line of {blob.name} is whose.",
            remedy="Sort them into class folders, or give a LOC_val_solution.csv that names each image.",
        )
    assume(
        "labels", f"The lines of {blob.name} follow the images' sorted names, from {natural[0]}", "LOC_val_solution.csv"
    )
    return Labels(blob.name, dict(zip(natural, rows, strict=True)))


def _devkit_synsets(blob: Blob, tables: ClassTables) -> list[str]:
    if not tables.has_devkit_ids:
        raise DataError(
            f"{blob.name} holds devkit ids, which are not labels, and there is no table of them.",
            remedy="Put the devkit's meta.mat or map_clsloc.txt beside it.",
        )
    ids = read_rows(
        blob, tables.encoding, lambda cells: whole_number(cells[0]) if len(cells) == 1 else None, "one devkit id"
    )
    if unknown := sorted(set(ids) - set(tables.devkit)):
        raise DataError(
            f"{blob.name} has ids that the devkit's table lacks: {abridged(unknown)}.",
            remedy="Download the devkit again.",
        )
    return [tables.devkit[number][0] for number in ids]
