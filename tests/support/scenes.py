"""Small images with masks of several classes."""

import io

import numpy as np
from PIL import Image

from dataprep.converters import convert
from dataprep.readers import open_split
from dataprep.verifiers import verify
from tests.support.tiles import write_tiff

VOC_COLOURS = {0: (0, 0, 0), 1: (128, 0, 0), 2: (0, 128, 0), 15: (192, 128, 128), 255: (224, 224, 192)}
LAND_COVER = ("water", "forest", "field", "town")


def photo(seed, height=24, width=32):
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def labels(seed, values, height=24, width=32, dtype=np.uint8):
    """Blocks of 4 x 4, in which each of the values occurs."""
    rows, columns = -(-height // 4), -(-width // 4)
    blocks = np.random.default_rng(seed).permutation(np.resize(np.array(list(values), dtype), rows * columns))
    return blocks.reshape(rows, columns).repeat(4, 0).repeat(4, 1)[:height, :width]


def coloured(mask, colours):
    return np.array([colours.get(value, (0, 0, 0)) for value in range(256)], np.uint8)[mask]


def save(path, pixels, palette=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture = Image.fromarray(pixels)
    if palette:
        picture.putpalette(coloured(np.arange(256), palette).tobytes())
    picture.save(path, **options)
    return path


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def draw_voc(raw, train=8, val=2):
    """The official layout, with pictures of several sizes."""
    root, names = raw / "VOC2012", [f"2007_{number:06d}" for number in range(train + val)]
    for seed, name in enumerate(names):
        size = 48 + 4 * (seed % 3), 64 - 4 * (seed % 2)
        save(root / f"JPEGImages/{name}.jpg", photo(seed, *size), quality=98)
        save(root / f"SegmentationClass/{name}.png", labels(seed, VOC_COLOURS, *size), VOC_COLOURS)
    for split, listed in (("train", names[:train]), ("val", names[train:])):
        write(root / f"ImageSets/Segmentation/{split}.txt", "\n".join(listed) + "\n")
    return raw


def draw_land_cover(raw):
    """GeoTIFFs of four 16-bit bands, in mmsegmentation's layout."""
    for seed, name in enumerate(["train/north", "train/east", "train/south", "val/west"]):
        image = np.random.default_rng(seed).integers(1, 10_000, (40, 50 + seed, 4), np.uint16)
        write_tiff(raw / f"img_dir/{name}.tif", image)
        write_tiff(raw / f"ann_dir/{name}.tif", labels(seed, range(4), 40, 50 + seed))
    write(raw / "classes.txt", "\n".join(LAND_COVER))
    return raw


def pair(raw, image, mask, seed=0, values=(0, 1, 2)):
    """Returns the mask."""
    save(raw / image, photo(seed))
    save(raw / mask, drawn := labels(seed, values))
    return drawn


def converted(raw, out=None, **options):
    """The manifest, once the audit has found no fault."""
    out = out or raw.with_name("out")
    manifest = convert("segmentation", raw, out, workers=1, overwrite=True, **options)
    report = verify(out, deep=True, against=raw, workers=1)
    assert [str(each) for each in report.findings] == []
    assert any("every pixel of every image" in sentence.lower() for sentence in report.proved)
    return manifest


def stored_masks(out, split="train"):
    """By name, as Pillow decodes them."""
    found = {record["image/tile"].decode(): record for record in open_split(out, split)}
    return {
        name: None if (data := record.get("image/segmentation/class/encoded")) is None else decoded(data)
        for name, record in found.items()
    }


def decoded(data):
    return np.asarray(Image.open(io.BytesIO(data)))


def relabelled(mask, labels):
    """Any other value is ignored."""
    return np.vectorize(lambda value: labels.get(value, 255))(mask)
