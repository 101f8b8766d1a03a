"""`dataprep convert`: a command per dataset. Parameters are named as `convert` names its options."""

import time
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option, Typer
from typer.core import TyperGroup

from dataprep.cli import options as shared
from dataprep.cli.console import chatter_to_stderr, quoted, running, say, say_json
from dataprep.core.text import counted, format_size

if TYPE_CHECKING:
    from dataprep.converters import PlanSummary


class _Datasets(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in self.commands and not args[0].startswith("-"):
            ctx.fail(f"Name the dataset first: {', '.join(self.commands)}.")
        return super().resolve_command(ctx, args)


app = Typer(cls=_Datasets, no_args_is_help=True, rich_markup_mode=None, help="Convert a raw dataset into shards.")


@app.command()
def coco(
    raw: shared.Raw,
    out: shared.Out,
    format: Annotated[Literal["tfrecord", "ofrecord"], Option(help="The container.")] = "tfrecord",
    masks: Annotated[bool, Option(help="Store a PNG mask for each object.")] = True,
    annotations: Annotated[
        list[str] | None, Option(metavar="[SPLIT=]FILE", help="Use these JSON files only. Repeatable.")
    ] = None,
    images: Annotated[
        list[str] | None, Option(metavar="[SPLIT=]DIR", help="Look for images only here. Repeatable.")
    ] = None,
    renumber: Annotated[bool, Option("--renumber", help="Number the categories 1 to N.")] = False,
    exif: shared.Exif = "auto",
    splits: shared.Splits = None,
    shards: shared.Shards = None,
    shard_size: shared.ShardSize = None,
    workers: shared.Workers = None,
    engine: shared.Engine = "local",
    ray_address: shared.RayAddress = None,
    seed: shared.Seed = 0,
    on_error: shared.OnError = "fail",
    check: shared.Check = "decode",
    overwrite: shared.Overwrite = False,
    dry_run: shared.DryRun = False,
    as_json: shared.AsJson = False,
) -> None:
    """COCO boxes, masks, captions and keypoints, from folders or zips.

    Finds the official layouts, LVIS, and exports of Roboflow, CVAT, Datumaro, Label Studio and FiftyOne.
    """
    _run("coco", **locals())


@app.command()
def imagenet(
    raw: shared.Raw,
    out: shared.Out,
    format: Annotated[
        Literal["tfrecord", "ofrecord", "npy"] | None, Option(help="The container.  [default: tfrecord]")
    ] = None,
    size: Annotated[
        int | None, Option(metavar="N", help="Write npy: the central square of each image, decoded, at N x N.")
    ] = None,
    max_side: Annotated[int | None, Option(metavar="N", help="Shrink images whose longer side is over N.")] = None,
    quality: Annotated[int | None, Option(metavar="Q", help="JPEG quality of shrunk images.  [default: 90]")] = None,
    exif: shared.Exif = "auto",
    splits: shared.Splits = None,
    shards: shared.Shards = None,
    shard_size: shared.ShardSize = None,
    workers: shared.Workers = None,
    engine: shared.Engine = "local",
    ray_address: shared.RayAddress = None,
    seed: shared.Seed = 0,
    on_error: shared.OnError = "fail",
    check: shared.Check = "decode",
    overwrite: shared.Overwrite = False,
    dry_run: shared.DryRun = False,
    as_json: shared.AsJson = False,
) -> None:
    """ImageNet, or any dataset with a folder per class.

    Reads the official tars in place, Kaggle's layout, class folders, and flat validation images with a label list.
    """
    _run("imagenet", **locals())


@app.command()
def inria(
    raw: shared.Raw,
    out: shared.Out,
    format: Annotated[Literal["npy", "tfrecord"], Option(help="The container.")] = "npy",
    patch: Annotated[int | None, Option(metavar="N", help="Side of the square patches.  [default: 512]")] = None,
    stride: Annotated[int | None, Option(metavar="N", help="Step between patches.  [default: the patch]")] = None,
    whole: Annotated[bool, Option("--whole", help="Store whole tiles, not patches.")] = False,
    resize: Annotated[str | None, Option(metavar="W[xH]", help="Store whole tiles, resized.")] = None,
    crop: Annotated[str | None, Option(metavar="W[xH]", help="Store the centre of each tile.")] = None,
    val_tiles: Annotated[
        str | None,
        Option(
            metavar="WHICH",
            help="With no val folder, the tiles to hold out: customary (the default: 1 to 5 of each city), "
            "cerebras, none, names with commas between, or a file of names.",
        ),
    ] = None,
    splits: shared.Splits = None,
    shards: shared.Shards = None,
    shard_size: shared.ShardSize = None,
    workers: shared.Workers = None,
    engine: shared.Engine = "local",
    ray_address: shared.RayAddress = None,
    seed: shared.Seed = 0,
    on_error: shared.OnError = "fail",
    check: shared.Check = "decode",
    overwrite: shared.Overwrite = False,
    dry_run: shared.DryRun = False,
    as_json: shared.AsJson = False,
) -> None:
    """Inria's aerial tiles, or any dataset with images/ and gt/ folders, as patches or whole tiles."""
    _run("inria", **locals())


@app.command()
def volumes(
    raw: shared.Raw,
    out: shared.Out,
    format: Annotated[Literal["npy"], Option(help="The container.")] = "npy",
    block: Annotated[int | None, Option(metavar="N", help="Cut each volume into blocks of this edge.")] = None,
    overlap: Annotated[int, Option(metavar="N", help="Of neighbouring blocks. Crops of edge N + 1 then fit.")] = 0,
    data_key: Annotated[str | None, Option(metavar="KEY", help="The input's name in HDF5, npz or zarr.")] = None,
    label_key: Annotated[str | None, Option(metavar="KEY", help="The label's name there.")] = None,
    axes: Annotated[str | None, Option(metavar="ORDER", help="The source's axes, such as CDHW or DHWC.")] = None,
    dtype: Annotated[
        list[str] | None, Option(metavar="[FIELD=]TYPE", help="Cast to this type; FIELD is data or label. Repeatable.")
    ] = None,
    splits: shared.Splits = None,
    shards: shared.Shards = None,
    shard_size: shared.ShardSize = None,
    workers: shared.Workers = None,
    engine: shared.Engine = "local",
    ray_address: shared.RayAddress = None,
    seed: shared.Seed = 0,
    on_error: shared.OnError = "fail",
    check: shared.Check = "decode",
    overwrite: shared.Overwrite = False,
    dry_run: shared.DryRun = False,
    as_json: shared.AsJson = False,
) -> None:
    """3-D arrays from npy, npz, zarr, HDF5 or NIfTI, with or without labels, as D,H,W,C npy files."""
    _run("volumes", **locals())


def _run(dataset: str, raw: str, out: str, dry_run: bool, as_json: bool, **options: Any) -> None:
    options["shards"] = shared.parse_counts(options["shards"], "--shards")
    began = time.monotonic()
    with running("Interrupted. Run the same command again to resume.") as progress:
        import msgspec

        from dataprep.converters import convert, plan_conversion
        from dataprep.reports import summarize

        if dry_run:
            plan = plan_conversion(dataset, raw, out, progress=progress, **options)
            return say_json(msgspec.to_builtins(plan)) if as_json else _show_plan(plan)
        with chatter_to_stderr():
            manifest = convert(dataset, raw, out, progress=progress, **options)
        if as_json:
            return say_json(msgspec.to_builtins(manifest))
        print(summarize(manifest))
        return say(f"Done in {time.monotonic() - began:.1f} s. Check it with: dataprep verify {quoted(out)}")


def _show_plan(plan: "PlanSummary") -> None:
    for name, split in plan.splits.items():
        shards = counted(split.shards, f"{plan.format} shards")
        say(f"{name}: {counted(split.records, 'records')} in {shards}, about {format_size(split.expected_bytes)}")
        say("  found " + ", ".join(counted(count, unit) for unit, count in split.found.items()))
        if split.rejected:
            say(f"  {counted(split.rejected, 'items')} would be skipped")
    total = sum(split.expected_bytes for split in plan.splits.values())
    say(f"Expected size: about {format_size(total)}. This was a dry run, and nothing was written.")
