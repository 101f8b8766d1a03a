"""Small pictures with masks of several classes, for the segmentation reader. It needs only the core dependencies."""

import numpy as np
from PIL import Image

from tests.support import tiles

CLASSES, IGNORE = 5, 255
NAMES = "water,forest,field,road,town"
NODATA_TAG = 42113


def regions(seed, height, width, side=8, classes=CLASSES):
    """Squares of random classes, with one that is ignored."""
    coarse = np.random.default_rng(seed).integers(0, classes, (-(-height // side), -(-width // side)), np.uint8)
    coarse[-1, 0] = IGNORE
    return coarse.repeat(side, 0).repeat(side, 1)[:height, :width]


def write_photo(raw, split, name, image, mask, suffix="png", **options):
    for folder, pixels, ending, more in (("images", image, suffix, options), ("masks", mask, "png", {})):
        (path := raw / split / folder / f"{name}.{ending}").parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path, **more)


def draw_photos(raw, split, count, seed=0):
    """JPEGs, each of another size."""
    for number in range(count):
        height, width = 20 + (7 * number) % 23, 41 - (5 * number) % 22
        image = tiles.random_tile(seed + number, height, width)[0]
        write_photo(raw, split, f"{split}{number}", image, regions(seed + number, height, width), "jpg")
    return raw


def write_land(raw, split, name, image, mask, nodata=None):
    """A GeoTIFF with any bands."""
    declared = [] if nodata is None else [(NODATA_TAG, "s", 0, str(nodata), True)]
    tiles.write_tiff(raw / split / f"images/{name}.tif", image, extratags=[*tiles.GEO_TAGS, *declared])
    tiles.write_tiff(raw / split / f"masks/{name}.tif", mask)


def land_cover(seed, height, width, dtype=np.uint16):
    """Five bands that use little of 16 bits, each about another mean."""
    image = np.random.default_rng(seed).normal(np.arange(1, 6) * 500, np.arange(1, 6) * 40, (height, width, 5))
    return image.astype(dtype), regions(seed, height, width)
