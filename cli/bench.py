"""`dataprep bench`."""

import ast
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, BadParameter, Option

from dataprep.cli import options as shared
from dataprep.cli.console import running, say, say_json

if TYPE_CHECKING:
    from dataprep.reports.diagnosis import Diagnosis


def bench(
    out: Annotated[str, Argument(metavar="[OUT]", help="A folder of shards.")] = ".",
    split: Annotated[str, Option(metavar="NAME", help="train is read shuffled and augmented.")] = "train",
    batch_size: Annotated[int | None, Option(metavar="N", help="[default: 4 to 64, by dataset]")] = None,
    crop: Annotated[int | None, Option(metavar="N", help="For Inria and volumes: the side of a crop.")] = None,
    steps: Annotated[int, Option(metavar="N", help="Batches to time.")] = 100,
    warmup: Annotated[int, Option(metavar="N", help="Batches to read before that.")] = 10,
    backend: Annotated[Literal["dali", "cpu"] | None, Option(help="For ImageNet and volumes.")] = None,
    device: Annotated[str | None, Option(metavar="cpu|cuda:N", help="[default: a GPU, if there is one]")] = None,
    dtype: Annotated[Literal["float32", "float16", "uint8"], Option()] = "float32",
    workers: Annotated[int | None, Option(metavar="N", help="Threads or processes.  [default: one per core]")] = None,
    cache: Annotated[str | None, Option(metavar="DIR|memory", help="Read each shard from a copy there.")] = None,
    cache_limit: Annotated[str | None, Option(metavar="SIZE", help="The most that the cache folder may hold.")] = None,
    keywords: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="NAME=VALUE",
            help="Another keyword of the reader, as in mode=plain or size=160. Repeatable.",
        ),
    ] = None,
    key_map: shared.Keys = None,
    label_base: shared.LabelBase = None,
    synthetic: Annotated[bool, Option("--synthetic", help="Read nothing: batches of the right shapes.")] = False,
    advice: Annotated[bool, Option(help="Say where the time goes, and try what could help.")] = True,
    as_json: shared.AsJson = False,
) -> None:
    """Measure how fast a dataset is read, where the time goes, and what would help."""
    with running():
        from dataprep.reports.diagnosis import FEWEST_STEPS, diagnose
        from dataprep.reports.timing import time_reader

        options: dict[str, object] = {"backend": backend, "device": device, "dtype": dtype, "workers": workers}
        options |= {"crop": crop, "cache": cache, "cache_limit": cache_limit, "synthetic": synthetic}
        options |= {"key_map": shared.parse_keys(key_map), "label_base": label_base}
        options |= dict(map(_keyword, keywords or ()))
        timing = time_reader(out, split, batch_size, steps, warmup, **options)
        if not as_json:
            data = "synthetic data" if synthetic else f"{timing.backend} backend, {timing.workers} workers"
            say(f"{timing.reader} on {timing.device}, {data}: {steps:,} steps of {timing.batch_size:,}")
            if timing.shapes:
                say(", ".join(f"{key} {' x '.join(map(str, shape))}" for key, shape in timing.shapes.items()))
            say(f"{timing.samples_per_second:,.0f} samples/s")
            say("step time: " + ", ".join(f"{name} {ms:.1f} ms" for name, ms in timing.step_ms.items()))
        found = diagnose(out, split, timing, options) if advice and not synthetic else None
        if as_json:
            more = {"time_ms": found.time_ms, "advice": [each._asdict() for each in found.advice]} if found else {}
            say_json(vars(timing) | more)
        elif found:
            _explain(found, has_tried=steps >= FEWEST_STEPS)


def _explain(found: "Diagnosis", has_tried: bool) -> None:
    say("Where a worker's time goes, for each sample:")
    for name, ms in found.time_ms.items():
        say(f"  {ms:7.2f} ms {ms / sum(found.time_ms.values()):4.0%}  {name}")
    if found.is_crowded:
        say("The workers wait for much of the time. If other programs are using the cores, these figures say little.")
    if found.advice:
        say("What would help, with the speed-up in a short trial:")
    for change, speed_up in found.advice:
        say(f"  {f'{speed_up:.1f}x' if speed_up else 'not tried':>9}  {change}.")
    if found.unhelpful:
        say("What was tried, and made little difference or was slower:")
    for change, speed_up in found.unhelpful:
        say(f"  {speed_up:8.1f}x  {change}.")
    if not (found.advice or found.unhelpful):
        say("This reader has no option left to try." if has_tried else "Give more --steps to try what would help.")


def _keyword(text: str) -> tuple[str, object]:
    """A value is a Python literal, or else text."""
    name, equals, value = text.partition("=")
    if not equals or name in ("path", "split", "batch_size", "steps", "warmup", "repeat", "replicate"):
        raise BadParameter(f"{text!r} is not NAME=VALUE for a keyword that bench leaves open.", param_hint="--set")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value
