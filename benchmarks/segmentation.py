"""convert segmentation: photos against Pillow and TensorFlow, and the memory for a very large tile and its way back."""

import shutil
import sys
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from benchmarks.harness import DATAPREP, PEERS, Bench
from benchmarks.memory import measure_usage

SIDE, MOST_MEGABYTES = 20_000, 1000

# A perfect model. Its scores are made one batch at a time, as a real one's are.
STITCH = """
import sys
import numpy as np
from dataprep.readers import SegmentationReader

with SegmentationReader(sys.argv[1], batch_size=4, training=False, output="numpy") as reader:
    classes = np.arange(reader.num_classes)[:, None, None]
    pairs = (pair for batch in reader for pair in zip(batch["index"], batch["mask"]))
    scores = ((index, (mask == classes).astype(np.float32)) for index, mask in pairs)
    reader.write_predictions(scores, sys.argv[2], format="tif")
"""


def make_photos(bench: Bench, count: int) -> Path:
    raw, rng = bench.folder / "voc", np.random.default_rng(0)
    if bench.samples:
        image, mask = (
            Image.open(bench.samples / f"camvid/{part}/0006R0_f01260.png") for part in ("train", "trainannot")
        )
    else:
        image = Image.fromarray(rng.integers(0, 256, (90, 120, 3), np.uint8)).resize((480, 360))
        mask = Image.fromarray(rng.integers(0, 12, (18, 24), np.uint8).repeat(20, 0).repeat(20, 1))
    mask.putpalette(rng.integers(0, 256, 768, np.uint8).tobytes())
    for folder, picture, suffix in (("JPEGImages", image, "jpg"), ("SegmentationClass", mask, "png")):
        (raw / folder).mkdir(parents=True)
        picture.save(first := raw / f"{folder}/0.{suffix}", quality=90)
        for number in range(1, count):
            shutil.copy(first, first.with_stem(str(number)))
    (raw / "ImageSets/Segmentation").mkdir(parents=True)
    (raw / "ImageSets/Segmentation/train.txt").write_text("\n".join(map(str, range(count))))
    return raw


def make_tile(bench: Bench, side: int) -> Path:
    """Four bands of 16 bits, compressed in blocks, with nodata along one edge."""
    raw, rng = bench.folder / "tile", np.random.default_rng(0)
    image = rng.integers(1, 10_000, (32, 32, 4), np.uint16).repeat(16, 0).repeat(16, 1)
    mask = rng.integers(0, 8, (16, 16), np.uint8).repeat(32, 0).repeat(32, 1)
    across = -(-side // 512)
    for folder, block, tags in (("images", image, [(42113, "s", 0, "0", True)]), ("masks", mask, [])):
        (raw / folder).mkdir(parents=True)
        tifffile.imwrite(
            raw / folder / "a.tif",
            (block * (number % across > 1) for number in range(across * across)),
            shape=(side, side, *block.shape[2:]),
            dtype=block.dtype,
            tile=(512, 512),
            compression="zstd",
            photometric="minisblack",
            planarconfig="contig" if block.ndim == 3 else None,
            extratags=tags,
        )
    return raw


def main(bench: Bench) -> None:
    count, out = max(100, round(4000 * bench.scale)), bench.folder / "out"
    print(f"{count} photos of 480 x 360 with palette masks")
    raw = make_photos(bench, count)
    peer, ours = bench.race(
        {
            "Pillow and TensorFlow": bench.timer(sys.executable, PEERS / "pillow_voc_records.py", raw, out, fresh=out),
            "dataprep convert segmentation": bench.timer(DATAPREP, "convert", "segmentation", raw, out, fresh=out),
        }
    ).values()
    bench.ratio("Segmentation, VOC's layout", "times as fast as Pillow and TensorFlow", peer, ours)

    side = max(1024, round(SIDE * bench.scale**0.5))
    shutil.rmtree(out)
    raw, work = make_tile(bench, side), f"a {side:,} x {side:,} tile of four 16-bit bands"
    flags = "--patch=512", "--stride=448", "--drop-empty", "--workers=2"
    note_memory(bench, f"Converting {work}", DATAPREP, "convert", "segmentation", raw, out, *flags)
    note_memory(bench, f"Stitching {work}", sys.executable, "-c", STITCH, out, bench.folder / "predicted")
    predicted, mask = (tifffile.imread(path) for path in (bench.folder / "predicted/a.tif", raw / "masks/a.tif"))
    if not np.array_equal(predicted[:, 1024:], mask[:, 1024:]):  # The nodata before it was left out.
        raise SystemExit("The stitched tile is not its mask.")


def note_memory(bench: Bench, work: str, *command: object) -> None:
    usage = measure_usage(*command)
    peaks = " + ".join(f"{each:.0f}" for each in usage.megabytes)
    bench.rows.append(
        (work, "MB at the peaks of all processes", f"{sum(usage.megabytes):.0f} ({peaks}), in {usage.seconds:.0f} s")
    )
    if sum(usage.megabytes) > MOST_MEGABYTES:
        raise SystemExit(f"{work} took {peaks} MB, over {MOST_MEGABYTES}.")
