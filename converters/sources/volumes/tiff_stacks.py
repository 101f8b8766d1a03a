"""A TIFF of many pages, or a folder with a TIFF for each slice."""

import math
import posixpath
from collections.abc import Generator
from dataclasses import dataclass, replace

import tifffile

from dataprep.converters.sources.volumes.arrays import FlatArray, StoredArray, reading
from dataprep.converters.sources.volumes.slices import missing_slice
from dataprep.converters.sources.volumes.tiff_metadata import calibration, ome_channels, tiff_grid, with_sidecar
from dataprep.converters.sources.volumes.tiff_pages import decoded, open_tiff, require_all_pages
from dataprep.core.errors import BadItemError
from dataprep.core.storage.paths import AnyPath
from dataprep.core.text import storable


@dataclass(frozen=True)
class _Pages(FlatArray):
    """Pages that are compressed or lie apart. Each is decoded once, however many blocks cross it."""

    def _blocks(self) -> Generator[bytes]:
        with reading(self.title, self.path), open_tiff(self.path) as tiff:
            pages = tiff.series[int(self.key or 0)] if self.key or len(tiff.series) == 1 else tiff.pages
            remaining = math.prod(self.shape)
            for page in pages:
                values = decoded(page)
                remaining -= values.size
                yield values.astype(self.stored_dtype, casting="equiv", copy=False).tobytes()
            if remaining:
                raise EOFError("its pages do not add up to its shape")


@dataclass(frozen=True)
class _Slices(FlatArray):
    """Its `companions` are the slices, in the folder `path`."""

    def _blocks(self) -> Generator[bytes]:
        for name in self.companions:
            path = self.path / posixpath.basename(name)
            with reading(storable(name), path), open_tiff(path) as tiff:
                series = tiff.series[0]
                if len(tiff.pages) > 1 or series.shape != self.shape[1:] or series.dtype.name != self.dtype.name:
                    own = f"{storable(name)} has {len(tiff.pages)} x {series.shape} values of {series.dtype.name}"
                    problem = f"{own}, and the first slice {self.shape[1:]} of {self.dtype.name}"
                    raise BadItemError("size-mismatch", f"{problem}; move it away if it is no slice")
                yield decoded(tiff.pages.first).astype(self.stored_dtype, copy=False).tobytes()


def read_slices(folder: AnyPath, name: str, slices: tuple[str, ...]) -> StoredArray:
    if gap := missing_slice(slices):
        problem = f"the numbers of the slices skip or repeat between {storable(gap[0])} and {storable(gap[1])}"
        raise BadItemError("missing-slice", f"{problem}; restore what is missing, or renumber them")
    paths = [folder / posixpath.basename(each) for each in slices]
    with open_tiff(paths[0]) as tiff:
        series = tiff.series[0]
        shape, dtype, axes, grid = (len(slices), *series.shape), series.dtype, f"Z{series.axes}", tiff_grid(tiff, 0)
        unapplied = calibration(tiff)
    size = sum(path.stat().st_size for path in paths)
    layout = (shape, dtype, (1,) * len(shape), dtype, 0, False, "pages")
    return _Slices(
        folder, name, "", *layout, stored_bytes=size, grid=grid, axis_names=axes, companions=slices, unapplied=unapplied
    )


def read_stacks(path: AnyPath, name: str) -> list[StoredArray]:
    """A file of several stacks has their numbers for keys."""
    with open_tiff(path) as tiff:
        require_all_pages(tiff)
        first, count = tiff.series[0], len(tiff.series)
        is_plain = len(first.shape) == 2 or first.axes == "YXS"
        if 1 < count == len(tiff.pages) and is_plain:  # Written page by page.
            if any((each.shape, each.dtype) != (first.shape, first.dtype) for each in tiff.series):
                raise BadItemError("size-mismatch", f"the pages of {storable(name)} differ in size or type")
            shape = (count, *first.shape)
            layout = (shape, first.dtype, (1,) * len(shape), first.dtype, 0, False, "pages")
            arrays: list[StoredArray] = [_Pages(path, name, "", *layout, axis_names=f"Z{first.axes}")]
        else:
            arrays = [_stack(tiff, at, path, name) for at in range(count)]
        return [with_sidecar(replace(array, unapplied=calibration(tiff))) for array in arrays]


def _stack(tiff: tifffile.TiffFile, at: int, path: AnyPath, name: str) -> StoredArray:
    series, key = tiff.series[at], str(at) if len(tiff.series) > 1 else ""
    if any(page is None for page in series.pages) or (tiff.is_ome and tiff.series[0].kind != "ome"):
        problem = f"{storable(name)} lacks planes that its metadata lists"
        raise BadItemError("outside-data", f"{problem}; if they are in other files, save the stack as one file")
    shape, dtype, offset = tuple(map(int, series.shape)), series.dtype, series.dataoffset
    header = (path, name, key, shape, dtype, (1,) * len(shape))
    if offset is None:
        array: StoredArray = _Pages(*header, dtype, 0, False, "pages")
    elif offset + math.prod(shape) * dtype.itemsize > tiff.filehandle.size:
        raise EOFError("it ends before its values do")
    else:
        array = FlatArray(*header, dtype.newbyteorder(tiff.byteorder), offset, False)
    names = ome_channels(tiff, at)
    is_named = len(shape) > 3 and "C" in series.axes and len(names) == shape[series.axes.index("C")]
    return replace(array, grid=tiff_grid(tiff, at), axis_names=series.axes, channel_names=names if is_named else ())
