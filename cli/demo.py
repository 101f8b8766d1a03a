"""`dataprep demo`."""

import os
import shutil
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from dataprep.cli.console import quoted, running, say
from dataprep.cli.verify import show_report
from dataprep.core.text import counted


def demo(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="A new folder, or that of an earlier demo.")] = Path(
        "dataprep-demo"
    ),
) -> None:
    """Generate a small COCO-style dataset, then convert, index, verify and preview it."""
    with running() as progress:
        from dataprep.converters import convert
        from dataprep.converters.demo import draw_demo
        from dataprep.indexers import index
        from dataprep.reports import preview, summarize
        from dataprep.verifiers import verify

        raw, out = draw_demo(folder), folder / "shards"
        say(f"Generated a small COCO-style dataset in {raw}")
        _announce(f"convert coco {quoted(raw)} {quoted(out)}")
        print(summarize(convert("coco", raw, out, overwrite=True, progress=progress)))
        _announce(f"index {quoted(out)}")
        say(f"{counted(len(index(out, progress=progress)), 'DALI indexes')} in {out / 'index'}")
        _announce(f"verify {quoted(out)} --deep --against {quoted(raw)}")
        report = verify(out, deep=True, against=raw, progress=progress)
        show_report(report)
        page = folder / "preview.html"
        _announce(f"preview {quoted(out)} --out {quoted(page)}")
        say(f"Wrote {preview(out, page)}. Open it in a browser.")
    if not report.ok:
        raise Exit(1)
    _suggest(raw, out)


def _announce(arguments: str) -> None:
    print()
    say(f"$ dataprep {arguments}")


def _suggest(raw: Path, out: Path) -> None:
    on_path = shutil.which("dataprep")
    program = "dataprep" if on_path and os.path.samefile(on_path, sys.argv[0]) else quoted(sys.argv[0])
    shard = min(out.glob("train-*"))
    print()
    for line in (
        "Try next:",
        "  Damage a shard, see it caught, and repair it:",
        f"    echo oops >> {quoted(shard)}",
        f"    {program} verify {quoted(out)}",
        f"    {program} convert coco {quoted(raw)} {quoted(out)}",
        "  See what 8 GPUs would read:",
        f"    {program} verify {quoted(out)} --world-size 8 --batch-size 5",
        "  Read a record in Python:",
        "    from dataprep.readers import open_split",
        f"    open_split({str(out)!r}, 'train')[0]['image/object/class/text']",
        "  Convert your own data:",
        f"    {program} convert coco RAW OUT",
    ):
        say(line)
