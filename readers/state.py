"""A reader's saved state: a counter, and what the counter is only meaningful for."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from dataprep.core.errors import DataError

STATE_VERSION = 1
_MUST_MATCH = ("dataset", "size", "seed", "shuffle")


class State(msgspec.Struct, frozen=True):
    """`samples` of the `epoch` have been handed out, over all ranks."""

    version: int
    dataset: str
    size: int
    seed: int
    shuffle: str | bool
    epoch: int
    samples: int


def load_state(saved: Mapping[str, Any], own: State, earlier: Sequence[str] = ()) -> State:
    """Raises DataError unless resuming from `saved` would give exactly the rest of its epoch.

    `earlier` has the split's fingerprints from before each append.
    """
    version = saved.get("version") if isinstance(saved, Mapping) else None
    if isinstance(version, int) and version > STATE_VERSION:
        raise DataError(f"The reader state has version {version}, from a newer release.", remedy="Upgrade dataprep.")
    try:
        state = msgspec.convert(saved, State)
    except msgspec.ValidationError as error:
        raise DataError(f"This is not a reader state: {error}.", remedy="Give what state_dict() returned.") from None
    if state.dataset.startswith(tuple(earlier)):
        state = _after_growth(state, own)
    if differing := [name for name in _MUST_MATCH if getattr(state, name) != getattr(own, name)]:
        raise DataError(
            "The state was saved for another dataset or another order of it:",
            [f"{name} was {getattr(state, name)}, and is now {getattr(own, name)}" for name in differing],
            "Open the same split with the same seed, shuffle and limit, or start the epoch afresh with set_epoch.",
        )
    if state.epoch < 0 or not 0 <= state.samples <= state.size:
        raise DataError(f"The reader state is damaged: sample {state.samples} of epoch {state.epoch}.")
    return state


def _after_growth(state: State, own: State) -> State:
    """Between two epochs, nothing can be lost or repeated."""
    grown = f"The dataset has grown since the state was saved, from {state.size:,} samples an epoch to {own.size:,}"
    if state.samples not in (0, state.size):
        raise DataError(
            f"{grown}. That changes the order, so epoch {state.epoch} cannot go on from sample {state.samples:,}.",
            remedy=f"Do not load the reader's state, and start a whole epoch with set_epoch({state.epoch + 1}).",
        )
    logging.getLogger("dataprep").warning("%s. It was saved between two epochs, so training goes on with all.", grown)
    return msgspec.structs.replace(state, dataset=own.dataset, size=own.size, samples=state.samples and own.size)
