"""A prediction's file: NIfTI, npy or zarr, written piece by piece."""

import gzip
import itertools
import math
import os
import shutil
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Literal, cast
from urllib.parse import quote

import numpy as np

from dataprep.core.errors import UsageError, require_choice
from dataprep.core.extras import import_extra
from dataprep.core.model.arrays import Array, bytes_of
from dataprep.core.model.manifest import is_safe_path
from dataprep.core.storage.files import NewFile
from dataprep.core.storage.paths import AnyPath, read_range
from dataprep.kinds.volumes import VolumeDetails, spacing_of
from dataprep.readers.replacing import MARK, require_replaceable
from dataprep.readers.volumes.predictions.scratch import ScratchArray

FileFormat = Literal["nifti", "npy", "zarr"]

_VALUES_AT_ONCE = 4 << 20
_ZARR_CHUNK = 128
_LONGEST_NIFTI1_SIDE = 32767
_NIFTI_UNITS = {"meter": "meter", "millimeter": "mm", "mm": "mm", "micrometer": "micron"}
_NPY_HEADER_BYTES = 256  # NumPy pads such a header to 128, so the length marks the file as ours.


class PredictionFile:
    """Scores have their channels where the source's label has, or else its data. NIfTI's are always last."""

    def __init__(self, folder: AnyPath, name: str, volume: VolumeDetails, format: FileFormat | None) -> None:
        require_choice("format", format, (None, "nifti", "npy", "zarr"))
        self.volume, sources = volume, volume["sources"]
        source, has_affine = sources["data"]["file"].lower(), "affine" in volume
        is_nifti = source.endswith((".nii", ".nii.gz")) and has_affine
        self._format = format or ("nifti" if is_nifti else "zarr" if ".zarr" in source else "npy")
        if self._format == "nifti":
            if not has_affine:
                raise UsageError(f"The source of {name} has no affine, which NIfTI needs.", remedy='Give format="npy".')
            import_extra("nibabel", "nifti", "Writing NIfTI")  # Now, and not after the first volume's predictions.
        ending = ("nii" if source.endswith(".nii") else "nii.gz") if self._format == "nifti" else self._format
        self.path = folder / f"{name if is_safe_path(name) else quote(name, safe='')}.{ending}"
        require_replaceable(self.path, _is_prediction)
        self._channel_axis = sources.get("label", sources["data"])["axes"].find("C")

    def layout(self, shape: Sequence[int], channels: int | None) -> tuple[int, ...]:
        """The shape, slowest axis first, of the file's values. `shape` is in the source's order."""
        if channels is None or (channels == 1 and self._channel_axis < 0):
            return tuple(reversed(shape) if self._format == "nifti" else shape)
        if self._format == "nifti":
            return (channels, *reversed(shape))
        place = max(0, self._channel_axis)
        return (*shape[:place], channels, *shape[place:])

    def channels_first(self, values: Array) -> Array:
        """A view of an array of that layout, as its channels and then the source's axes."""
        place = 0 if self._format == "nifti" else max(0, self._channel_axis)
        values = values[None] if values.ndim == 3 else np.moveaxis(values, place, 0)
        return values.transpose(0, 3, 2, 1) if self._format == "nifti" else values

    def write(self, values: ScratchArray, affine: Array | None, work: Path) -> None:
        """It is made in `work` and then moved, so that no half-written file has its name."""
        made = work / self.path.name
        if self._format == "zarr":
            _write_zarr(made, values, self._zarr_attributes())
        else:
            with NewFile(made) as new:
                if self._format == "npy":
                    new.file.write(_npy_header(values))
                    _write_values(new.file, values)
                elif made.suffix == ".gz":
                    with gzip.GzipFile("", "wb", 1, new.file, mtime=0) as packed:
                        _write_nifti(packed, values, affine, self.volume)
                else:
                    _write_nifti(new.file, values, affine, self.volume)
                new.store()
        _move(made, self.path)

    def _zarr_attributes(self) -> dict[str, Any]:
        volume, attributes = self.volume, dict[str, Any](description=MARK)
        if spacing := spacing_of(cast(VolumeDetails, volume.get("preprocessed", volume))):
            axes = volume["sources"]["data"]["axes"].replace("C", "")
            attributes["spacing"] = [spacing["DHW".index(axis)] for axis in axes]
        return attributes | ({"unit": volume["unit"]} if "unit" in volume else {})


def _npy_header(values: ScratchArray) -> bytes:
    start = np.lib.format.magic(1, 0) + (_NPY_HEADER_BYTES - 10).to_bytes(2, "little")
    fields = {"descr": np.dtype(values.dtype).str, "fortran_order": False, "shape": tuple(map(int, values.shape))}
    return (start + repr(fields).encode()).ljust(_NPY_HEADER_BYTES - 1) + b"\n"


def _write_values(file: IO[bytes] | gzip.GzipFile, values: ScratchArray) -> None:
    for start in range(0, math.prod(values.shape), _VALUES_AT_ONCE):
        file.write(bytes_of(values.view().reshape(-1)[start : start + _VALUES_AT_ONCE]))


def _write_nifti(
    file: IO[bytes] | gzip.GzipFile, values: ScratchArray, affine: Array | None, volume: VolumeDetails
) -> None:
    nibabel = import_extra("nibabel", "nifti", "Writing NIfTI")
    header = nibabel.Nifti1Header() if max(values.shape) <= _LONGEST_NIFTI1_SIDE else nibabel.Nifti2Header()
    header.set_data_dtype(values.dtype)
    header.set_data_shape(values.shape[::-1])
    header.set_qform(affine, "scanner")  # It also sets the spacing.
    header.set_sform(affine, "scanner")
    for key, value in volume.get("nifti", {}).items():
        header[key] = [*value[:4], 1, 1, 1, 1] if key == "pixdim" else value
    header.set_xyzt_units(_NIFTI_UNITS.get(volume.get("unit", ""), "unknown"))
    header["descrip"] = MARK
    header.write_to(file)
    _write_values(file, values)


def _write_zarr(path: Path, values: ScratchArray, attributes: dict[str, Any]) -> None:
    import zarr  # It takes as long to import as all the readers.

    chunks = tuple(min(side, _ZARR_CHUNK) for side in values.shape)
    # Empty chunks too, so that an upload replaces every chunk of an earlier prediction.
    array = zarr.create_array(
        path,
        shape=values.shape,
        dtype=values.dtype,
        chunks=chunks,
        config={"write_empty_chunks": True},
        attributes=attributes,
    )
    for corner in itertools.product(*(range(0, side, _ZARR_CHUNK) for side in values.shape)):
        box = tuple(slice(at, at + _ZARR_CHUNK) for at in corner)
        array[box] = values.view()[box]


def _is_prediction(path: AnyPath) -> bool:
    """Anything else may be the scan or its label, which have the same name."""
    file = path / "zarr.json" if path.is_dir() else path
    start = read_range(file, 0, 4096) if file.is_file() else b""
    if path.suffix == ".npy":
        return start.find(b"\n", 10) == _NPY_HEADER_BYTES - 1
    if path.suffix == ".gz":
        with suppress(zlib.error):
            start = zlib.decompressobj(zlib.MAX_WBITS + 16).decompress(start, 4096)
    return MARK.encode() in start


def _move(made: Path, path: AnyPath) -> None:
    if isinstance(path, Path):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            shutil.rmtree(path)
        os.replace(made, path)
    elif made.is_file():
        path.upload(made)
        made.unlink()
    else:
        for file in filter(Path.is_file, made.rglob("*")):
            (path / file.relative_to(made).as_posix()).upload(file)
        shutil.rmtree(made)
