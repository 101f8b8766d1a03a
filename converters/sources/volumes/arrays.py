"""An array in any container, as something that boxes can be read from. Nothing is ever unpickled."""

import bz2
import gzip
import math
import os
import zipfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from dataprep.converters.sources.volumes.grids import NO_OFFSET, Grid, Vector
from dataprep.converters.sources.volumes.raw_array import read_box
from dataprep.converters.sources.volumes.streams import ForwardFile, Inflated
from dataprep.converters.sources.volumes.unapplied import Unapplied
from dataprep.core.errors import BadItemError, DataprepError
from dataprep.core.execution.crashes import guarded
from dataprep.core.execution.quiet import warnings_ignored
from dataprep.core.extras import import_extra
from dataprep.core.hashing import hexdigest
from dataprep.core.model.ledger import Note
from dataprep.core.storage.files import scratch_file
from dataprep.core.storage.paths import AnyPath
from dataprep.core.storage.remote import RemotePath
from dataprep.core.text import storable

BoxReader = Callable[[Sequence[slice]], NDArray[np.generic]]

MOST_ROUNDING = 0.25
_UNPACKERS: dict[str | None, Callable[[Any], Any]] = {"gzip": gzip.open, "bzip2": bz2.open, "zlib": Inflated}
_ACROSS_ORDER_DEPTH = 256  # Values per read along a Fortran array's first axis, which is its fastest.


@dataclass(frozen=True)
class StoredArray:
    """`name` is its file under RAW, and `key` its name in there. `dtype` is that of the values read.

    `grain` is the extent per axis that it pays to read at once, such as a chunk's. `stored_bytes` is the size
    of its file, or of its own files if it `is_stored_apart`. `axis_names` has a letter per axis where the file names
    them: Z, Y, X, C for channels, S for colours, T for time and Q for others. `role` is what the file says that it is:
    data, label, or an overview of lower resolution. `companions` are further files under RAW that belong to it.
    `nifti` has the fields of such a header that place it in another way than `affine` does.
    """

    path: AnyPath = field(repr=False)
    name: str
    key: str
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    grain: tuple[int, ...]
    _: KW_ONLY
    stored_bytes: int = 0
    chunks: int = 0
    absent_chunks: int = 0
    grid: Grid | None = None
    affine: list[list[float]] | None = None
    nifti: dict[str, float | list[float]] | None = field(default=None, compare=False)
    declared_origin: Vector = NO_OFFSET
    unapplied: Unapplied = ()
    channel_names: tuple[str, ...] = ()
    lone_moment: bool = False  # Whether a first axis of length 1 was dropped.
    axis_names: str = ""
    role: str = ""
    companions: tuple[str, ...] = ()

    is_stored_apart = False

    @property
    def title(self) -> str:
        return storable(f"{self.name} ({self.key})" if self.key else self.name)

    @property
    def parts(self) -> "tuple[StoredArray, ...]":
        """The arrays that are read for it: itself, unless it is made of several."""
        return (self,)

    @property
    def is_packed(self) -> bool:
        """Whether it must be unpacked into the scratch folder before boxes can be read."""
        return False

    @property
    def channels_last(self) -> bool:
        return self.affine is not None  # NIfTI's first three axes are always space.

    @property
    def declared_axes(self) -> str | None:
        """Those of a 4-D array whose file says which is the channels'."""
        if self.channels_last:
            return "DHWC"
        channels = [at for at, name in enumerate(self.axis_names) if name in "CS"]
        if len(self.axis_names) == len(self.shape) == 4 and len(channels) == 1:
            return "DHW"[: channels[0]] + "C" + "DHW"[channels[0] :]
        return None

    @property
    def scaling_error(self) -> float:
        """How far from a whole number one may have come out, for having been saved with a slope."""
        return 0

    def require_codecs(self) -> None:
        """Load what decoding needs, or raise."""

    def unpack(self, scratch: AnyPath) -> None:
        raise NotImplementedError

    def notes(self, scratch: AnyPath) -> list[Note]:
        """For the ledger, once it is unpacked."""
        return []

    def origin(self, axes: str) -> dict[str, object]:
        """For the manifest's `sources`."""
        origin: dict[str, object] = {"file": storable(self.name), "key": self.key, "axes": axes}
        return origin | ({"unapplied": dict(self.unapplied)} if self.unapplied else {})

    @contextmanager
    def reader(self, scratch: AnyPath) -> Iterator[BoxReader]:
        raise NotImplementedError

    def forward_reader(self, scratch: AnyPath) -> AbstractContextManager[BoxReader]:
        """One that needs nothing unpacked, and is quick only for boxes in the file's own order."""
        return self.reader(scratch)


class Stray(StoredArray):
    """An entry of a container that is no array, such as a dead link. It is listed only to be accounted for."""


Arrays = dict[str, StoredArray]  # By field: data, and perhaps label.


@contextmanager
def reading(title: str, path: AnyPath) -> Iterator[None]:
    """Around the containers' libraries, each of which has its own errors and puts paths in them."""
    try:
        with warnings_ignored():
            yield
    except (BadItemError, DataprepError, MemoryError):
        raise
    except Exception as error:
        cause = (error.strerror if isinstance(error, OSError) else None) or str(error)
        cause = cause.replace(f"{path.parent}{os.sep}", "")
        raise BadItemError("damaged-file", f"{title} is cut short, damaged or unreadable ({cause})") from None


@dataclass(frozen=True)
class FlatArray(StoredArray):
    """Values back to back from `offset` on: npy, a member of an npz, NIfTI, NRRD or MetaImage.

    `scale` is slope and intercept. Packed values start at `packed_from` in the file. `file_order` has the axes from the
    slowest to the fastest, if that is neither C's order nor Fortran's.
    """

    stored_dtype: np.dtype[np.generic]
    offset: int
    fortran: bool
    packing: str | None = None
    scale: tuple[float, float] | None = None
    packed_from: int = 0
    file_order: tuple[int, ...] = ()

    @property
    def order(self) -> tuple[int, ...]:
        return self.file_order or tuple(range(len(self.shape)))[:: -1 if self.fortran else 1]

    @property
    def is_packed(self) -> bool:
        return self.packing is not None

    @property
    def scaling_error(self) -> float:
        if self.scale is None or all(number.is_integer() for number in self.scale):
            return 0
        slope, intercept = map(abs, self.scale)
        # Writers round to the nearest step or cut off. Coarse steps are values in their own right.
        step = slope if self.stored_dtype.kind in "iu" and slope < 0.5 else 0
        return min(max(step / 2, min(step, 0.001)) + 1e-4 + 1e-6 * intercept, MOST_ROUNDING)

    def unpack(self, scratch: AnyPath) -> None:
        """A fault of the source is left beside the copy, for `reader` to raise. One of the disk is raised here."""
        target = self._unpacked(scratch)
        try:
            guarded(partial(self._copy_to, target))
        except BadItemError as error:
            target.with_suffix(".fault").write_bytes(f"{error.reason} {error.detail}".encode())

    def _copy_to(self, target: AnyPath) -> None:
        with scratch_file(target) as copy:
            for block in self._blocks():
                copy.write(block)

    def _blocks(self) -> Generator[bytes]:
        remaining = self.offset + math.prod(self.shape) * self.stored_dtype.itemsize
        with reading(self.title, self.path), self._open_packed() as stream:
            while remaining > 0 and (block := stream.read(min(remaining, 1 << 20))):
                remaining -= len(block)
                yield block
            if remaining or len(stream.read(1 << 20)) == 1 << 20:  # Reading to the end tests the checksum.
                raise EOFError("its length is not what its header says")

    @contextmanager
    def _open_packed(self) -> Iterator[IO[bytes]]:
        with self.path.open("rb") as file:
            file.seek(self.packed_from)
            if self.packing == "zip":
                with zipfile.ZipFile(file) as archive:
                    yield archive.open(f"{self.key}.npy")
            else:
                yield _UNPACKERS[self.packing](file)

    def _unpacked(self, scratch: AnyPath) -> AnyPath:
        return scratch / f"{hexdigest(self.title.encode())}.values"

    @contextmanager
    def reader(self, scratch: AnyPath) -> Iterator[BoxReader]:
        path = self._unpacked(scratch) if self.is_packed else self.path
        if self.is_packed and (fault := path.with_suffix(".fault")).exists():
            raise BadItemError(*fault.read_bytes().decode().split(" ", 1))
        with path.open("rb") as file:
            yield partial(self._read, file)

    @contextmanager
    def forward_reader(self, scratch: AnyPath) -> Iterator[BoxReader]:
        if not self.is_packed:
            with self.reader(scratch) as read:
                yield read
            return
        with closing(ForwardFile(self._blocks)) as file:
            yield partial(self._read, file)
            file.finish()

    def _read(self, file: Any, box: Sequence[slice]) -> NDArray[np.generic]:
        order = self.order
        shape, own_box = [self.shape[axis] for axis in order], [box[axis] for axis in order]
        values = read_box(file, self.offset, shape, self.stored_dtype, own_box)
        values = values.transpose([order.index(axis) for axis in range(len(order))])
        return values.astype(np.float64) * self.scale[0] + self.scale[1] if self.scale else values


@dataclass(frozen=True)
class Hdf5Array(StoredArray):
    """`plugins` are the numbers of the filters it needs that h5py may lack."""

    plugins: tuple[int, ...] = ()

    def require_codecs(self) -> None:
        for number in self.plugins:
            is_available = import_extra("h5py", "hdf5", f"Reading {self.name}").h5z.filter_avail
            if not is_available(number):  # Importing the package registers its filters.
                purpose = f"{self.title} is compressed with HDF5's filter {number}. The package for that, hdf5plugin,"
                import_extra("hdf5plugin", "hdf5", purpose)
            if not is_available(number):
                problem = f"{self.title} needs HDF5's filter {number}, which hdf5plugin does not have"
                raise BadItemError("unknown-filter", f"{problem}; set HDF5_PLUGIN_PATH, or save it with gzip")

    @contextmanager
    def reader(self, scratch: AnyPath) -> Iterator[BoxReader]:
        self.require_codecs()
        with open_hdf5(self.path, self.name) as file:
            dataset = file[self.key]
            yield lambda box: dataset[_index(box, dataset.ndim)]


@dataclass(frozen=True)
class ZarrArray(StoredArray):
    is_stored_apart = True

    @contextmanager
    def reader(self, scratch: AnyPath) -> Iterator[BoxReader]:
        import zarr  # It takes longer to import than many volumes take to convert.

        from dataprep.converters.sources.volumes.zarr_store import store_at

        array = zarr.open_array(store_at(self.path), path=self.key, mode="r")
        with zarr.config.set({"async.concurrency": 2}):  # Each chunk in flight is held whole.
            yield lambda box: np.asarray(array[_index(box, array.ndim)])


def _index(box: Sequence[slice], dimensions: int) -> tuple[int | slice, ...]:
    """A box lacks the first axis of a 5-D array, whose length is 1."""
    return (*[0] * (dimensions - len(box)), *box)


@contextmanager
def open_hdf5(path: AnyPath, name: str) -> Iterator[Any]:
    h5py = import_extra("h5py", "hdf5", f"Reading {name}")
    # Locking would fail on many network file systems, and guards nothing in a file that is only read.
    with h5py.File(path.open() if isinstance(path, RemotePath) else path, "r", locking=False) as file:
        yield file


def flat_grain(shape: tuple[int, ...], fortran: bool) -> tuple[int, ...]:
    return tuple(_ACROSS_ORDER_DEPTH if fortran and axis < len(shape) - 2 else 1 for axis in range(len(shape)))
