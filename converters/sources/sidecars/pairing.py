"""Which label file belongs to which image. It is decided for a whole folder, so a stray namesake never stands in."""

import re
from collections.abc import Callable, Iterable
from functools import cache

from dataprep.converters.sources.coco.layout import split_of_folder
from dataprep.core.errors import DataError
from dataprep.core.raw.accounting import assume
from dataprep.core.text import abridged, folded

_Folders = dict[str, dict[str, list[str]]]  # Each folder's files by stem.

_ROLE = re.compile(r"(jpe?g|png)?(images?|imgs?)|annotations?|annots?|anns?|labels?|xmls?|txts?|")


def stem_of(name: str) -> str:
    return name.rpartition("/")[2].rpartition(".")[0]


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def pair_by_stem(images: Iterable[str], labels: Iterable[str], customary: Callable[[str], str]) -> dict[str, str]:
    """The label file of each image that has one. `customary` gives the label folder that the format prescribes."""
    image_folders, label_folders = _by_folder(images), _by_folder(labels)
    by_place: dict[tuple[str, ...], list[str]] = {}
    for folder in label_folders:
        by_place.setdefault(_place(folder), []).append(folder)
    reserved = {customary(folder): folder for folder in image_folders}

    def counterparts(folder: str) -> list[str]:
        return [each for each in by_place.get(_place(folder), ()) if reserved.get(each, folder) == folder]

    def of_no_other_split(folder: str) -> list[str]:
        return [each for each in label_folders if len({split_of_folder(each), split_of_folder(folder)} - {None}) < 2]

    for candidates in (counterparts, of_no_other_split):
        pairs: dict[str, str] = {}
        for folder, files in image_folders.items():
            pairs |= _match(files, label_folders.get(customary(folder), {})) or _only_match(
                folder, {each: _match(files, label_folders[each]) for each in candidates(folder)}
            )
        if pairs:
            break
    if pairs and candidates is of_no_other_split:
        about = (f"{folder_of(label) or '.'}/ for {folder_of(image) or '.'}/" for image, label in pairs.items())
        assume("labels", "The label files are those of the images' names in", "or call it labels/", sorted(set(about)))
    return pairs


def _by_folder(names: Iterable[str]) -> _Folders:
    folders: _Folders = {}
    for name in sorted(names):
        folder, _, base = name.rpartition("/")
        folders.setdefault(folder, {}).setdefault(base.rpartition(".")[0], []).append(name)
    return folders


@cache
def _place(folder: str) -> tuple[str, ...]:
    """What is left of a path without the words that say whether it holds images or labels."""
    return tuple(word for word in re.split(r"[/_ -]", folded(folder)) if not _ROLE.fullmatch(word))


def _match(images: dict[str, list[str]], labels: dict[str, list[str]]) -> dict[str, str]:
    spare = {folded(stem): files for stem, files in labels.items() if stem not in images}
    found = ((files, labels.get(stem) or spare.get(folded(stem))) for stem, files in images.items())
    return {image: label[-1] for files, label in found if label for image in files}


def _only_match(folder: str, matches: dict[str, dict[str, str]]) -> dict[str, str]:
    """Several folders may share the work, as long as no image is labelled twice."""
    pairs: dict[str, str] = {}
    for match in matches.values():
        if twice := sorted(match.keys() & pairs.keys()):
            raise DataError(
                f"It is unclear which labels belong to the images in {folder or '.'}/: {pairs[twice[0]]} and "
                f"{match[twice[0]]} both fit, and so it is for {abridged(twice, 3)}.",
                remedy="Move one set of label files away.",
            )
        pairs |= match
    return pairs
