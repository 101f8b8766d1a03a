"""`dataprep bench`."""

from typing import Annotated, Literal

from typer import Argument, Option

from dataprep.cli import options as shared
from dataprep.cli.console import running, say, say_json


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
    key_map: shared.Keys = None,
    label_base: shared.LabelBase = None,
    synthetic: Annotated[bool, Option("--synthetic", help="Read nothing: batches of the right shapes.")] = False,
    as_json: shared.AsJson = False,
) -> None:
    """Time the reader that matches a dataset: samples per second, and the waits for a batch."""
    with running():
        from dataprep.reports.timing import time_reader

        options = {"backend": backend, "device": device, "dtype": dtype, "workers": workers, "synthetic": synthetic}
        foreign = {"key_map": shared.parse_keys(key_map), "label_base": label_base}
        timing = time_reader(
            out, split, batch_size, steps, warmup, crop=crop, cache=cache, cache_limit=cache_limit, **options, **foreign
        )
        if as_json:
            return say_json(vars(timing))
        data = "synthetic data" if synthetic else f"{timing.backend} backend, {timing.workers} workers"
        say(f"{timing.reader} on {timing.device}, {data}: {steps:,} steps of {timing.batch_size:,}")
        say(f"{timing.samples_per_second:,.0f} samples/s")
        return say("step time: " + ", ".join(f"{name} {ms:.1f} ms" for name, ms in timing.step_ms.items()))
