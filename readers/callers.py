"""Who is calling. Some trainers shard a second time, or start an epoch, with no hook that would tell a reader."""

import sys
from collections.abc import Iterator
from types import FrameType


def frames_of(package: str, nearest_only: bool = False) -> Iterator[FrameType]:
    """The calls under way in `package`, innermost first. With `nearest_only`, the one that called dataprep."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        module = f"{frame.f_globals.get('__name__')}."
        if module.startswith(f"{package}."):
            yield frame
        if nearest_only and not module.startswith("dataprep."):
            return
        frame = frame.f_back


def calling_object(package: str) -> object | None:
    """The object of `package` whose method called dataprep directly."""
    if package not in sys.modules:
        return None
    return next((frame.f_locals.get("self") for frame in frames_of(package, nearest_only=True)), None)
