"""The arrays that a file or store holds, from its headers alone."""

import gzip
import math
import re
import zipfile
from typing import IO

import numpy as np

from dataprep.converters.sources.volumes.arrays import (
    FlatArray,
    Hdf5Array,
    StoredArray,
    ZarrArray,
    flat_grain,
    open_hdf5,
    reading,
)
from dataprep.core.errors import BadItemError
from dataprep.core.extras import import_extra
from dataprep.core.model.ledger import Note
from dataprep.core.storage.paths import AnyPath
from dataprep.core.storage.remote import RemotePath
from dataprep.core.text import storable

SUFFIX = re.compile(r"\.(npy|npz|h5|hdf5|hdf|nii|nii\.gz|zarr)$", re.IGNORECASE)
_ZARR_MARKERS = (".zarray", ".zgroup", "zarr.json")


def is_zarr(folder: AnyPath) -> bool:
    return any((folder / marker).is_file() for marker in _ZARR_MARKERS)


def list_arrays(path: AnyPath, name: str) -> list[StoredArray] | Note:
    """In order of their keys, or why the file is unusable."""
    suffix = "zarr" if path.is_dir() else match[1].lower() if (match := SUFFIX.search(name)) else ""
    lister = {"npy": _npy, "npz": _npz, "zarr": _zarr, "nii": _nifti, "nii.gz": _nifti}.get(suffix, _hdf5)
    try:
        with reading(storable(name), path):
            return sorted(lister(path, name), key=lambda array: array.key)
    except BadItemError as error:
        return Note(error.reason, error.detail)


def _flat_npy(file: IO[bytes], size: int, path: AnyPath, name: str, key: str) -> FlatArray:
    major, _ = np.lib.format.read_magic(file)
    # Version 3 differs from 2 only in the encoding of field names, which plain numbers do not have.
    read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = read_header(file)
    if not dtype.hasobject and size < file.tell() + math.prod(shape) * dtype.itemsize:
        raise EOFError("it ends before its values do")
    packing = "zip" if key else None
    return FlatArray(path, name, key, shape, dtype, flat_grain(shape, fortran), dtype, file.tell(), fortran, packing)


def _npy(path: AnyPath, name: str) -> list[StoredArray]:
    with path.open("rb") as file:
        return [_flat_npy(file, path.stat().st_size, path, name, "")]


def _npz(path: AnyPath, name: str) -> list[StoredArray]:
    arrays: list[StoredArray] = []
    with path.open("rb") as whole, zipfile.ZipFile(whole) as archive:
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                with archive.open(member) as file:
                    arrays.append(_flat_npy(file, member.file_size, path, name, member.filename.removesuffix(".npy")))
    return arrays


def _hdf5(path: AnyPath, name: str) -> list[StoredArray]:
    arrays: list[StoredArray] = []

    links: dict[str, object] = {}
    with open_hdf5(path, name) as file:
        file.visititems_links(links.__setitem__)
        external = [key for key, link in links.items() if hasattr(link, "filename")]
        for key in external or links:
            if not external and getattr(node := file.get(key), "shape", None) is None:
                continue
            if external or node.external or node.is_virtual:
                raise BadItemError("outside-data", f"its {key} is stored in other files; copy it into one")
            arrays.append(Hdf5Array(path, name, key, node.shape, node.dtype, node.chunks or (1,) * node.ndim))
    return arrays


def _zarr(path: AnyPath, name: str) -> list[StoredArray]:
    import zarr  # It takes longer to import than many volumes take to convert.

    from dataprep.converters.sources.volumes.zarr_store import store_at

    root = zarr.open(store_at(path), mode="r")
    nodes = [("", root)] if isinstance(root, zarr.Array) else root.members(max_depth=None)
    arrays: list[StoredArray] = []
    for key, node in nodes:
        if not isinstance(node, zarr.Array) or node.ndim < 3:
            continue
        codecs = {setting: value for setting, value in node.metadata.to_dict().items() if setting != "attributes"}
        if "pickle" in repr(codecs).lower():
            raise BadItemError("pickled", "its chunks are pickled, and loading them could run code; save plain numbers")
        absent = max(0, node.nchunks - node.nchunks_initialized)
        arrays.append(ZarrArray(path, name, key, node.shape, np.dtype(node.dtype), node.chunks, absent))
    return arrays


def _nifti(path: AnyPath, name: str) -> list[StoredArray]:
    nibabel = import_extra("nibabel", "nifti", f"Reading {name}")
    packing = "gzip" if name.lower().endswith(".gz") else None
    if isinstance(path, RemotePath):
        stream = gzip.open(path.open()) if packing else path.open()  # noqa: SIM115
        kind = nibabel.Nifti2Image if stream.read(7)[4:] == b"n+2" else nibabel.Nifti1Image
        stream.seek(0)
        image = kind.from_stream(stream)
    else:
        image = nibabel.load(path)
    proxy, shape = image.dataobj, tuple(map(int, image.shape))
    if len(shape) > 4:  # Vectors lie on the fifth axis, behind a time axis of length 1.
        shape = (*shape[:3], *(side for side in shape[3:] if side != 1))
    scale = None if (proxy.slope, proxy.inter) == (1, 0) else (float(proxy.slope), float(proxy.inter))
    dtype = np.dtype(np.float64) if scale else proxy.dtype
    if not packing and path.stat().st_size < proxy.offset + math.prod(shape) * proxy.dtype.itemsize:
        raise EOFError("it ends before its values do")
    layout = (proxy.dtype, int(proxy.offset), True, packing, scale, np.nan_to_num(image.affine).tolist())
    return [FlatArray(path, name, "", shape, dtype, flat_grain(shape, True), *layout)]
