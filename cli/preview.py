"""`dataprep preview`."""

from typing import Annotated

from typer import Argument, Option

from dataprep.cli.console import running, say


def preview(
    path: Annotated[str, Argument(metavar="[SHARDS]", help="A folder of shards.")] = ".",
    out: Annotated[str, Option(metavar="FILE", help="The page to write.")] = "preview.html",
    samples: Annotated[int, Option(metavar="N", help="How many records of each split to show.")] = 8,
) -> None:
    """Write an HTML page with samples, histograms, and what was repaired or skipped."""
    with running():
        from dataprep import reports

        say(f"Wrote {reports.preview(path, out, samples=samples)}. Open it in a browser.")
