"""A reader's saved state: a counter, and what the counter is only meaningful for."""

from collections.abc import Mapping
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


def load_state(saved: Mapping[str, Any], own: State) -> State:
    """Raises DataError unless resuming from `saved` would give exactly the rest of its epoch."""
    version = saved.get("version") if isinstance(saved, Mapping) else None
    if isinstance(version, int) and version > STATE_VERSION:
        raise DataError(f"The reader state has version {version}, from a newer release.", remedy="Upgrade dataprep.")
    try:
        state = msgspec.convert(saved, State)
    except msgspec.ValidationError as error:
        raise DataError(f"This is not a reader state: {error}.", remedy="Give what state_dict() returned.") from None
    if differing := [name for name in _MUST_MATCH if getattr(state, name) != getattr(own, name)]:
        raise DataError(
            "The state was saved for another dataset or another order of it:",
            [f"{name} was {getattr(state, name)}, and is now {getattr(own, name)}" for name in differing],
            "Open the same split with the same seed, shuffle and limit, or start the epoch afresh with set_epoch.",
        )
    if state.epoch < 0 or not 0 <= state.samples <= state.size:
        raise DataError(f"The reader state is damaged: sample {state.samples} of epoch {state.epoch}.")
    return state
