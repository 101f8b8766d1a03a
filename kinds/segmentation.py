"""Segmentation: a picture or a window of one, with a class for each pixel."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dataprep.core.errors import BadItemError
from dataprep.core.model.arrays import array_hash
from dataprep.core.model.manifest import SplitEntry
from dataprep.core.model.schema import Record
from dataprep.core.text import abridged, counted, text_of
from dataprep.indexers.split import Split
from dataprep.kinds.cards import Card, Chart, Legend, Names, Picture, Sizes
from dataprep.kinds.kind import Check, Context, Kind, Problems, Witness
from dataprep.kinds.painting import painted, shrunk, stretched
from dataprep.kinds.segmentation_judge import judge, judge_buildings
from dataprep.kinds.segmentation_records import arrays_of, has_nodata, ignore_value, image_of, tiles_in

__all__ = ["KIND"]

_CLASSES_ON_A_CARD = 3


def _pixel_problems(record: Record, context: Context) -> Problems:
    try:
        image, mask = arrays_of(record)
    except RuntimeError as error:
        raise BadItemError("damaged-image", f"its image or mask does not decode ({error})") from None
    declared = tuple(map(record.get, ("height", "width", "channels"), image.shape))
    if declared != image.shape:
        yield f"its image decodes to {image.shape}, and it declares {declared}"
    if mask is None:
        return
    if mask.shape != image.shape[:2]:
        yield f"its mask is {mask.shape}, and its image {image.shape[:2]}"
    allowed = {*context.classes, *([ignore_value(context.details)] if has_nodata(context.details) else ())}
    if unknown := set(np.flatnonzero(np.bincount(mask.ravel())).tolist()) - allowed:
        yield f"its mask has the value {max(unknown)}, not {abridged(sorted(allowed)[:-1], 8)} or {max(allowed)}"


def _place_problems(record: Record, context: Context) -> Problems:
    name, (y, x) = text_of(record["tile"]), record["offset"].tolist()
    tile = tiles_in(context.details).get(name)
    if tile is None or not (0 <= y < tile["height"] and 0 <= x < tile["width"]):
        yield f"there is no pixel {[y, x]} in a tile {name!r}"


def _draw(record: Record, names: Names, plain: tuple[int, ...] = ()) -> Card:
    """The classes that are `plain` keep the picture's own colours, as ignored pixels do."""
    image, mask = arrays_of(record)
    bands = image[..., :3] if image.shape[2] >= 3 else image[..., [0, 0, 0]]
    pixels = shrunk(bands if bands.dtype == np.uint8 else stretched(bands))
    details = ["row {}, column {}".format(*record["offset"])]
    if mask is not None:
        shares = np.bincount(mask.ravel()) / mask.size
        present = sorted(np.flatnonzero(shares).tolist(), key=lambda label: -shares[label])
        drawn = [label for label in present if label in names and label not in plain]
        pixels = painted(pixels, mask, drawn)
        details.append(abridged((f"{shares[label]:.0%} {names[label]}" for label in drawn), _CLASSES_ON_A_CARD))
        details += [
            f"{shares[label]:.0%} {'nodata' if plain else 'ignored'}" for label in present if label not in names
        ]
    return Card(text_of(record["tile"]), ["; ".join(filter(None, details))], [Picture(pixels)])


def _charts(split: Split, names: Names) -> Iterator[Chart]:
    if (masks := split.entry.statistics.get("mask")) and masks.classes is not None:
        yield Legend("Pixels by class", masks.classes, names, masks.nodata)
    sides = [max(tile["height"], tile["width"]) for tile in tiles_in(split.entry.details).values()]
    yield Sizes(f"Longest side of {counted(len(sides), 'tiles')}", sides, "px")


def _pixels(split: SplitEntry, field: str, ids: Collection[str], options: Mapping[str, Any]) -> int:
    if size := options.get("resize") or options.get("crop"):
        return int(split.records * size[0] * size[1])
    tiles = tiles_in(split.details)
    return sum(tiles[name]["height"] * tiles[name]["width"] for name in {each.rsplit("/", 2)[0] for each in ids})


def _checks(values: str) -> tuple[Check, ...]:
    return (
        Check(f"every image decodes at its declared size, with any mask of that size and of {values}", _pixel_problems),
        Check("every record starts inside its tile", _place_problems),
    )


KIND = Kind(
    "segmentation",
    checks=_checks("known classes"),
    judge=judge,
    draw=_draw,
    charts=_charts,
    reader="dataprep.readers:SegmentationReader",
    batch_size=16,
    fits=lambda conventions: not conventions.rgb_only,
    picture_hash=lambda record: array_hash(image_of(record)),
    witness=Witness("tile", ("tile",), lambda record, _: text_of(record["tile"])),
    values_measured=_pixels,
    keeps_sources_whole=True,
    follows_conventions=True,
)

# Inria's preset. It has the same name, by which readers know both.
BUILDINGS = replace(
    KIND,
    checks=_checks("0, 1 and nodata"),
    judge=judge_buildings,
    draw=lambda record, names: _draw(record, names, plain=(0,)),
    reader="dataprep.readers:InriaReader",
    default_format="npy",
)
