"""COCO's run lengths: column by column, starting with a run of zeros."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]


def decode_counts(strings: Sequence[bytes]) -> list[Ints]:
    """The run lengths in each compressed string. All are decoded at once, as NumPy's cost is per call.

    A count is 5-bit groups, lowest first, each plus 48; 0x20 says that more follow and 0x10 in the last
    is the sign. From the fourth on, a count is stored as its difference from the one two places back.
    """
    groups = np.frombuffer(b"".join(strings), np.uint8).astype(np.int64) - 48
    lasts = np.flatnonzero(groups & 0x20 == 0)
    widths = np.diff(lasts, prepend=-1)
    firsts = lasts - widths + 1
    shifts = 5 * (np.arange(len(groups)) - np.repeat(firsts, widths))
    values = np.add.reduceat((groups & 0x1F) << shifts, firsts) - ((groups[lasts] >> 4 & 1) << 5 * widths)
    ends = np.searchsorted(lasts, np.cumsum([len(string) for string in strings])).tolist()
    masks = [values[start:end] for start, end in zip([0, *ends], ends, strict=False)]
    for counts in masks:
        for alternate in (counts[1::2], counts[2::2]):
            np.add.accumulate(alternate, out=alternate)
    return masks


def row_major_edges(masks: Sequence[Ints], height: int, width: int) -> Ints:
    """Where the value flips when the masks are read row by row, one after another, sorted.

    Each row has a zero in front, which PNG wants as its filter byte and which ends the row above.
    """
    stride = width + 1
    flips = np.concatenate(
        [counts[: len(counts) & ~1].cumsum() + number * stride * height for number, counts in enumerate(masks)]
    )
    # A pixel differs from its left neighbour where the mask differs from itself moved one column right.
    # The flips of both, merged, bound exactly those stretches, which are as short as the outline.
    bounds = np.sort(np.concatenate((flips, flips + height)))
    starts, lengths = bounds[::2], bounds[1::2] - bounds[::2]
    positions = np.repeat(starts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())
    columns, rows = np.divmod(positions, height)
    numbers, columns = np.divmod(columns, stride)
    return np.sort((numbers * height + rows) * stride + columns + 1)
