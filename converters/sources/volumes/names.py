"""What a path says of its file: the split, the volume, and whether it holds a label."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from dataprep.converters.sources.volumes.containers import SUFFIX
from dataprep.core.model.splits import split_in_name
from dataprep.core.text import storable

# These are taken out of a volume's name, so adding one would rename stored volumes.
DATA_WORDS = ("data", "image", "images", "volume", "volumes", "imaging", "input", "inputs", "raw")
LABEL_WORDS = ("label", "labels", "mask", "masks", "target", "targets", "seg", "segmentation", "gt")

_ROLES = dict.fromkeys(DATA_WORDS, "data") | dict.fromkeys(LABEL_WORDS, "label")
_DECATHLON = {
    kind + ending: f"{split}/{kind}"
    for kind in ("images", "labels", "masks")
    for ending, split in (("tr", "train"), ("va", "val"), ("ts", "test"))
}
_DATA = re.compile(r"(data|image|img|volume|vol|imaging|input|raw|scan)s?")
_LABEL = re.compile(
    r"((label|mask|seg|segmentation)(map|tr|ts|va)?|segm|segmented|segment|annotation|annot|anno|groundtruth|truth|gt"
    r"|lbl|msk|target|[ad]seg|probseg|aparc|wmparc|parcellation|contour|delineation)s?|(label|mask|seg)s(tr|ts|va)"
)
_ENDS_AS_LABEL = re.compile(r"(?!no|un).+(label|mask|seg|segmentation)s?")
_FILLER = re.compile(r"ground|maps?|t[rs]|va|[xy]")


class Place(NamedTuple):
    """`split` is None where the path names none."""

    split: str | None
    volume: str
    is_label: bool


def place_of(path: str) -> Place:
    plain = "/".join(_DECATHLON.get(part.lower(), part) for part in bare(path).split("/"))
    *folders, stem = plain.split("/")
    if "imagestr/" in path.lower() or "imagests/" in path.lower():
        stem = stem.removesuffix("_0000")  # nnU-Net's number for the first modality.
    split = next(filter(None, map(split_in_name, [*reversed(folders), stem])), None)
    named = [word for word in re.findall("[A-Za-z]+", stem) if word.lower() in _ROLES]
    roles = {_ROLES[word.lower()] for word in (*named, *folders) if word.lower() in _ROLES}
    if letter := re.fullmatch(r"(?i)([xy])[-_]((?:train|val|test)[a-z]*)", stem):
        stem, roles = letter[2], {"label" if letter[1] in "yY" else "data"}
    for word in named:
        stem = re.sub(rf"[-_.]?(?<![A-Za-z]){word}(?![A-Za-z])", "", stem).strip("-_.")
    own = [folder for folder in folders if folder.lower() not in _ROLES and not split_in_name(folder)]
    own = own or [folder for folder in folders if not stem and folder.lower() not in _ROLES]
    name = "/".join(filter(None, [*own, stem])) or split or "train"
    return Place(split, storable(name), "label" in roles)


def bare(path: str) -> str:
    """Also without the final slash of a folder of slices, or the star that stands for their numbers."""
    if "*" in path and path.lower().endswith((".tif", ".tiff")):
        path = re.sub(r"(?i)[-_]?((?<![a-z])(z|slice|plane)[-_]?)?\*", "", path)
    return SUFFIX.sub("", path.removesuffix("/"))


def case_words(path: str) -> tuple[str, ...]:
    """The words and numbers that a scan's path shares with its label's."""
    return tuple(word for word in _words(path) if not _is_generic(word))


def names_label(text: str) -> bool:
    return any(_LABEL.fullmatch(word) or _ENDS_AS_LABEL.fullmatch(word) for word in _words(text))


def other_labels(paths: Collection[str]) -> set[str]:
    """Among files that `place_of` takes for data, those that other words call labels.

    A name such as `liver_segmentation` that all of them share is the dataset's, and says nothing of any file.
    """
    signs = {path: dict(_label_signs(path)) for path in paths}
    shared = set.intersection(*map(set, signs.values())) if signs else set()
    return {
        path for path, own in signs.items() if any(is_plain or sign not in shared for sign, is_plain in own.items())
    }


def label_letters(paths: Collection[str]) -> set[str]:
    """Each `NAME_y` beside a `NAME_x`. With a `NAME_z` they would be a vector's components."""
    stems = {bare(path).lower(): path for path in paths}
    return {
        path
        for stem, path in stems.items()
        if re.search(r"(^|[-_./])y$", stem) and f"{stem[:-1]}x" in stems and f"{stem[:-1]}z" not in stems
    }


def _label_signs(path: str) -> Iterator[tuple[str, bool]]:
    """Each word or folder that speaks of labels, and whether it can mean nothing else."""
    *folders, stem = bare(path).split("/")
    apart = re.findall("[a-z]+", stem.lower())
    for word in filter(names_label, _words(stem)):
        yield word, word in apart and bool(_LABEL.fullmatch(word))
    for folder in reversed(folders):
        words = _words(folder)
        holds_data = any(map(_DATA.fullmatch, words))
        if names_label(folder) and not {"no", "without"} & set(words):
            yield f"{folder}/", not holds_data and not case_words(folder)
        elif holds_data:
            return


def _words(text: str) -> list[str]:
    """`liverMask_01` has liver, mask and 01."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\x00-\x7f]+", text)]


def _is_generic(word: str) -> bool:
    return bool(_DATA.fullmatch(word) or _LABEL.fullmatch(word) or _FILLER.fullmatch(word) or split_in_name(word))
