"""Every pixel of every image and mask, which mask belongs to which image, and each image's split."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from dataprep.core.errors import BadItemError
from dataprep.core.imaging.pixels import is_image_name
from dataprep.core.model.arrays import Array
from dataprep.core.model.ledger import NO_CLASS, LedgerEntry
from dataprep.core.model.splits import STANDARD_SPLITS, canonical_split, split_in_name
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.tree import Tree
from dataprep.core.text import folded
from dataprep.formats.spelling import plain_record
from dataprep.kinds.segmentation_records import ALL_NODATA, Details, tiles_in
from dataprep.verifiers.findings import Finding
from dataprep.verifiers.source.audit import Audit, lost, reasons
from dataprep.verifiers.source.decoders import decode
from dataprep.verifiers.source.inria_masks import declared_nodata
from dataprep.verifiers.source.pictures import picture_problems
from dataprep.verifiers.source.segmentation_classes import Labelling, class_problems, labelling_of, lines_of
from dataprep.verifiers.source.tiles import (
    Comparison,
    expected_image,
    leave_reduced,
    lost_pages,
    places_by_source,
    raster_files,
)

# What a file's name may have that its partner's lacks.
_ROLE = re.compile(
    r"leftimg8bit|gtfine|gtcoarse|label(train)?ids|sat|image|img|rgb|masks?|seg(mentations?)?|gt|lab(els?)?|[lp]"
    r"|ann(ot(ation)?s?)?"
)
_HEADINGS = {
    (),
    ("",),
    *((word + end,) for word in ("id", "name", "path", "file", "filename", "images") for end in ("", "s")),
}
_NO_LABELS = re.compile(r"(?i)(^|/)test/.*_gtfine_label")  # Cityscapes keeps them secret.


def check(audit: Audit) -> Iterator[Finding]:
    files, aux = raster_files(audit)
    details = {name: cast(Details, entry.details) for name, entry in audit.manifest.splits.items()}
    options, first, tasks, masks = audit.manifest.options, next(iter(details.values())), [], dict[str, str]()
    labelling = labelling_of(audit.manifest, first)
    for split, own in details.items():
        places, entries = places_by_source(audit, split), dict[str, list[LedgerEntry]]()
        for entry in audit.ledgers[split]:
            if entry.status != "skipped" or entry.skips[0].reason in (ALL_NODATA, NO_CLASS):
                entries.setdefault(entry.source, []).append(entry)
        gaps = Counter(entry.source for entry in audit.ledgers[split])
        for source, listed in entries.items():
            tile = listed[0].id.rsplit("/", 2)[0]
            mask = tiles_in(own)[tile].get("mask")
            if absent := [name for name in (source, mask) if name and name not in files]:
                yield lost(absent[0], "this file was converted, and is not in RAW")
                continue
            masks |= {source: mask} if mask else {}
            audit.compared[split] += len(records := places.get(source, []))
            side = options["patch"] or 1 << 40
            corners = [map(int, each.id.rsplit("/", 2)[1:]) for each in listed if each.status == "skipped"]
            dropped = [np.s_[y : y + side, x : x + side] for y, x in corners]
            whole = gaps[source] == len(listed)
            comparison = Comparison(source, tile, records, whole, padding=labelling.ignore, dropped=dropped)
            sidecar = aux.get(source.lower())
            tasks.append(_Task(files[source], sidecar, files.get(mask or ""), listed, comparison, labelling, options))
        yield from _split_problems(audit, split, list(entries), files)
    audit.use([*masks.values(), *first["class_lists"], *(name for own in details.values() for name in own["lists"])])
    yield from _pair_problems(audit, files, masks, [str(task) for task in tasks if task.mask is None])
    declared = (declared_nodata(files[name], aux.get(name.lower())) for name in files if is_image_name(name))
    yield from (lost(".", problem) for problem in class_problems(audit.manifest, first, files, declared))

    results = audit.scanner.run(tasks, [task.image.size for task in tasks], "Comparing", decodes=True)
    yield from (finding for findings, _ in results for finding in findings)
    leave_reduced(audit, [str(task) for task, (_, is_reduced) in zip(tasks, results, strict=True) if is_reduced])
    audit.claim("every pixel of every image and mask in RAW")


def _words(path: str, options: Mapping[str, Any]) -> tuple[str, ...]:
    """Of a file's name, without those that say whether it is an image or a mask."""
    stem = folded(path.rpartition("/")[2].rpartition(".")[0] if is_image_name(path) else path.rpartition("/")[2])
    suffixes = (folded(options.get(name, "")) for name in ("image_suffix", "mask_suffix"))
    endings = [each.rpartition(".")[0] if is_image_name(each) else each for each in suffixes]
    stem = min((stem.removesuffix(ending) for ending in endings), key=len)
    return tuple(word for word in re.split(r"[-_. ]", stem) if not _ROLE.fullmatch(word))


def _place(path: str) -> list[str]:
    """The words of its folders, without the usual ones for images and masks."""
    words = re.findall(r"[^\W_]+", folded(path.rpartition("/")[0]))
    return [word for word in words if not _ROLE.fullmatch(word.removesuffix("s"))]


def _nearness(one: str, other: str) -> tuple[int, int]:
    """How much two paths share: of their folders, and of their names."""
    folders, names = (
        [Counter(re.findall(r"[^\W_]+", folded(path.rpartition("/")[part]))) for path in (one, other)]
        for part in (0, 2)
    )
    return (folders[0] & folders[1]).total(), (names[0] & names[1]).total()


def _pair_problems(audit: Audit, files: Tree, masks: dict[str, str], unlabelled: list[str]) -> Iterator[Finding]:
    options, namesakes = audit.manifest.options, dict[tuple[str, ...], list[str]]()
    for mask in masks.values():
        namesakes.setdefault(_words(mask, options), []).append(mask)
    for image, mask in masks.items():
        rivals = namesakes.get(_words(image, options), [])
        if _words(image, options) != _words(mask, options) or (
            _place(image) != _place(mask) and _nearness(image, mask) < max(_nearness(image, each) for each in rivals)
        ):
            yield lost(image, f"it is stored with {mask}, which is not its mask by name")
    yield from (
        lost(mask, "it is stored as the mask of several images") for mask, n in Counter(masks.values()).items() if n > 1
    )

    # What lies beside converted files and is named like them must be accounted for, unless lists choose among them.
    sources = {entry.source for ledger in audit.ledgers.values() for entry in ledger}
    rest = sorted(set(filter(is_image_name, files)).difference(sources, masks.values()))
    skipped = {_words(name, options) for name in sources.difference(masks, unlabelled)}
    audit.use(name for name in rest if _words(name, options) in skipped)
    bare = {_words(image, options): image for image in unlabelled}
    shapes = {_shape(mask) for mask in masks.values()}
    for name in rest:
        alone = bare.get(_words(name, options))
        if alone and _shape(name) in shapes and _split_of(name) == _split_of(alone) and not _NO_LABELS.search(name):
            yield lost(alone, f"it is stored without its mask, {name}")
    if not any(split.details["lists"] for split in audit.manifest.splits.values()):
        like = {(name.rpartition("/")[0], _shape(name)) for name in (*masks, *unlabelled)}
        stray = [name for name in rest if (name.rpartition("/")[0], _shape(name)) in like]
        given = options.get("image_suffix", "").lower()
        known = skipped | namesakes.keys()
        fitting = [name for name in stray if given in name.lower() and _words(name, options) not in known]
        yield from audit.unaccounted(fitting, "images")


def _shape(path: str) -> tuple[str, ...]:
    """The letters of its folders without any split's name, and the words of its name that tell its role."""
    folder, _, name = folded(path).rpartition("/")
    roles = (word for word in re.split(r"[-_. ]", name) if _ROLE.fullmatch(word))
    return re.sub(r"train(ing)?|val(id(ation)?)?|test(ing)?", "", folder), *roles


def _split_of(path: str) -> str | None:
    folders = re.sub("annot|images|labels|masks", "", folded(path)).split("/")[-2::-1]
    return next(filter(None, map(split_in_name, folders)), None)


def _split_problems(audit: Audit, split: str, sources: list[str], files: Tree) -> Iterator[Finding]:
    options, lists = audit.manifest.options, audit.manifest.splits[split].details["lists"]
    is_cut = "held_out" in options and canonical_split(split) in ("train", "val")
    if not lists:
        # A folder around everything may have any name.
        wrapper = posixpath.commonpath({name.rpartition("/")[0] for name in files if is_image_name(name)})
        for source in sources if split in STANDARD_SPLITS else ():
            if (named := _split_of(source.removeprefix(wrapper))) not in (None, "train" if is_cut else split):
                yield lost(source, f"it is stored in {split}, and its folder is one of {named}")
        return
    named_lines = {}
    for file in filter(files.__contains__, lists):
        for number, line in enumerate(lines_of(files[file], options.get("encoding")), 1):
            spellings = [line, *re.split(r"[\s,;|]+", line)[:1]]
            named_lines[f"{file}:{number}"] = {
                _words(each.strip('" ').replace("\\", "/"), options) for each in spellings
            }
    listed = set[tuple[str, ...]]().union(*named_lines.values())
    for source in sources:
        if _words(source, options) not in listed:
            yield lost(source, f"it is stored in {split}, and {' or '.join(lists)} does not name it")
    is_shared = is_cut or any("trainval" in file.lower() for file in lists)
    ledgers = audit.ledgers.values() if is_shared else [audit.ledgers[split]]
    known = {each for ledger in ledgers for entry in ledger for each in (_words(entry.source, options), entry.id)}
    if not is_shared or {"train", "val"} <= audit.ledgers.keys():
        for place, names in named_lines.items():
            if not names & known and place not in known and not names & _HEADINGS:
                yield lost(place, "this line's image is neither in the shards nor in the ledger")


@dataclass(frozen=True)
class _Task:
    """`entries` are those of the image's records, and of its windows that were left out as empty."""

    image: Blob
    aux: Blob | None
    mask: Blob | None
    entries: list[LedgerEntry]
    comparison: Comparison
    labelling: Labelling
    options: Mapping[str, Any]

    def __str__(self) -> str:
        return self.comparison.source

    def __call__(self) -> tuple[list[Finding], bool]:
        """Also whether the image has more than is stored."""
        try:
            mask = self.labelling.expected(self.mask) if self.mask else None
            image, tolerance, is_reduced = expected_image(data := self.image.read(), self.options.get("bits"))
            admitted = {reason for entry in self.entries for reason in reasons(entry)}
            if "made-rgb" in admitted:
                image = image[..., [0, 1, 2] if image.shape[2] > 2 else [0, 0, 0]]
            if "exif-applied" in admitted:
                image = _upright(image, decode(data).orientation)
            findings = list(lost_pages(str(self), data))
            for part, number in self.comparison.records if not self.options["patch"] else ():
                if (record := plain_record(part[number])).get("format") == b"jpeg":
                    problems = picture_problems(record["encoded"], data, self.entries[0], self.options.get("bits"))
                    findings += [lost(part.shards[0].name, f"{self}: {problem}", number) for problem in problems]
                    tolerance = 255  # Its bytes are the file's, or it was encoded again.
            findings += [*self.comparison.findings(image, tolerance, mask), *self._not_empty(image, mask)]
            return findings, is_reduced
        except BadItemError as error:
            return [lost(str(self), f"it cannot be compared: {error}")], False

    def _not_empty(self, image: Array, mask: Array | None) -> Iterator[Finding]:
        skipped = [entry for entry in self.entries if entry.status == "skipped"]
        nodata = self.options.get("nodata", declared_nodata(self.image, self.aux) if skipped else None)
        for entry, window in zip(skipped, self.comparison.dropped, strict=True):
            if entry.skips[0].reason == NO_CLASS:
                is_empty = mask is not None and bool((mask[window] == self.labelling.ignore).all())
            else:
                values = image[window][np.isfinite(image[window])]
                closeness = 1e-5 if image.dtype.kind == "f" else 0
                is_empty = bool(np.isclose(values, float("nan" if nodata is None else nodata), closeness, 0).all())
            if not is_empty:
                yield lost(
                    str(self), f"its window {entry.id} was left out as {entry.skips[0].reason}, and is not empty"
                )


def _upright(image: Array, orientation: int) -> Array:
    mirrored = image[:, ::-1] if orientation in (2, 4, 5, 7) else image
    return np.rot90(mirrored, {3: 2, 4: 2, 5: 1, 6: 3, 7: 3, 8: 1}.get(orientation, 0))
