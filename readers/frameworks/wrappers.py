"""Loaders that a reader may find itself inside of, and that would repeat or lose its samples."""

import os
import sys

from dataprep.core.errors import UsageError
from dataprep.readers.callers import frames_of
from dataprep.readers.frameworks.launcher import Place, UnknownRankError, find_place

_SHARDING_AGAIN = ("DataLoaderDispatcher", "IterableDatasetShard")


def accelerator_is_live() -> bool:
    state = sys.modules.get("accelerate.state")
    return bool(state and state.is_initialized())


def in_loader_worker() -> bool:
    data = sys.modules.get("torch.utils.data")
    return bool(data and data.get_worker_info())


def refuse_wrappers(place: Place, placed_by_user_in: int | None) -> None:
    """`placed_by_user_in` is the process in which the reader was made with a rank and a world size of the user's."""
    data = sys.modules.get("torch.utils.data")
    worker = data.get_worker_info() if data else None
    if worker and worker.num_workers > 1:
        each, rest = divmod(place.world_size, worker.num_workers)
        counts_workers = not rest and worker.id in (place.rank % worker.num_workers, place.rank // each)
        if not (counts_workers and placed_by_user_in == os.getpid() and place.world_size != _found_world_size()):
            raise UsageError(
                f"Each of this DataLoader's {worker.num_workers} workers would read the same samples.",
                remedy="Iterate the reader itself: it has workers of its own. Or give the DataLoader num_workers=0.",
            )
    if place.world_size > 1 and "accelerate" in sys.modules:
        for frame in frames_of("accelerate"):
            if type(frame.f_locals.get("self")).__name__ in _SHARDING_AGAIN:
                raise UsageError(
                    "accelerate would share out a second time what the reader has shared among the ranks already.",
                    remedy="Iterate the reader itself, with no DataLoader around it.",
                )


def _found_world_size() -> int | None:
    try:
        return find_place(None, None).world_size
    except UnknownRankError:
        return None
