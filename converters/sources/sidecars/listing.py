"""From the splits' images and their label files to the listing, with an account of every file."""

import posixpath
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

from dataprep.converters.pipeline.source import Listing, SplitListing
from dataprep.converters.sources.coco.builder import CocoBuilder
from dataprep.converters.sources.coco.layout import OVERLAPPING_SPLITS
from dataprep.converters.sources.coco.values import meaning
from dataprep.converters.sources.sidecars.item import SidecarItem
from dataprep.converters.sources.sidecars.members import Members
from dataprep.converters.sources.sidecars.pairing import folder_of, stem_of
from dataprep.converters.sources.sidecars.reading import LabelFile, Lost
from dataprep.core.imaging.pixels import is_image_name
from dataprep.core.model.ledger import LedgerEntry, Note, skipped_entry
from dataprep.core.model.schema import Schema
from dataprep.core.raw.accounting import NOT_CHOSEN, leave, use, warn
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.tree import Tree
from dataprep.core.text import abridged, counted, storable
from dataprep.formats.spelling import plain_key

_NO_LABELS = LabelFile([], 0)
_NO_FILE = Note("no-label-file", "it has no label file, and so no objects")
_EMPTY_FILE = Note("empty-label-file", "its label file has no objects")
_REPEATED = Note("repeated-image-entry", "listed again; written once")


@dataclass(frozen=True)
class LabelledSet:
    """`members` has every split of RAW, so that no id depends on which are converted. All keys are names under RAW.

    `pairs` has each image's label file, which is in `parsed` or in `unreadable`.
    """

    tree: Tree
    members: Mapping[str, Members]
    pairs: Mapping[str, str]
    parsed: Mapping[str, LabelFile]
    unreadable: Mapping[str, Note]
    instances: Mapping[str, Blob] = field(default_factory=dict)

    def split(self, name: str, schema: Schema, builder: CocoBuilder, details: Mapping[str, object]) -> SplitListing:
        own, uses = self.members[name], Counter(self.members[name].images)
        items, rejected, left_out = [], list(own.rejected), list[LedgerEntry]()
        found = Counter(images=len(uses) + len(own.rejected))
        for image, times in uses.items():
            label = self.pairs.get(image, "")
            content = self.parsed.get(label, _NO_LABELS)
            found["annotations"] += content.count
            if problem := self.unreadable.get(label) or self._shared.get(image):
                lost = dict(+Counter(images=1, annotations=content.count))
                rejected.append(skipped_entry(self._ids[image], storable(image), lost, problem))
                continue
            rejected += _entries(label, content.faults)
            left_out += _entries(label, content.repeats)
            repairs = [] if content.count else [_EMPTY_FILE if label else _NO_FILE]
            items.append(
                SidecarItem(
                    self._ids[image], self.tree[image], storable(image.rpartition("/")[2]), *content.size,
                    list(content.objects), [], [*repairs, _REPEATED] if times > 1 else repairs, builder.masks,
                    None, storable(label), self.instances.get(image), content.count,
                )
            )  # fmt: skip
        places = {"lists": list(map(storable, own.lists)), "folders": list(map(storable, own.folders))}
        return SplitListing(
            name, schema, builder, items, dict(+found), rejected, {**places, **details}, left_out=left_out
        )

    def account(self, chosen: Collection[str], suffix: str, unlisted: str) -> None:
        """`suffix` is that of label files, and `unlisted` says why an image is in no split."""
        for name, own in self.members.items():
            files = [*own.lists, *(self.pairs[image] for image in own.images if image in self.pairs)]
            files += (self.instances[image].name for image in own.images if image in self.instances)
            if name in chosen:
                use(files)
            else:
                leave([*files, *own.images], NOT_CHOSEN, asked=True)
        leave([*filter(is_image_name, self.tree), *self.pairs.values()], unlisted)
        folders = set(map(folder_of, self.pairs.values()))
        orphans = (name for name in self.tree if name.lower().endswith(suffix) and folder_of(name) in folders)
        leave(orphans, "No image has the name of such a label file.")
        self._warn_of_splits({name: set(self.members[name].images) for name in chosen})

    def _warn_of_splits(self, splits: dict[str, set[str]]) -> None:
        for name, images in splits.items():
            bare = sorted(images.difference(self.pairs))
            if 2 * len(bare) > len(images) and not name.startswith(("test", "unlabeled")):
                warn(
                    f"{len(bare):,} of the {counted(len(images), 'images')} of {name} have no label file, and are "
                    f"stored with no objects: {abridged(bare, 3)}. Check that the label files have the images' names."
                )
        for one, other in combinations((name for name in splits if name not in OVERLAPPING_SPLITS), 2):
            if shared := sorted(splits[one] & splits[other]):
                warn(
                    f"{one} and {other} share {counted(len(shared), 'images')}: {abridged(shared, 3)}. "
                    "A score on images that were trained on is too good. List each in one split."
                )

    @cached_property
    def _images(self) -> list[str]:
        return list(dict.fromkeys(image for own in self.members.values() for image in own.images))

    @cached_property
    def _ids(self) -> dict[str, str]:
        """The stem, as scoring tools expect. Where stems clash, even only as numbers, it is the path."""
        stems = {image: stem_of(image) for image in self._images}
        keys = {image: meaning(stem) for image, stem in stems.items()}
        uses = Counter(keys.values())
        start = len(posixpath.commonpath(set(map(folder_of, stems))))
        return {
            image: storable(stem if uses[keys[image]] == 1 else image[start:].lstrip("/"))
            for image, stem in stems.items()
        }

    @cached_property
    def _shared(self) -> dict[str, Note]:
        """The images whose label file fits another image too."""
        claims: dict[str, list[str]] = {}
        for image in self._images:
            if image in self.pairs:
                claims.setdefault(self.pairs[image], []).append(image)
        return {
            image: Note("ambiguous-image", storable(f"{label} fits {abridged(images)}; rename or remove all but one"))
            for label, images in claims.items()
            if len(images) > 1
            for image in images
        }


def labels_in_use(tree: Tree, members: Mapping[str, Members], pairs: Mapping[str, str]) -> list[Blob]:
    names = {pairs[image] for own in members.values() for image in own.images if image in pairs}
    return [tree[name] for name in sorted(names)]


def stores_masks(listing: Listing) -> bool:
    return "object/mask" in map(plain_key, listing.splits[0].schema.names)


def _entries(label: str, lost: Iterable[Lost]) -> Iterable[LedgerEntry]:
    return (
        skipped_entry(storable(f"{label}:{place}"), storable(label), {"annotations": 1}, note) for place, note in lost
    )
