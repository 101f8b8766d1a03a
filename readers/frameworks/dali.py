"""What the DALI backends share."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from dataprep.core.extras import import_extra
from dataprep.readers.frameworks.forking import keep_from_children


def import_dali() -> Any:
    return import_extra("nvidia.dali", "dali", 'backend="dali"')


@contextmanager
def running(pipeline: Any) -> Iterator[Any]:
    try:
        keep_from_children(pipeline, lambda own: type(own)._pipes.discard(weakref.ref(own)))  # It ends these at exit.
        pipeline.build()
        yield pipeline
    finally:
        pipeline._shutdown()  # DALI has no public way to end its threads before it is collected.


def output_of(batch: Any, gpu: int | None) -> Any:
    """A NumPy array, or on a GPU an object that speaks DLPack. Neither is a copy."""
    return np.asarray(batch.as_tensor()) if gpu is None else batch.as_tensor()
