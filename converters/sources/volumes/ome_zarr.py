"""What OME-Zarr's metadata says of an array: its axes, its channels, and its place in a pyramid."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from dataprep.converters.sources.volumes.arrays import StoredArray

_LETTERS = {"time": "T", "channel": "C", "t": "T", "c": "C", "z": "Z", "y": "Y", "x": "X"}


def with_ome_meaning(array: StoredArray, levels: Iterable[tuple[str, Mapping[str, Any]]]) -> StoredArray:
    """`levels` has the attributes of each group above the array, with its key from there."""
    for key, attributes in levels:
        with suppress(AttributeError, LookupError, OSError, TypeError, ValueError):  # Attributes are free-form.
            ome = attributes.get("ome", attributes)
            for image in ome.get("multiscales", ()):
                if key in (paths := [level["path"] for level in image["datasets"]]):
                    is_label = "image-label" in ome or "labels" in array.key.split("/")
                    # The levels are listed from the largest to the smallest.
                    array = replace(array, role="overview" if key != paths[0] else "label" if is_label else "data")
                    if len(letters := "".join(map(_letter, image.get("axes", ())))) == len(array.shape):
                        array = replace(array, axis_names=letters)
                    return _with_channel_names(array, ome)
    return array


def _letter(axis: str | Mapping[str, str]) -> str:
    """Version 0.3 has only the names."""
    name, kind = (axis, "") if isinstance(axis, str) else (axis["name"], axis.get("type", ""))
    return _LETTERS.get(kind) or _LETTERS.get(name.lower(), "Q")


def _with_channel_names(array: StoredArray, ome: Mapping[str, Any]) -> StoredArray:
    names = tuple(str(channel["label"]) for channel in ome.get("omero", {}).get("channels", ()))
    count = array.shape[array.axis_names.index("C")] if "C" in array.axis_names else 1
    return replace(array, channel_names=names) if len(names) == count else array
