"""`dataprep convert`: a command for each layout, made from its Source's options when it is first needed."""

import inspect
import time
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union, get_args, get_origin

import typer
from typer.core import TyperGroup

from dataprep.cli import options as shared
from dataprep.cli.console import chatter_to_stderr, quoted, running, say, say_json
from dataprep.core.errors import UsageError
from dataprep.core.text import abridged, counted, format_size

if TYPE_CHECKING:
    from dataprep.converters import PlanSummary
    from dataprep.converters.pipeline.source import Option


class _Layouts(TyperGroup):
    def list_commands(self, ctx: object) -> list[str]:
        from dataprep.kinds.registry import layout_names

        return layout_names()

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        from dataprep.kinds.registry import BUILT_IN

        if cmd_name not in BUILT_IN and cmd_name not in self.list_commands(ctx):
            ctx.fail(f"Name the dataset first: {', '.join(self.list_commands(ctx))}.")
        one = typer.Typer(rich_markup_mode=None, add_completion=False)
        try:
            _add_command(one, cmd_name)
        except UsageError as error:  # One broken package must not take the list of layouts with it.
            problem, any_arguments = error.describe(), {"allow_extra_args": True, "ignore_unknown_options": True}
            one.command(cmd_name, help=problem, context_settings=any_arguments)(lambda: ctx.fail(problem))
        return typer.main.get_command(one)


app = typer.Typer(cls=_Layouts, no_args_is_help=True, rich_markup_mode=None, help="Convert a raw dataset into shards.")


def _add_command(to: typer.Typer, layout: str) -> None:
    from dataprep.converters.pipeline.source import Flag, Option
    from dataprep.converters.sources.registry import all_options, formats_for, source_type
    from dataprep.kinds.registry import get_kind, get_layout

    def command(
        context: typer.Context,
        raw: shared.Raw,
        out: shared.Out,
        *,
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
        append: shared.Append = False,
        strict: shared.Strict = False,
        dry_run: shared.DryRun = False,
        as_json: shared.AsJson = False,
        **own: Any,
    ) -> None:
        options = {name: value for name, value in locals().items() if name not in ("context", "own", "layout")}
        if append and getattr(context.get_parameter_source("format"), "name", "") == "DEFAULT":
            own["format"] = None  # Then it is the output's.
        _run(layout, **options, **own)

    source, kind = source_type(layout), get_kind(get_layout(layout).kind)
    depends = "default_format" in vars(source)  # On the other options.
    about = Flag("The file format of the shards." + (f"  [default: {kind.default_format}]" if depends else ""))
    container = Option("format", Literal[tuple(formats_for(kind))], None if depends else kind.default_format, about)
    context, raw, out, *common, _ = inspect.signature(command).parameters.values()
    parameters = [context, raw, out, *map(_parameter, (container, *all_options(layout))), *common]
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    to.command(layout, help=inspect.getdoc(source))(command)


def _parameter(option: "Option") -> inspect.Parameter:
    name, hint, default, flag = option
    members = set(get_args(hint)) - {NoneType} if get_origin(hint) in (Union, UnionType) else {hint}
    is_simple = len(members) == 1 and all(each in (bool, int, float) or get_origin(each) is Literal for each in members)
    spellings = [f"--{name.replace('_', '-')}"] if default is False else []  # A default of True also gets --no-NAME.
    described = typer.Option(
        *spellings, help=flag.help + (" Repeatable." if flag.repeats else ""), metavar=flag.metavar
    )
    annotation = Annotated[list[str] if flag.repeats else members.pop() if is_simple else str, described]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _run(dataset: str, raw: str, out: str, dry_run: bool, as_json: bool, **options: Any) -> None:
    options["shards"] = shared.parse_counts(options["shards"], "--shards")
    began = time.monotonic()
    with running("Interrupted. Run the same command again to resume.", summary_follows=not as_json) as progress:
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
    from dataprep.core.model.account import account_lines

    for name, split in plan.splits.items():
        shards = counted(split.shards, f"{plan.format} shards")
        say(f"{name}: {counted(split.records, 'records')} in {shards}, about {format_size(split.expected_bytes)}")
        say("  found " + ", ".join(counted(count, unit) for unit, count in split.found.items()))
        if split.rejected:
            say(f"  {counted(split.rejected, 'items')} would be skipped")
    if plan.classes:
        names = abridged((f"{entry.label} {entry.name!r}" for entry in plan.classes), 20)
        say(f"{counted(len(plan.classes), 'classes')}: {names}")
    say(*account_lines(plan.assumed, plan.unused))
    total = sum(split.expected_bytes for split in plan.splits.values())
    say(f"Expected size: about {format_size(total)}. This was a dry run, and nothing was written.")
