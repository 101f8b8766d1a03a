"""Options that several commands share."""

from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

# Text, not Path, which would fold the `//` of a URL before it can be recognised.
Raw = Annotated[
    str, Argument(metavar="RAW", help="The raw data: a path or a URL such as s3://bucket/raw. It is only read.")
]
Out = Annotated[str, Argument(metavar="OUT", help="A new or empty folder, or that of a run to resume.")]
Splits = Annotated[list[str] | None, Option("--split", metavar="NAME", help="Convert only this split. Repeatable.")]
Shards = Annotated[
    list[str] | None, Option(metavar="[SPLIT=]N", help="The number of shards, for all splits or for one. Repeatable.")
]
ShardSize = Annotated[
    str | None,
    Option(
        metavar="SIZE",
        help="The largest size of a shard. The number of shards is rounded up to a multiple of 8.  [default: 128MB]",
    ),
]
Workers = Annotated[int | None, Option(metavar="N", help="The number of worker processes.  [default: one per core]")]
Engine = Annotated[Literal["local", "ray"], Option(help="Run in processes on this machine, or as Ray tasks.")]
RayAddress = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="The address of a running Ray cluster.  [default: start one on this machine]"),
]
Seed = Annotated[int, Option(metavar="N", help="The seed for shuffling train, and for --val and --fold.")]
OnError = Annotated[
    Literal["fail", "skip"], Option(help="Fail on bad items such as damaged images, or skip and list them.")
]
Check = Annotated[Literal["decode", "header"], Option(help="Decode every image, or only check its header and its end.")]
Strict = Annotated[bool, Option("--strict", help="Treat any guess, unused input or warning as an error.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a finished output, once the new one is complete.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show the plan and the expected size, and write nothing.")]
Append = Annotated[bool, Option("--append", help="Add new items to a finished output, and keep its shards.")]
Keys = Annotated[
    list[str] | None,
    Option(
        "--key",
        metavar="WORD=KEY",
        help="The key under which another program stored a value, as in image=png or label=target. Repeatable. "
        "Or give tfds or webdataset, for the keys that those use.",
    ),
]
LabelBase = Annotated[int | None, Option(metavar="N", help="The label that another program gave its first class.")]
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
        raise BadParameter(
            f"{odd[0]!r} is not WORD=KEY. A preset cannot be combined with other keys.", param_hint="--key"
        )
    return {word: key for word, _, key in (value.partition("=") for value in values or ())} or None
