"""The command tree."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from dataprep.cli import convert
from dataprep.cli.bench import bench
from dataprep.cli.demo import demo
from dataprep.cli.diff import diff
from dataprep.cli.index import index
from dataprep.cli.inspect import inspect
from dataprep.cli.preview import preview
from dataprep.cli.reshard import reshard
from dataprep.cli.verify import verify


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return sorted(self.commands, key=lambda name: name != "convert")  # Typer puts groups last.


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # Plain help starts faster, and never reads a file name as markup.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(convert.app, name="convert")
for command, summary in (
    (verify, "Check that a dataset is complete and undamaged."),
    (inspect, "Show what a dataset holds."),
    (preview, "Write an HTML page of samples and histograms."),
    (diff, "Compare two datasets."),
    (index, "Write DALI indexes for shards from any program."),
    (reshard, "Change the shard count or format, or take a subset."),
    (bench, "Time a dataset's reader."),
    (demo, "Try dataprep on a small generated dataset."),
):
    app.command(short_help=summary)(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        from dataprep.core.imaging.quick_check import IS_COMPILED

        print(f"dataprep {version('dataprep-shards')}")
        if not IS_COMPILED:
            typer.echo("Installed without a C compiler, so checking JPEGs and writing masks take longer.", err=True)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Turn raw datasets into sharded training files, and prove that nothing was lost.

    New here? Run: dataprep demo
    """


def main() -> None:
    """Exit 0 on success, 1 for a problem in the data, 2 for wrong usage."""
    app(prog_name="dataprep")
