"""Which pictures are images, which are masks, and which belong together: by their folders' names, or by their own."""

import posixpath
import re
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

from dataprep.core.errors import DataError
from dataprep.core.imaging.pixels import is_image_name
from dataprep.core.model.splits import canonical_split, split_in_name
from dataprep.core.raw.accounting import assume, leave
from dataprep.core.text import folded

Role = Literal["image", "mask"]

_FLAGS = "--image-folder, --mask-folder, --image-suffix and --mask-suffix"
_MASK_WORDS = "masks?|seg|segmentations?|gt|labels?|ann|annots?|annotations?"
_IN_A_FOLDER = (
    r"(?:(?<![a-z])|(?<=train)|(?<=val)|(?<=test)|(?<=default))(?:{})(?![a-z])"  # As in `masks_png` and `trainannot`.
)
_MASK_FOLDER = re.compile(
    _IN_A_FOLDER.format(
        f"segmentationclass(?:aug)?|gtfine|gtcoarse|ann_dir|anns|gts|segs|ground[-_ ]?truths?|trimaps|{_MASK_WORDS}"
    )
)
_IMAGE_FOLDER = re.compile(_IN_A_FOLDER.format("jpegimages|leftimg8bit|imgsfine|img_dir|images?|imgs?|photos|rgb"))
_MASK_NAME = re.compile(rf"_gt(?:fine|coarse)_label(?:train)?ids$|[-_. ](?:{_MASK_WORDS}|lab)$|^(?:{_MASK_WORDS})[-_ ]")
_IMAGE_NAME = re.compile(r"[-_. ](?:leftimg8bit|sat|image|img|rgb)$|^(?:image|img)[-_ ]")
_LETTER = re.compile(r"_[lp]$")  # CamVid's. It does not make a picture a mask.
_SPARE = re.compile(r"segmentationclassaug/|_gtcoarse_label")
_BY_PRODUCT = re.compile(
    r"(?i)(^|/)segmentation(object|classvisualization)\w*/|_gt(fine|coarse)_(color|instance(train)?ids|polygons)\.\w+$"
)


@dataclass(frozen=True)
class Naming:
    """What the user says of the names. A suffix may end with an extension."""

    image_folder: str | None = None
    mask_folder: str | None = None
    image_suffix: str | None = None
    mask_suffix: str | None = None


class Picture(NamedTuple):
    """`place` has its folders, and `bare` its name, without the words that say what it is. `stem` keeps them."""

    path: str
    place: tuple[str, ...]
    stem: str
    bare: str
    is_declared: bool

    @property
    def folder(self) -> str:
        return self.path.rpartition("/")[0]

    @property
    def split(self) -> str | None:
        named = ("train_extra" if part == "train_extra" else split_in_name(part) for part in reversed(self.place))
        return next(filter(None, named), None)


class Found(NamedTuple):
    """`masks` and `spare` are by their image's path. VOC's augmented masks and Cityscapes' coarse ones are spare."""

    images: list[Picture]
    masks: dict[str, Picture]
    spare: dict[str, Picture]
    orphans: list[Picture]

    def has_mask(self, image: Picture) -> bool:
        return image.path in self.masks or image.path in self.spare


def find_pairs(files: Collection[str], naming: Naming) -> Found:
    images, masks = _by_role(_without_by_products(files, naming), naming)
    is_spare = {mask: bool(_SPARE.search(mask.path.lower())) for mask in masks}
    main, spare = (_pair(images, [mask for mask in masks if is_spare[mask] == side]) for side in (False, True))
    main |= _pair_across_folders(images, masks, main | spare)
    paired = {*main.values(), *spare.values()}
    folders = {mask.folder for mask in paired if not is_spare[mask]}
    leave((mask.path for mask in masks if mask not in paired), f"No image has the name of such a mask; see {_FLAGS}.")
    leave((mask.path for mask in spare.values()), "Other masks go first; --mask-folder chooses these.", asked=True)
    return Found(images, main, spare, [mask for mask in masks if mask not in paired and mask.folder in folders])


def _without_by_products(files: Collection[str], naming: Naming) -> list[str]:
    aside = set(filter(_BY_PRODUCT.search, files))
    if any(name.lower().endswith("_labelids.png") for name in files):
        aside.update(name for name in files if name.lower().endswith("_labeltrainids.png"))
    leave(aside, "They hold objects, or the same labels in another form.", asked=True)
    if naming.mask_suffix:
        aside = {name for name in aside if _without_suffix(name, naming.mask_suffix) is None}
    if naming.mask_folder:
        aside = {name for name in aside if f"{_plain(naming.mask_folder)}/" not in folded(name) or "_gt" in name}
    return sorted(name for name in files if is_image_name(name) and name not in aside)


def _by_role(paths: list[str], naming: Naming) -> tuple[list[Picture], list[Picture]]:
    """Names decide only where no folder is one of masks, since a photo may well be called `face_mask`."""
    folders = {path.rpartition("/")[0] for path in paths}
    wrapper = folded(posixpath.commonpath(folders)) if folders else ""
    read = cache(lambda folder: _read_folder(folded(folder), wrapper, naming))
    by_folder = bool(naming.mask_folder) or any(read(folder)[0] == "mask" for folder in folders)
    found: dict[Role, list[Picture]] = {"image": [], "mask": []}
    for path in paths:
        folder, _, name = path.rpartition("/")
        (declared, place, given), stem = read(folder), name.rpartition(".")[0]
        as_image, as_mask = (_without_suffix(name, suffix) for suffix in (naming.image_suffix, naming.mask_suffix))
        if as_image is not None and as_mask is not None and not by_folder:  # The longer suffix counts.
            is_longer = len(naming.image_suffix or "") > len(naming.mask_suffix or "")
            as_mask = None if is_longer else as_mask
        is_mask = as_mask is not None if naming.mask_suffix else by_folder or bool(_MASK_NAME.search(stem.lower()))
        is_mask &= "mask" in given if naming.mask_folder else declared == "mask" or not by_folder
        is_image = as_image is not None or not naming.image_suffix
        is_image &= "image" in given if naming.image_folder else declared != "mask" or not by_folder
        if is_mask:
            bare = _without_words(stem, _MASK_NAME, _LETTER) if as_mask is None else as_mask
            found["mask"].append(Picture(path, place, folded(as_mask or stem), bare, True))
        elif is_image:
            bare = _without_words(stem, _IMAGE_NAME) if as_image is None else as_image
            found["image"].append(Picture(path, place, folded(as_image or stem), bare, declared == "image"))
        elif naming.mask_suffix if declared == "mask" else naming.image_suffix or naming.image_folder:
            leave([path], f"They do not fit {_FLAGS}.", asked=declared == "mask" or not by_folder)
    return found["image"], found["mask"]


def _read_folder(folder: str, wrapper: str, naming: Naming) -> tuple[Role | None, tuple[str, ...], set[Role]]:
    """What its innermost telling name says it holds, its other names, and what the user's flags say it holds."""
    role: Role | None = None
    given, shared = set[Role](), len(wrapper.split("/")) if wrapper else 0
    flags: dict[Role, str | None] = {"image": naming.image_folder, "mask": naming.mask_folder}
    for name, flag in sorted(flags.items(), key=lambda each: -len(each[1] or "")):
        if flag is not None and not _plain(flag):
            given.add(name)
        elif flag is not None:
            pattern = _IN_A_FOLDER.format(re.escape(_plain(flag)))
            folder, count = re.subn(pattern, "/" * _plain(flag).count("/"), folder, count=1)
            given |= {name} if count else set()
    parts = folder.split("/")
    # A wrapper such as `my_test_masks/` says nothing, unless it is plainly a split's folder.
    place = [part for part in map(canonical_split, parts[:shared]) if part == split_in_name(part)]
    for part in parts[shared:]:
        role = "mask" if _MASK_FOLDER.search(part) else "image" if _IMAGE_FOLDER.search(part) else role
        place.append(canonical_split(_IMAGE_FOLDER.sub("", _MASK_FOLDER.sub("", part)).strip("-_. ")))
    return "image" if "image" in given else role, tuple(filter(None, place)), given


def _plain(folder: str) -> str:
    return "/".join(part for part in folded(folder).replace("\\", "/").split("/") if part not in ("", "."))


def _without_suffix(name: str, suffix: str | None) -> str | None:
    """None if the name does not end so."""
    text = name if suffix and is_image_name(suffix) else name.rpartition(".")[0]
    return text[: -len(suffix)] if suffix and text.lower().endswith(suffix.lower()) else None


def _without_words(stem: str, *patterns: re.Pattern[str]) -> str:
    match = next(filter(None, (re.search(each.pattern, stem, re.IGNORECASE) for each in patterns)), None)
    return (stem[: match.start()] + stem[match.end() :] if match else "") or stem


def _pair(images: list[Picture], masks: list[Picture]) -> dict[str, Picture]:
    """Equal names first, then a mask's that adds a word, then names that each add one."""
    pairs, clashes = dict[str, Picture](), list[str]()
    for image_is_bare, mask_is_bare in ((False, False), (False, True), (True, True)):
        taken = set(pairs.values())
        free = _grouped((each for each in masks if each not in taken), _key(mask_is_bare))
        for key, own in _grouped((each for each in images if each.path not in pairs), _key(image_is_bare)).items():
            if key in free:
                clashes += [" and ".join(each.path for each in group) for group in (own, free[key]) if len(group) > 1]
                pairs[own[0].path] = free[key][0]
        if clashes:
            raise DataError(
                "These files would be the same image, or masks of the same image:",
                clashes,
                f"Choose with {_FLAGS}, or remove one of each.",
            )
    return pairs


def _pair_across_folders(images: list[Picture], masks: list[Picture], pairs: dict[str, Picture]) -> dict[str, Picture]:
    """Where folders have nothing else in common, as `jpg_images/` and `png_masks/`, a name that is unique decides."""
    busy = {path.rpartition("/")[0] for path in pairs} | {mask.folder for mask in pairs.values()}
    sides = [_grouped((each for each in side if each.folder not in busy), _name) for side in (images, masks)]
    found = {
        own[0]: others[0]
        for name, own in sides[0].items()
        if len(own) == len(others := sides[1].get(name, [])) == 1 and others[0].split in (None, own[0].split)
    }
    if folders := sorted({f"{image.folder or '.'}/ with {mask.folder}/" for image, mask in found.items()}):
        assume("pairs", "Pictures of the same name belong together", "--image-folder and --mask-folder", folders)
    return {image.path: mask for image, mask in found.items()}


def _key(is_bare: bool) -> Callable[[Picture], Hashable]:
    return lambda picture: (picture.place, _name(picture) if is_bare else picture.stem)


def _name(picture: Picture) -> str:
    return folded(picture.bare)


def _grouped(pictures: Iterable[Picture], key: Callable[[Picture], Hashable]) -> dict[Hashable, list[Picture]]:
    groups: dict[Hashable, list[Picture]] = {}
    for picture in pictures:
        groups.setdefault(key(picture), []).append(picture)
    return groups
