"""A detection record, with the three maps that a panoptic PNG gives."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import msgspec
import numpy as np

from dataprep.converters.pipeline.source import Built
from dataprep.converters.sources.coco.builder import CocoBuilder, check_size
from dataprep.converters.sources.coco.document import Annotation
from dataprep.converters.sources.coco.item import CocoItem
from dataprep.converters.sources.coco.objects import ObjectCleaner
from dataprep.converters.sources.coco.panoptic.segment_map import SegmentMap
from dataprep.converters.sources.coco.panoptic.segments import segments_in
from dataprep.converters.sources.coco.values import Key, meaning
from dataprep.core.errors import BadItemError, DataError
from dataprep.core.hashing import hexdigest
from dataprep.core.imaging.images import prepare_image
from dataprep.core.imaging.pixels import encode_grey_png
from dataprep.core.model.arrays import Array
from dataprep.core.model.ledger import CLASS_NOT_CHOSEN, Note
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.raw.blobs import Blob
from dataprep.core.text import abridged, counted
from dataprep.kinds import panoptic

_LARGEST = 255


@dataclass(frozen=True)
class PanopticBuilder(CocoBuilder):
    """`categories` are the panoptic file's chosen ones, and `things` says of all of them whether they are things.

    With `draws_objects`, the objects are segments, and their masks come from the PNG.
    """

    categories: dict[Key, ClassEntry]
    things: dict[Key, bool]
    draws_objects: bool

    def regions_of(self, item: CocoItem) -> list[ClassEntry]:
        keys = (meaning(each.category_id) for each in (segments_in(item.segments.info) if item.segments else ()))
        return [self.categories[key] for key in keys if key in self.categories]

    def with_classes(self, items: Sequence[CocoItem], new: Mapping[ClassEntry, ClassEntry]) -> Self:
        categories = {key: new[entry] for key, entry in self.categories.items() if entry in new}
        return replace(super().with_classes(items, new), categories=categories)

    def numbering(self) -> set[tuple[int, str, bool]]:
        """Each class's label and name, and whether it is a thing."""
        return {(entry.label, entry.name, self.things[key]) for key, entry in self.categories.items()}

    def source_hash(self, item: CocoItem) -> str:
        return _hash(item.blob.read(), _png_of(item).read())

    def build(self, item: CocoItem) -> Built:
        assert item.segments
        data, png = item.blob.read(), _png_of(item).read()
        image = prepare_image(data, self.policy, item.declared_size)
        size_repairs = check_size(item.declared_size, image)
        segments = segments_in(item.segments.info)
        try:
            runs = SegmentMap(png, image.height, image.width, segments)
            values, skips, dropped = self._values(segments, runs)
        except BadItemError as error:
            raise BadItemError(error.reason, f"{_png_of(item).name}: {error.detail}") from None
        if self.draws_objects:
            item = msgspec.structs.replace(item, objects=list(runs.drawn(item.objects)))
        cleaner = ObjectCleaner(image.height, image.width, self.masks, self.skeletons.count)
        cleaner.noun = "segment" if self.draws_objects else cleaner.noun
        built = self._assemble(item, data, image, size_repairs, cleaner)
        assert isinstance(built.record, dict)
        maps = {key: encode_grey_png(runs.painted(own)) for key, own in zip(panoptic.KEYS, values.T, strict=True)}
        stuff = {str(label): 1 for semantic, label, _ in values.tolist() if semantic > panoptic.THING}
        return built._replace(
            record=built.record | maps,
            source_hash=_hash(data, png),
            skips=[*built.skips, *skips],
            dropped=((built.dropped or {}) | ({"segments": dropped} if dropped else {})) or None,
            observed={**(built.observed or {}), **stuff},
        )

    def _values(self, segments: list[Annotation], runs: SegmentMap) -> tuple[Array, list[Note], int]:
        """What each map holds for the unlabelled pixels and for each segment, and the account of those left out."""
        values, skips, others = np.zeros((1 + len(segments), 3), np.uint8), [], 0
        for number, segment in enumerate(segments, 1):
            key = meaning(segment.category_id)
            if key is None or key not in self.things:
                problem = f"its category_id {segment.category_id!r} is not among the categories"
                skips.append(Note("bad-segment", f"segment {segment.id}: {problem}; a skip leaves it unlabelled"))
            elif key not in self.categories:
                others += 1
            elif not runs.areas[number]:
                skips.append(Note("bad-segment", f"segment {segment.id}: the PNG has no pixel with that id"))
            elif not self.things[key]:
                values[number] = self.categories[key].label - self._offset, self.categories[key].label, 0
            elif number <= _LARGEST:
                values[number] = panoptic.THING, self.categories[key].label, number
            else:
                raise BadItemError(
                    "too-many-segments",
                    f"a thing is segment number {number}, and the instance map ends at {_LARGEST}; "
                    "list the things first in segments_info, or cut the image into smaller ones",
                )
        if others:
            skips.append(Note(CLASS_NOT_CHOSEN, f"{counted(others, 'segments')} left unlabelled", others))
        return values, skips, sum(note.count for note in skips)

    @cached_property
    def _offset(self) -> int:
        return panoptic.stuff_offset(label for label, _, is_thing in self.numbering() if not is_thing)


def check_numbering(builders: Iterable[PanopticBuilder]) -> int:
    """That 8-bit maps can hold the labels. Returns what the semantic map takes from a label of stuff."""
    own = [builder.numbering() for builder in builders]
    classes = sorted(set().union(*own))
    if mixed := [name for label, name, is_thing in classes if is_thing and (label, name, False) in classes]:
        raise DataError(
            f"A class cannot be both a thing and stuff: {abridged(mixed)}.",
            remedy="Give it the same isthing in every file, and do not merge things with stuff in --classes.",
        )
    offsets = {panoptic.stuff_offset(label for label, _, is_thing in each if not is_thing) for each in own}
    if len(offsets) > 1:
        raise DataError("The splits' panoptic files list different stuff.", remedy="Give them the same categories.")
    offset = offsets.pop()
    unfit = [
        f"{label} {name!r}"
        for label, name, is_thing in classes
        if not 0 < label <= _LARGEST or (not is_thing and label - offset > _LARGEST)
    ]
    if unfit:
        raise DataError(
            f"The panoptic maps have 8 bits and 0 is unlabelled, so they cannot hold the classes {abridged(unfit)}.",
            remedy=f"Add --renumber to count from 1, or keep fewer than {_LARGEST} classes with --classes.",
        )
    return offset


def _png_of(item: CocoItem) -> Blob:
    assert item.segments
    assert item.segments.png
    return item.segments.png


def _hash(image: bytes, png: bytes) -> str:
    return hexdigest(f"{hexdigest(image)} {hexdigest(png)}".encode())
