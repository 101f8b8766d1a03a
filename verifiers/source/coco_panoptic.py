"""A panoptic record against its PNG, one segment at a time, by panopticapi's rule for ids."""

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from dataprep.core.imaging.pixels import opened_image
from dataprep.core.model.ledger import LedgerEntry
from dataprep.core.model.schema import Record
from dataprep.core.raw.blobs import Blob
from dataprep.core.text import folded
from dataprep.kinds import panoptic
from dataprep.verifiers.source.coco_index import key
from dataprep.verifiers.source.coco_objects import CocoComparer, SourceImage


class PanopticFile:
    """`entries` has each image's annotation, by the image's id."""

    def __init__(self, name: str, index: Any, files: Mapping[str, Blob]) -> None:
        self.entries = {image_id: own[0] for image_id, own in index.imgToAnns.items()}
        for entry in self.entries.values():
            for segment in entry["segments_info"]:
                segment.update(id=key(segment.get("id")), category_id=key(segment.get("category_id")))
        self.things = {own for own, each in index.cats.items() if key(each.get("isthing")).lower() in ("1", "true")}
        self._beside = folded(f"{posixpath.splitext(name)[0]}/")
        folder = folded(posixpath.splitext(posixpath.basename(name))[0])
        self._pngs: dict[str, list[Blob]] = {}
        for own, blob in files.items():
            if folder in (parts := folded(own).split("/"))[:-1]:
                self._pngs.setdefault(parts[-1], []).append(blob)

    def things_by_image(self) -> dict[str, list[Any]]:
        return {
            image_id: [each for each in entry["segments_info"] if each["category_id"] in self.things]
            for image_id, entry in self.entries.items()
        }

    def png(self, image_id: str) -> Blob | None:
        wanted = folded(str(self.entries[image_id].get("file_name"))).replace("\\", "/")

        def rank(blob: Blob) -> tuple[int, bool]:
            name = folded(blob.name)
            return len(posixpath.commonprefix([name[::-1], wanted[::-1]])), name.startswith(self._beside)

        return max(self._pngs.get(posixpath.basename(wanted), ()), key=rank, default=None)


@dataclass(frozen=True)
class PanopticComparer:
    """`labels` and `things` are by the panoptic file's category ids. With `draws_objects`, objects are segments."""

    objects: CocoComparer
    labels: dict[str, int | None]
    things: set[str]
    draws_objects: bool

    def __call__(self, record: Record, entry: LedgerEntry, source: SourceImage) -> Iterator[str]:
        if (png := source.png) is None:
            yield "RAW has no panoptic PNG for it"
            return
        with opened_image(png.read()) as image:
            red, green, blue = np.asarray(image.convert("RGB"), np.int64).transpose(2, 0, 1)
        ids = red + 256 * green + 256 * 256 * blue
        regions = {each["id"]: ids == (int(each["id"]) if each["id"].isdigit() else -1) for each in source.segments}
        if self.draws_objects:
            drawn = [each | {"segmentation": _run_lengths(regions[each["id"]])} for each in source.objects]
            source = source._replace(objects=drawn)
        yield from self.objects(record, entry, source)

        stuff = [label for own, label in self.labels.items() if own not in self.things and label is not None]
        offset, expected, unused = panoptic.stuff_offset(stuff), np.zeros((3, *ids.shape), np.int64), 0
        for position, segment in enumerate(source.segments):
            label, region = self.labels.get(segment["category_id"]), regions[segment["id"]]
            if label is None or not region.any():
                unused += 1
                continue
            is_thing = segment["category_id"] in self.things
            expected[:, region] = np.array([(1, label, position + 1) if is_thing else (label - offset, label, 0)]).T
        if strangers := set(map(str, np.unique(ids).tolist())) - {"0", *regions}:
            yield f"{png.name} has the id {min(strangers)}, which is no segment's"
        counts = entry.written.get("segments", 0), entry.skipped.get("segments", 0)
        if counts != (len(source.segments) - unused, unused):
            yield f"{unused} of its {len(source.segments)} segments are in no map, and the ledger says otherwise"
        for name, own in zip(panoptic.KEYS, expected, strict=True):
            with opened_image(record[name]) as image:
                if not np.array_equal(np.asarray(image), own):
                    yield f"{name} is not what {png.name} and the JSON give"


def _run_lengths(region: Any) -> dict[str, str]:
    runs: Any = coco_mask.encode(np.asfortranarray(region, np.uint8))
    return {"counts": runs["counts"].decode()}
