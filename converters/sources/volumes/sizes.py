"""Refusing a volume that is past a limit, from its headers alone."""

import math
from collections.abc import Iterable

from dataprep.converters.sources.volumes.arrays import StoredArray
from dataprep.converters.sources.volumes.blocks import Oriented
from dataprep.core import limits
from dataprep.core.errors import BadItemError, UsageError
from dataprep.core.text import format_size


def check_size(fields: Iterable[Oriented]) -> None:
    """Data and label count together, since a blank label takes no room beside a real scan."""
    declared, files = 0, {}
    for each in fields:
        array, (_, _, width, channels) = each.array, each.shape
        itemsize = array.dtype.itemsize
        size = math.prod(array.shape) * itemsize
        for what, amount, most in (
            ("voxels along one axis", max(array.shape), limits.MAX_VOLUME_SIDE),
            ("bytes", size, limits.MAX_VOLUME_BYTES),
            ("channels", channels, limits.MAX_CHANNELS),
            ("bytes in one row", width * channels * itemsize, limits.MAX_VOLUME_ROW_BYTES),
            ("bytes in one chunk", max(map(_chunk_bytes, array.parts)), limits.MAX_CHUNK_BYTES),
        ):
            if amount > most:
                problem = f"{array.title} of the shape {array.shape} has {amount:,} {what}, over the limit of {most:,}"
                raise BadItemError("too-large", f"{problem}; if that is right, save it in parts")
        declared += max(size, array.chunks * limits.LEAST_CHUNK_COST)
        files[array.name, array.key if array.is_stored_apart else ""] = array.stored_bytes
    if declared > max(limits.FREE_VOLUME_BYTES, limits.MAX_VOLUME_EXPANSION * sum(files.values())):
        raise BadItemError(
            "too-large",
            f"its {format_size(sum(files.values()))} declare values or chunks worth {format_size(declared)}, over the "
            f"limit of {limits.MAX_VOLUME_EXPANSION:,} times; if it is complete, save it as npy or crop what is empty",
        )


def _chunk_bytes(array: StoredArray) -> int:
    return math.prod(array.grain) * array.dtype.itemsize if array.chunks else 0


def check_block_count(spaces: Iterable[tuple[int, ...]], edge: int, overlap: int) -> None:
    count = sum(math.prod(1 + max(0, -((edge - side) // (edge - overlap))) for side in space) for space in spaces)
    if count > limits.MAX_BLOCKS:
        raise UsageError(
            f"Blocks of {edge} that overlap by {overlap} would number {count:,}, "
            f"over the limit of {limits.MAX_BLOCKS:,}.",
            remedy="Give a larger --block or a smaller --overlap.",
        )
