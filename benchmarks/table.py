"""Memory and time for a table of a million rows, which must stay under 1 GB. It needs 2 GB of disk."""

from benchmarks.full_size import draw_table
from benchmarks.harness import Bench
from benchmarks.scale import convert


def main(bench: Bench) -> None:
    raw, rows = bench.folder / "table", round(1_000_000 * bench.scale)
    size = draw_table(raw, rows).stat().st_size
    # As many records to a shard as real images would give.
    flags = ("--shards", max(1, rows // 1000), "--workers", 2)
    usage = convert(f"A table of {rows:,} rows, {size / 1e6:,.0f} MB", "table", raw, bench.folder / "out", *flags)
    bench.rows.append(
        (f"A table of {rows:,} rows", "Peak MB of all processes, one round", f"{sum(usage.megabytes):.0f}")
    )
