"""Refusing a float type that is too narrow for the values that the manifest knows of."""

import numpy as np

from dataprep.core.errors import UsageError
from dataprep.core.model.statistics import Statistics


def require_room(name: str, statistics: Statistics | None, dtype: str, widest: str, divisor: float = 1) -> None:
    """The values are cast to `dtype` after they are divided by `divisor`."""
    if statistics is None or "float" not in dtype:
        return
    largest = max((abs(value) for value in (*statistics.min, *statistics.max) if value is not None), default=0)
    with np.errstate(over="ignore"):
        fits = [
            each for each in ("float16", "float32", widest) if np.isfinite(np.array(largest / divisor).astype(each))
        ]
    if dtype.replace("bfloat16", "float32") not in fits:
        wider = f'Give dtype="{fits[0]}", or scale' if fits else "Scale"
        raise UsageError(
            f"{name} has values as large as {largest:.3g}, which {dtype} would turn into inf.",
            remedy=f'Give dtype="{widest}".' if name == "target" else f"{wider} them in a transform.",
        )
