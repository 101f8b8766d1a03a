"""Adding 1% from a folder of new images, against converting everything anew."""

import os
import shutil

from benchmarks.harness import DATAPREP, Bench, run
from benchmarks.imagenet import make_raw


def main(bench: Bench) -> None:
    count = round(50_000 * bench.scale)
    raw, new, old, out = make_raw(bench, count + count // 100, linked=True), *(bench.folder / name for name in "abc")
    added = sorted(raw.rglob("*.JPEG"))[::101]
    for number, path in enumerate(added):  # A comment gives each bytes of its own.
        (target := new / path.relative_to(raw)).parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(path.read_bytes().replace(b"\xff\xd8", b"\xff\xd8\xff\xfe\0\x0a%8d" % number, 1))
        path.unlink()
    run(DATAPREP, "convert", "imagenet", raw, old)
    shutil.copytree(new, raw, dirs_exist_ok=True)
    append = bench.timer(DATAPREP, "convert", "imagenet", new, out, "--append")

    def from_the_old_output() -> float:
        shutil.rmtree(out)
        shutil.copytree(old, out, copy_function=os.link)
        return append()

    anew, appending = bench.race(
        {
            "converting anew": bench.timer(DATAPREP, "convert", "imagenet", raw, out, fresh=out),
            "--append": from_the_old_output,
        }
    ).values()
    bench.ratio(f"Adding 1% to {count:,} images", "share of the time of converting anew", appending, anew)
