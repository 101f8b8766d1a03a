"""Each split's pairs: by the lists of names in RAW, and else by folders."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import combinations

from dataprep.converters.sources.coco.locate import path_parts
from dataprep.converters.sources.segmentation.pairing import Found, Picture
from dataprep.converters.sources.segmentation.sidecars import sidecars_of
from dataprep.converters.sources.segmentation.tiles import Pair
from dataprep.converters.sources.sidecars.members import Members, read_lines
from dataprep.core.imaging.pixels import is_image_name
from dataprep.core.model.ledger import LedgerEntry
from dataprep.core.model.splits import STANDARD_SPLITS, canonical_split, refuse_unnamed_beside_train, split_in_name
from dataprep.core.raw.accounting import assume, leave, use, warn
from dataprep.core.raw.textfiles import split_cells
from dataprep.core.raw.tree import Tree
from dataprep.core.storage.paths import is_clutter
from dataprep.core.text import abridged, folded, natural_key, storable

_LIST = re.compile(
    r"(?i)(?P<root>(.*?/)??)(?P<sets>imagesets/(segmentation(aug)?/)?|splits?/|lists?/)?"
    r"(?P<name>(train(ing)?|val(id(ation)?)?|test(ing)?|trainval|default|aug)([-_]?aug|_list)?)\.(txt|lst)"
)
_OTHER_TASK = re.compile(
    r"(?i)(^|/)(imagesets/(main|layout|action)/[^/]*\.txt|annotations/[^/]*\.xml|scenecategories\.txt)$"
)
_CITYSCAPES_TEST = re.compile(r"(?i)/test/[^/]+/[^/]+_\d{6}_\d{6}_gtfine_label")
_HEADING = re.compile(r"(?i)(image|file)?[ _]?(id|name|path)?s?")


@dataclass
class Division:
    """One split. `absent` has the entries of names that are listed and fit no file, and `lists` the lists."""

    pairs: list[Pair]
    absent: list[LedgerEntry] = field(default_factory=list)
    lists: list[str] = field(default_factory=list)

    @property
    def has_masks(self) -> bool:
        return any(pair.mask for pair in self.pairs)


def divide(tree: Tree, found: Found, wanted: Collection[str], encoding: str | None) -> dict[str, Division]:
    """`wanted` are the splits that the user names."""
    others = {name.lower(): tree[name] for name in sorted(tree) if not is_image_name(name)}
    use(name for name in tree if is_clutter(name.rpartition("/")[2]))
    leave(filter(_OTHER_TASK.search, tree), "They are for other tasks, such as dataprep convert voc.", asked=True)
    members = _Lists(tree, found, encoding).members(set(map(canonical_split, wanted)))
    listed = {path for own in members.values() for path in own.images}
    rest = [each for each in _of_the_dataset(found) if each.path not in listed]
    if members:
        unlisted = [each for each in rest if each.split is None or each.split in members]
        labelled = [path for each in unlisted if each.path in found.masks for path in (each, found.masks[each.path])]
        leave((each.path for each in labelled), "No list of a split names them.")
        leave((each.path for each in unlisted), "They have no mask, and no list of a split names them.", asked=True)
        rest = [each for each in rest if each.split and each.split not in members]
    refuse_unnamed_beside_train({f"{each.folder or '.'}/": each.split for each in rest})
    if any(each.split for each in rest) and (unnamed := {f"{each.folder or '.'}/" for each in rest if not each.split}):
        assume("split", "A folder that names no split is train", "or call it train/", sorted(unnamed))
    for each in rest:
        members.setdefault(each.split or "train", Members()).images.append(each.path)

    images, divisions = {each.path: each for each in found.images}, {}
    for split, own in members.items():
        masks = _masks_of(split, own.images, found)
        files: list[tuple[Picture, str | None, str | None]]
        files = [(images[path], path, masks.get(path)) for path in dict.fromkeys(own.images)]
        if masks and not own.lists:
            files += [(each, None, each.path) for each in found.orphans if (each.split or "train") == split]
        pairs = []
        for name, (_, *paths) in zip(_unique_names([picture for picture, *_ in files]), files, strict=True):
            image, mask = (tree[path] if path else None for path in paths)
            sidecars = sidecars_of(image, others), sidecars_of(mask, others)
            use(blob.name for each in sidecars for blob in each if blob)
            pairs.append(Pair(name, image, mask, *sidecars))
        divisions[split] = Division(sorted(pairs, key=lambda pair: natural_key(pair.name)), own.rejected, own.lists)
    return divisions


def _of_the_dataset(found: Found) -> list[Picture]:
    """A folder with no pair counts only if it is plainly a split's images, or lies among folders that have pairs."""
    paired = [each for each in found.images if found.has_mask(each)]
    folders = {each.folder for each in paired}
    parents = {(each.folder.rpartition("/")[0], each.split) for each in paired if each.is_declared and each.place}
    return [
        each
        for each in found.images
        if each.folder in folders
        or (each.split and (each.is_declared or each.place[-1] == each.split))
        or (each.is_declared and (each.folder.rpartition("/")[0], each.split) in parents)
    ]


def _masks_of(split: str, images: list[str], found: Found) -> dict[str, str]:
    is_spare = "aug" in split or not any(path in found.masks for path in images)
    every = found.masks | found.spare if is_spare else found.masks
    masks = {path: every[path].path for path in images if path in every}
    if masks and all(map(_CITYSCAPES_TEST.search, (f"/{mask}" for mask in masks.values()))):
        leave(masks.values(), "The masks of Cityscapes' test split hold no labels.", asked=True)
        return {}
    return masks


def _unique_names(pictures: list[Picture]) -> list[str]:
    """The shortest form that tells all apart. Predictions are saved under these names."""
    forms = (
        [each.bare for each in pictures],
        ["/".join([*(part for part in each.place if part != each.split), each.bare]) for each in pictures],
        [each.path.rpartition(".")[0] for each in pictures],
    )
    unique = (names for names in forms if len(set(map(folded, names))) == len(names))
    return list(map(storable, next(unique, [each.path for each in pictures])))


def _warn_of_shared_images(members: dict[str, Members]) -> None:
    for first, second in combinations((members[name] for name in STANDARD_SPLITS if name in members), 2):
        if both := sorted(set(first.images).intersection(second.images)):
            problem = f"{first.lists[0]} and {second.lists[0]} both name {abridged(both, 3)}"
            warn(storable(f"{problem}, which flatters a model's score. Keep each image in one list."))


class _Lists:
    def __init__(self, tree: Tree, found: Found, encoding: str | None) -> None:
        self._tree, self._found, self._encoding = tree, found, encoding
        self._by_name: dict[str, list[Picture]] = {}
        for image in found.images:
            for name in {folded(image.path.rpartition("/")[2].rpartition(".")[0]), folded(image.bare)}:
                self._by_name.setdefault(name, []).append(image)
                self._by_name.setdefault(f"{folded(image.folder.rpartition('/')[2])}/{name}", []).append(image)

    def members(self, wanted: set[str]) -> dict[str, Members]:
        members: dict[str, Members] = {}
        for file in sorted(self._tree):
            if (match := _LIST.fullmatch(file)) and not _OTHER_TASK.search(file):
                name = canonical_split(match["name"].lower().removesuffix("_list").replace("-", "_"))
                self._read(file, match["root"], "train" if name == "default" else name, members)
        if "trainval" in members and "train" not in members and "trainval" not in wanted:
            both, held = members.pop("trainval"), set(members["val"].images if "val" in members else ())
            members["train"] = Members([path for path in both.images if path not in held], both.rejected, both.lists)
            assume("split", "With no train.txt, train is what val does not take of", "--split trainval", both.lists)
        standard = {path for name in STANDARD_SPLITS if name in members for path in members[name].images}
        for name in sorted(members.keys() - {*STANDARD_SPLITS, *wanted}):
            if standard.intersection(members[name].images):
                leave(members.pop(name).lists, "They repeat images of other lists; --split chooses one.", asked=True)
        use(file for own in members.values() for file in own.lists)
        _warn_of_shared_images(members)
        return members

    def _read(self, file: str, root: str, split: str, members: dict[str, Members]) -> None:
        if not (lines := read_lines(self._tree[file], self._encoding)):
            leave([file], "Such a list names no image.")
            return
        (own := members.setdefault(split, Members())).lists.append(file)
        for number, line in lines:
            first, *others = [word for cell in split_cells(line) for word in cell.split()] or [""]
            is_one_name = not re.search(r"(?i)\.(jpe?g|png|tiff?|bmp)\W", line)  # It may have spaces.
            whole = self._named(line, root, split) if is_one_name else []
            images, others = (whole, []) if whole else (self._named(first, root, split), others)
            if len(images) > 1:
                own.reject(line, file, number, "ambiguous-image", f"could be {abridged(each.path for each in images)}")
            elif images and (mask := self._other_mask(images[0], others)):
                own.reject(line, file, number, "other-mask", f"names another mask than {mask}, which has its name")
            elif images:
                own.images.append(images[0].path)
            elif first and (number > lines[0][0] or not _HEADING.fullmatch(first)):
                own.reject(line, file, number, "missing-image", "is listed, but RAW has no such image")

    def _named(self, written: str, root: str, split: str) -> list[Picture]:
        """A name may come with another machine's folders. Those that end as a file's own do tell namesakes apart."""
        *folders, base = map(folded, path_parts(written) or [""])
        stems = base, base.rpartition(".")[0] if is_image_name(base) else base
        keys = [*(f"{folder}/{stem}" for folder in folders[-1:] for stem in stems), *stems]
        images: list[Picture] = next(filter(None, map(self._by_name.get, keys)), [])

        def fit(image: Picture) -> tuple[bool, int, bool, bool]:
            shared = (Counter(folded(image.folder).split("/")) & Counter(folders)).total()
            return image.path.startswith(root), shared, image.split == split_in_name(split), self._found.has_mask(image)

        best = max(map(fit, images), default=None)
        return [image for image in images if fit(image) == best]

    def _other_mask(self, image: Picture, words: list[str]) -> str | None:
        mask = self._found.masks.get(image.path) or self._found.spare.get(image.path)
        if mask is None or not words or not is_image_name(words[0]):
            return None
        written, own = (folded(path_parts(path)[-1]).replace("trainids", "ids") for path in (words[0], mask.path))
        return None if written == own else mask.path
