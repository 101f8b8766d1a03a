"""Where Lightning's own loop stands. It counts steps itself, and tells a loader too little to resume with it."""

from dataclasses import replace
from typing import NamedTuple

from dataprep.core.errors import UsageError
from dataprep.readers.callers import frames_of
from dataprep.readers.plan import EpochPlan


class FitLoop(NamedTuple):
    """`steps` of the `epoch` are done, and with `was_interrupted` one more had been fetched.

    `abandoned` counts steps of the epoch before, which a resumed run will never take.
    """

    epoch: int
    steps: int
    was_interrupted: bool
    abandoned: int


def fit_loop() -> FitLoop | None:
    """If `fit` is beginning an epoch. The number that it gives `set_epoch` runs ahead after a stop by `max_steps`."""
    for frame in (*frames_of("pytorch_lightning"), *frames_of("lightning.pytorch")):
        if frame.f_code.co_name == "on_advance_start" and hasattr(loop := frame.f_locals["self"], "epoch_progress"):
            epoch, count = loop.trainer.current_epoch, loop.epoch_loop.batch_progress.current
            if loop.restarting:
                return FitLoop(epoch, count.processed, count.ready > count.processed, 0)
            was_cut = getattr(loop, "is_resuming", False) and count.processed
            return FitLoop(
                epoch, 0, False, max(0, loop.trainer.num_training_batches - count.processed) if was_cut else 0
            )
    return None


def resumed_start(loop: FitLoop, saved: EpochPlan) -> int:
    """Where to go on in the loop's epoch. `saved` stands where the checkpoint was made."""
    if saved.epoch != loop.epoch:
        return 0
    if loop.was_interrupted and loop.steps:
        is_full = saved.start < saved.samples  # It then shows the size that batches had.
        return loop.steps * (saved.start // (loop.steps + 1) if is_full else saved.global_batch)
    if loop.was_interrupted:
        return 0
    if loop.steps and len(saved) > max(0, len(replace(saved, start=0)) - loop.steps):
        raise UsageError(
            f"Lightning has done {loop.steps:,} steps of this epoch, and with these larger batches it would end the "
            "epoch before all samples are read.",
            remedy="Keep the batch size and the number of devices, or resume from the end of an epoch.",
        )
    return saved.start
