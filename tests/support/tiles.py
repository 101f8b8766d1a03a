"""Small aerial tiles."""

import numpy as np
import tifffile

GEO_TAGS = [
    (33550, "d", 3, (0.3, 0.3, 0.0), True),
    (33922, "d", 6, (0, 0, 0, 617100.0, 3344400.5, 0), True),
    (34735, "H", 8, (1, 1, 0, 1, 3072, 0, 1, 26914), True),
    (34737, "s", 0, "NAD83 / UTM zone 14N|", True),
]


def random_tile(seed, height=40, width=50, channels=3, dtype=np.uint8):
    """Pixels, and a mask of 0 and 1."""
    rng = np.random.default_rng(seed)
    image = rng.integers(0, 256 if dtype == np.uint8 else 60_000, (height, width, channels)).astype(dtype)
    return image, (rng.random((height, width)) < 0.3).astype(np.uint8)


def write_tiff(path, array, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    form = {"photometric": "minisblack", "planarconfig": "contig" if array.ndim == 3 else None}
    tifffile.imwrite(path, array, metadata=None, **{"extratags": GEO_TAGS} | form | options)


def write_pair(folder, name, image, mask=None, **options):
    write_tiff(folder / f"images/{name}.tif", image, **options)
    if mask is not None:
        write_tiff(folder / f"gt/{name}.tif", mask * np.uint8(255))


def draw(raw):
    for seed, name in enumerate(["austin1", "austin6", "austin10"]):
        write_pair(raw / "train", name, *random_tile(seed, width=50 + seed))
    write_pair(raw / "test", "sfo1", random_tile(9)[0])
    return raw
