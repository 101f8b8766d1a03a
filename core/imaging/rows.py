"""Copying a crop into its batch: in C where that was built, and otherwise with NumPy and OpenCV."""

import numpy as np

from dataprep.core.model.arrays import Array

try:
    from dataprep.core.imaging import _rows
except ImportError:
    _rows = None  # type: ignore[assignment]


def copy_rows(target: Array, source: Array) -> None:
    """`target[...] = source` for 3-D arrays, whose rows are contiguous or reversed."""
    if target.strides[2] < 0:
        target, source = target[..., ::-1], source[..., ::-1]
    if _rows and target.dtype == source.dtype and abs(source.strides[2]) == target.strides[2] == target.itemsize:
        _rows.copy_rows(target, source)
    else:
        target[...] = source


def look_up(target: Array, source: Array, tables: Array) -> None:
    """Each byte of `source` C, H, W becomes its value in its plane's table. `target` is contiguous."""
    if _rows:
        _rows.copy_rows(target, source, tables)
        return
    import cv2  # Volumes need only `copy_rows`, and should not pay for this import.

    for plane, table, result in zip(source, tables, target, strict=True):
        cv2.LUT(np.ascontiguousarray(plane), table, result.view(table.dtype))
