"""Attributes of the CF conventions that say what an array's values stand for. They are reported, and not applied."""

import base64
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from dataprep.core.raw.accounting import warn
from dataprep.core.text import abridged, counted

Unapplied = tuple[tuple[str, float], ...]

# Each with the value at which it changes nothing.
_SCALING = {"scale_factor": 1, "add_offset": 0}
_GAPS = ("_FillValue", "missing_value")


def read_unapplied(attributes: Mapping[str, Any]) -> Unapplied:
    """A fill value of NaN is left out, since NaN is counted anyway."""
    found = []
    for name in filter(attributes.__contains__, (*_SCALING, *_GAPS)):
        with suppress(LookupError, OSError, TypeError, ValueError):  # Attributes are free-form.
            if math.isfinite(value := _number(attributes[name])) and value != _SCALING.get(name):
                found.append((name, value))
    return tuple(found)


def _number(value: Any) -> float:
    if isinstance(value, str) and value.endswith("="):  # xarray's spelling of a float in zarr 3.
        value = np.frombuffer(base64.b64decode(value), "<f8")
    return float(np.asarray(value, np.float64).ravel()[0])


def warn_of_unapplied(arrays: Mapping[str, Unapplied]) -> None:
    """`arrays` is by title."""
    declaring = {title: own for title, own in arrays.items() if own}
    if not declaring:
        return
    names = {name for own in declaring.values() for name, _ in own}
    steps = ["mask the fill value, which the statistics count too"] if names.intersection(_GAPS) else []
    steps += ["compute value * scale_factor + add_offset"] if names.intersection(_SCALING) else []
    listed = (
        f"{title} has {' and '.join(f'{name} {value:.7g}' for name, value in own)}" for title, own in declaring.items()
    )
    warn(
        f"The values of {counted(len(declaring), 'arrays')} are stored as they are, though attributes say what they "
        f"stand for: {abridged(listed, 2)}. The manifest lists these as unapplied. "
        f"When reading, {', and '.join(steps)}."
    )
