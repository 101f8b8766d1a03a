"""The keywords that readers share, for editors and type checkers."""

from collections.abc import Callable, Sequence
from typing import NotRequired, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dataprep.core.model.schema import Record
from dataprep.core.storage.paths import StrPath
from dataprep.readers.plan import LastBatch, Shuffle

Transform = Callable[[Record, np.random.Generator], Record]


class ReaderKeywords(TypedDict):
    """The keywords of every reader."""

    batch_size: int
    seed: NotRequired[int]
    training: NotRequired[bool | None]
    shuffle: NotRequired[Shuffle | bool | None]
    rank: NotRequired[int | None]
    world_size: NotRequired[int | None]
    device: NotRequired[object]
    workers: NotRequired[int | None]
    dtype: NotRequired[object]
    drop_last: NotRequired[bool]
    last_batch: NotRequired[LastBatch | None]
    limit: NotRequired[int | None]
    repeat: NotRequired[bool]
    cache: NotRequired[StrPath | None]
    cache_limit: NotRequired[int | str | None]
    synthetic: NotRequired[bool]
    replicate: NotRequired[bool]
    transform: NotRequired[Transform | None]
    output: NotRequired[str | None]


class RecordKeywords(ReaderKeywords, total=False):
    """Those of every reader, and those that choose records."""

    indices: Sequence[int] | NDArray[np.integer] | None
    weights: str | ArrayLike | None
    repeat_threshold: float
