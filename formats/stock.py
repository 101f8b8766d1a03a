"""How stock readers share a split among ranks."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple


class StockReader(NamedTuple):
    """`shares` takes each shard's record count and the world size. It gives nothing if the reader would not start.

    A reader that `pads` counts in `unit`, and brings every rank to the same number of steps. Any other deals whole
    files, which it calls `unit`, and does `harm` when the ranks' steps differ.
    """

    name: str
    shares: Callable[[Sequence[int], int], list[int]]
    unit: str
    pads: bool = False
    harm: str = ""


def alternate_files(counts: Sequence[int], world_size: int) -> list[int]:
    return [sum(counts[rank::world_size]) for rank in range(world_size)]


def runs_of_files(counts: Sequence[int], world_size: int) -> list[int]:
    each, extra = divmod(len(counts), world_size)
    starts = [rank * each + min(rank, extra) for rank in range(world_size + 1)]
    return [sum(counts[start:end]) for start, end in pairwise(starts)] if each else []


def runs_of_records(counts: Sequence[int], world_size: int) -> list[int]:
    starts = [sum(counts) * rank // world_size for rank in range(world_size + 1)]
    return [end - start for start, end in pairwise(starts)] if starts[-1] >= world_size else []


def longer_shards_first(records: int, shards: int) -> list[int]:
    """Bounds that level the ranks of a reader that deals alternate files."""
    return [records // shards * number + min(number, records % shards) for number in range(shards + 1)]
