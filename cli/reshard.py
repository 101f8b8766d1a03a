"""`dataprep reshard`."""

from typing import Annotated

from typer import Argument, BadParameter, Option

from dataprep.cli import options as shared
from dataprep.cli.console import chatter_to_stderr, quoted, running, say, say_json


def reshard(
    out: Annotated[str, Argument(metavar="OUT", help="A folder of shards, written by any program. It is only read.")],
    new: Annotated[str, Argument(metavar="NEW", help="A new or empty folder, or that of a run to resume.")],
    format: Annotated[
        str | None, Option(metavar="NAME", help="Change the format to tfrecord, ofrecord or webdataset.")
    ] = None,
    subset: Annotated[
        list[str] | None, Option(metavar="[SPLIT=]N", help="Keep N records, or a fraction such as 0.1. Repeatable.")
    ] = None,
    key_map: shared.Keys = None,
    label_base: shared.LabelBase = None,
    splits: shared.Splits = None,
    shards: shared.Shards = None,
    shard_size: shared.ShardSize = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="The seed for the subset and the shuffle.  [default: that of OUT]")
    ] = None,
    workers: shared.Workers = None,
    engine: shared.Engine = "local",
    ray_address: shared.RayAddress = None,
    on_error: shared.OnError = "fail",
    overwrite: shared.Overwrite = False,
    as_json: shared.AsJson = False,
) -> None:
    """Copy shards with another shard count or format, or take a subset. Any program may have written them."""
    options = {name: value for name, value in locals().items() if name not in ("out", "new", "as_json")}
    options |= {"shards": shared.parse_counts(shards, "--shards"), "subset": _parse_subset(subset or [])}
    options["key_map"] = shared.parse_keys(key_map)
    with running("Interrupted. Run the same command again to resume.") as progress:
        import msgspec

        from dataprep import converters
        from dataprep.reports import summarize

        with chatter_to_stderr():
            manifest = converters.reshard(out, new, progress=progress, **options)
        if as_json:
            return say_json(msgspec.to_builtins(manifest))
        print(summarize(manifest))
        return say(f"Check it with: dataprep verify {quoted(new)}")


def _parse_subset(values: list[str]) -> dict[str, float]:
    amounts = {}
    for value in values:
        split, _, amount = value.rpartition("=")
        try:
            amounts[split or "*"] = int(amount) if amount.isdecimal() else float(amount)
        except ValueError:
            raise BadParameter(
                f"{value!r} is not a count or a fraction, as in 100, 0.1 or train=100.", param_hint="--subset"
            ) from None
    return amounts
