"""`dataprep inspect`."""

from typing import Annotated

from typer import Argument, BadParameter, Option

from dataprep.cli import options as shared
from dataprep.cli.console import running, say, say_json


def inspect(
    out: Annotated[str, Argument(metavar="[OUT]", help="A folder of shards, or one shard.")] = ".",
    record: Annotated[int | None, Option(metavar="N", help="Show this record of a split, counted from 0.")] = None,
    split: Annotated[
        str | None, Option(metavar="NAME", help="The split to take --record from.  [default: the first]")
    ] = None,
    as_json: shared.AsJson = False,
) -> None:
    """Show what dataprep's output holds, or any other TFRecord, OFRecord or WebDataset files."""
    if split and record is None:
        raise BadParameter("it needs --record.", param_hint="--split")
    with running():
        import msgspec

        from dataprep.reports import description, inspection

        if record is None:
            facts = inspection.inspect(out)
            plain, lines = msgspec.to_builtins(facts), list(description.inspection_lines(facts))
        else:
            where, values = inspection.find_record(out, split, record)
            plain, lines = as_json and description.as_json(values), [where, *description.record_lines(values)]
        return say_json(plain) if as_json else say(*lines)
