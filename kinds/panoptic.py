"""The three maps that make a detection record a panoptic one, as Model Garden has them."""

from collections.abc import Iterable

import numpy as np
from PIL import Image

from dataprep.core.imaging.pixels import Pixels, opened_image
from dataprep.core.model.arrays import Array
from dataprep.core.model.schema import Field, Record
from dataprep.core.text import abridged
from dataprep.kinds import photos
from dataprep.kinds.cards import Names, Picture
from dataprep.kinds.kind import Check, Context, Problems
from dataprep.kinds.painting import colour_of, tinted

THING = 1
_COCO_OFFSET = 90

FIELDS = (
    Field("segmentation/class/encoded", "bytes", meaning="8-bit PNG: 0 unlabelled, 1 any thing, from 2 stuff"),
    Field("panoptic/category_mask", "bytes", meaning="8-bit PNG: 0 unlabelled, else a label of the manifest's classes"),
    Field("panoptic/instance_mask", "bytes", meaning="8-bit PNG: a number for each thing, else 0"),
)
KEYS = tuple(field.name for field in FIELDS)
CATEGORY = KEYS[1]


def stuff_offset(stuff_labels: Iterable[int]) -> int:
    """What the semantic map takes from a label. Model Garden's 90 suits only stuff from 92 on, as COCO's is."""
    return min([_COCO_OFFSET, *(label - THING - 1 for label in stuff_labels)])


def _problems(record: Record, context: Context) -> Problems:
    size, maps = photos.image_size(record["encoded"]), list[Array]()
    for key in KEYS:
        with opened_image(record[key]) as image:
            if (image.format, image.mode, image.size) != ("PNG", "L", size):
                yield f"{key} is not an 8-bit grey PNG of the image's size"
                return
            maps.append(np.asarray(image))
    semantic, category, instance = maps
    if ((semantic == 0) != (category == 0)).any() or ((semantic == THING) != (instance > 0)).any():
        yield "its three panoptic maps disagree about which pixels are unlabelled, or which are things"
    if context.classes and (unknown := sorted(set(_labels_in(category)) - context.classes.keys())):
        yield f"{CATEGORY} has values that are no class's label: {abridged(map(str, unknown))}"


def _labels_in(category: Array) -> list[int]:
    return [label for label in np.flatnonzero(np.bincount(category.ravel())).tolist() if label]


def draw(record: Record, pixels: Pixels, names: Names) -> tuple[Picture, str]:
    """The picture tinted by category, and a line that names those."""
    with opened_image(record[CATEGORY]) as image:
        category = np.asarray(image.resize(pixels.shape[1::-1], Image.Resampling.NEAREST))
    for label in (labels := _labels_in(category)):
        pixels = tinted(pixels, category == label, colour_of(label))
    return Picture(pixels), ", ".join(names.get(label, str(label)) for label in labels)


CHECK = Check(
    "the panoptic maps fit their image, the classes and each other",
    _problems,
    lambda record, _: all(record.get(key) for key in KEYS),
)
