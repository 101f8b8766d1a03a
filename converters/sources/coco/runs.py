"""COCO's run lengths: column by column, starting with a run of zeros."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

try:
    from dataprep.core.imaging._flips import flips_by_row
except ImportError:
    IS_COMPILED = False
else:
    IS_COMPILED = True

Ints = NDArray[np.int64]


def decode_counts(strings: Sequence[bytes]) -> list[Ints]:
    """The run lengths in each compressed string. All are decoded at once, as NumPy's cost is per call.

    A count is 5-bit groups, lowest first, each plus 48; 0x20 says that more follow and 0x10 in the last
    is the sign. From the fourth on, a count is stored as its difference from the one two places back.
    """
    groups = np.frombuffer(b"".join(strings), np.uint8).astype(np.int64) - 48
    lasts = (groups < 0x20).nonzero()[0]
    values = (groups[lasts] ^ 0x10) - 0x10
    # Most counts are one group. The others take in their lower groups, one round for each.
    longer, before = np.arange(len(lasts)), lasts - 1
    while len(going_on := (groups[before] >= 0x20).nonzero()[0]):
        longer, before = longer[going_on], before[going_on]
        values[longer] = values[longer] << 5 | groups[before] & 0x1F
        before -= 1
    ends = lasts.searchsorted(list(accumulate(map(len, strings)))).tolist()
    masks = [values[start:end] for start, end in zip([0, *ends], ends, strict=False)]
    for counts in masks:
        for alternate in (counts[1::2], counts[2::2]):
            np.add.accumulate(alternate, out=alternate)
    return masks


def row_major_edges(strings: Sequence[bytes], height: int, width: int) -> Ints:
    """Where the value flips when the masks are read row by row, one after another, sorted.

    Each row has a zero in front, which PNG wants as its filter byte and which ends the row above.
    """
    stride = width + 1
    if IS_COMPILED:
        each = (flips_by_row(text, height, width, number * stride * height) for number, text in enumerate(strings))
        return np.frombuffer(b"".join(each), np.int64)
    masks = decode_counts(strings)
    flips = np.concatenate(
        [counts[: len(counts) & ~1].cumsum() + number * stride * height for number, counts in enumerate(masks)]
    )
    # A pixel differs from its left neighbour where the mask differs from itself moved one column right.
    # The flips of both, merged, bound exactly those stretches, which are as short as the outline.
    bounds = np.concatenate((flips, flips + height))
    bounds.sort()
    starts, lengths = bounds[::2], bounds[1::2] - bounds[::2]
    positions = (starts - (lengths.cumsum() - lengths)).repeat(lengths)
    positions += np.arange(len(positions))
    columns = positions // height  # NumPy divides by one number far faster than it takes a remainder.
    numbers = columns // stride
    edges: Ints = (positions + (numbers - columns) * height - numbers) * stride + columns + 1
    edges.sort()
    return edges
