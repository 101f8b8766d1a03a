"""`dataprep index`."""

from typing import Annotated

from typer import Argument, Option

from dataprep.cli import options as shared
from dataprep.cli.console import running, say, say_json
from dataprep.core.text import counted


def index(
    paths: Annotated[
        list[str] | None, Argument(metavar="[PATH]...", help="Shards, folders or globs.  [default: .]")
    ] = None,
    out: Annotated[
        str | None,
        Option(metavar="DIR", help="Where to put the indexes.  [default: index/ beside the shards]"),
    ] = None,
    check: Annotated[bool, Option("--check", help="Compare with the existing indexes, and write nothing.")] = False,
    workers: shared.Workers = None,
    as_json: shared.AsJson = False,
) -> None:
    """Write DALI indexes for shards that any program wrote. Damaged shards are refused."""
    with running() as progress:
        from dataprep import indexers

        files = indexers.index(paths or ".", out=out, check=check, workers=workers, progress=progress)
        if as_json:
            return say_json([vars(file) | {"path": str(file.path)} for file in files])
        written, entries = sum(file.written for file in files), sum(file.entries for file in files)
        state = "all correct" if check else f"{written:,} written, {len(files) - written:,} already correct"
        return say(f"{counted(len(files), 'index files')} with {counted(entries, 'lines')}: {state}.")
