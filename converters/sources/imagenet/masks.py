"""Masks that lie among the photos of a class, where they pass for more photos."""

import re
from collections.abc import Collection, Iterator

_WORDS = ("mask", "seg", "gt", "label", "annot")
_WORD = r"(?:masks?|seg|segmentations?|gt|labels?|annot(?:ations?)?)"
_MASK = re.compile(rf"(.+?)[-_. ]{_WORD}(?:[-_ ]?\d+)?|{_WORD}[-_ ](.+)")
_FOLDER = re.compile(rf"(?:^|/){_WORD}/")


def masks_among(names: Collection[str]) -> Iterator[str]:
    """Of one class's file names, those such as `a_mask.png` and `masks/a.png` for which there is a photo `a`."""
    everything = "\n".join(names).lower()
    if not any(word in everything for word in _WORDS):  # A million names pass here at almost no cost.
        return
    stems = {name: name.rpartition("/")[2].rpartition(".")[0].lower() for name in names}
    in_mask_folder = {name for name in names if _FOLDER.search(name.lower())}
    photos = {stem for name, stem in stems.items() if name not in in_mask_folder}
    for name, stem in stems.items():
        match = _MASK.fullmatch(stem)
        if (match and (match[1] or match[2]) in photos) or (name in in_mask_folder and stem in photos):
            yield name
