"""write_dataset against litdata's optimize, on image files with captions."""

import json
import random
import sys
from pathlib import Path

from benchmarks.harness import PEERS, Bench
from benchmarks.imagenet import make_raw

_WORDS = ["a", "the", "dog", "child", "red", "small", "runs", "sits", "beside", "under", "table", "river"]


def main(bench: Bench) -> None:
    raw, out, rng = make_raw(bench, round(10_000 * bench.scale)), bench.folder / "out", random.Random(0)
    rows = [(str(path), " ".join(rng.choices(_WORDS, k=12))) for path in sorted(raw.rglob("*.JPEG"))]
    (table := bench.folder / "captions.json").write_text(json.dumps(rows))
    litdata, ours = bench.race(
        {
            "litdata's optimize": bench.timer(sys.executable, PEERS / "litdata_captions.py", table, out, fresh=out),
            "write_dataset": bench.timer(
                sys.executable, Path(__file__).with_name("write_captions.py"), table, out, fresh=out
            ),
        }
    ).values()
    bench.ratio("write_dataset, images with captions", "times as fast as litdata", litdata, ours)
