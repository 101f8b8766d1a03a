"""Options that several commands share."""

from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

# Text, not Path, which would fold the `//` of a URL before it can be recognised.
Raw = Annotated[
    str, Argument(metavar="RAW", help="The raw data: a path or a URL such as s3://bucket/raw. It is only read.")
]
Out = Annotated[str, Argument(metavar="OUT", help="A new or empty folder, or an earlier run's to resume.")]
Splits = Annotated[list[str] | None, Option("--split", metavar="NAME", help="Convert only this split. Repeatable.")]
Shards = Annotated[
    list[str] | None, Option(metavar="[SPLIT=]N", help="Shard count, for all splits or for one. Repeatable.")
]
ShardSize = Annotated[
    str | None,
    Option(
        metavar="SIZE",
        help="Largest shard size; the count is rounded up to a multiple of 8.  [default: 128MB]",
    ),
]
Workers = Annotated[int | None, Option(metavar="N", help="Processes.  [default: one per core]")]
Engine = Annotated[Literal["local", "ray"], Option(help="Work in this machine's processes, or in Ray tasks.")]
RayAddress = Annotated[
    str | None, Option(metavar="ADDRESS", help="Of a running cluster.  [default: a private one on this machine]")
]
Seed = Annotated[int, Option(metavar="N", help="Seed of the training split's shuffle, and of what is held out.")]
OnError = Annotated[Literal["fail", "skip"], Option(help="Stop for bad items, or leave them out and list them.")]
Check = Annotated[Literal["decode", "header"], Option(help="Decode every image, or only check its header and its end.")]
Strict = Annotated[bool, Option("--strict", help="Stop for any guess, unused input or warning.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a finished output, once the new one is complete.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show the plan and the expected size, and write nothing.")]
Append = Annotated[bool, Option("--append", help="Add what is new to a finished output, and keep its shards.")]
Keys = Annotated[
    list[str] | None,
    Option(
        "--key",
        metavar="WORD=KEY",
        help="Where another writer's records keep a value, as in image=png or label=target. Repeatable. "
        "Or tfds or webdataset, for their usual keys.",
    ),
]
LabelBase = Annotated[int | None, Option(metavar="N", help="The label that another writer gave its first class.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def parse_counts(values: list[str] | None, option: str, split_optional: bool = True) -> dict[str, int] | None:
    """By split, with `*` for a count that names none."""
    counts = {}
    for value in values or ():
        split, _, count = value.rpartition("=")
        if not count.isdecimal() or not (split or split_optional):
            raise BadParameter(f"{value!r} is not {'N or ' if split_optional else ''}SPLIT=N.", param_hint=option)
        counts[split or "*"] = int(count)
    return counts or None


def parse_keys(values: list[str] | None) -> str | dict[str, str] | None:
    if values and len(values) == 1 and "=" not in values[0]:
        return values[0]
    if odd := [value for value in values or () if "=" not in value]:
        raise BadParameter(f"{odd[0]!r} is not WORD=KEY. A preset must stand alone.", param_hint="--key")
    return {word: key for word, _, key in (value.partition("=") for value in values or ())} or None
