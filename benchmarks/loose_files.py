"""Whether ten times as many loose files take more than ten times as long, beside the same images in a tar."""

from benchmarks.full_size import draw_imagenet_folders, draw_imagenet_tar
from benchmarks.harness import DATAPREP, Bench


def main(bench: Bench) -> None:
    out, counts = bench.folder / "out", [round(count * bench.scale) for count in (20_000, 200_000)]
    for layout, draw in (("loose files", draw_imagenet_folders), ("a tar", draw_imagenet_tar)):
        timers = {}
        for count in counts:
            draw(raw := bench.folder / f"{layout} {count}", count)
            for path in raw.rglob("*.JPEG"):  # They are drawn as links, and real ones have an inode each.
                data = path.read_bytes()
                path.unlink()
                path.write_bytes(data)
            timers[f"{count:,} images as {layout}"] = bench.timer(DATAPREP, "convert", "imagenet", raw, out, fresh=out)
        few, many = bench.race(timers).values()
        bench.ratio(f"Ten times as many images as {layout}", "times as long", many, few)
