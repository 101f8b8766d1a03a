"""The arrays that a file or store holds, from its headers alone."""

import gzip
import math
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import IO, Any

import numpy as np

from dataprep.converters.pipeline.jobs import blamed_on
from dataprep.converters.sources.volumes.arrays import (
    FlatArray,
    Hdf5Array,
    StoredArray,
    Stray,
    ZarrArray,
    flat_grain,
    open_hdf5,
    reading,
)
from dataprep.converters.sources.volumes.grids import declared_grid, declared_origin, nifti_grid
from dataprep.converters.sources.volumes.metaimage import read_metaimage
from dataprep.converters.sources.volumes.npy_source import read_npy_header
from dataprep.converters.sources.volumes.nrrd import read_nrrd
from dataprep.converters.sources.volumes.ome_zarr import with_ome_meaning
from dataprep.converters.sources.volumes.unapplied import read_unapplied
from dataprep.core.errors import BadItemError
from dataprep.core.execution.crashes import guarded
from dataprep.core.extras import import_extra
from dataprep.core.model.ledger import Note
from dataprep.core.storage.paths import AnyPath, walk_files
from dataprep.core.storage.remote import RemotePath
from dataprep.core.text import storable

SUFFIX = re.compile(r"\.(npy|npz|h5|hdf5|hdf|nii|nii\.gz|zarr|nrrd|nhdr|mh[ad]|(?:ome\.)?tiff?)$", re.IGNORECASE)
_ZARR_MARKERS = (".zarray", ".zgroup", "zarr.json")
_CHUNK_FILE = re.compile(r"(c[./])?\d+([./]\d+)*")
_H5PY_FILTERS = (1, 2, 3, 5, 6, 32000)  # gzip, shuffle, Fletcher's checksum, n-bit, scale-offset and LZF
_NIFTI_PLACEMENT = (
    "sform_code", "qform_code", "pixdim", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z",
)  # fmt: skip
_NIFTI_UNITS = {1: "meter", 2: "mm", 3: "micron"}  # By the low three bits of xyzt_units.


def is_zarr(folder: AnyPath) -> bool:
    return any((folder / marker).is_file() for marker in _ZARR_MARKERS)


def list_arrays(path: AnyPath, name: str, slices: tuple[str, ...] = ()) -> list[StoredArray] | Note:
    """In order of their keys, or why the file is unusable. `slices` are the files that `name` stands for."""
    try:
        with blamed_on(storable(name)):
            return guarded(partial(_list_arrays, path, name, slices))
    except BadItemError as error:
        return Note(error.reason, error.detail)


def _list_arrays(path: AnyPath, name: str, slices: tuple[str, ...]) -> list[StoredArray]:
    suffix = "zarr" if path.is_dir() else match[1].lower() if (match := SUFFIX.search(name)) else ""
    lister = partial(_tiff, slices=slices) if slices or "tif" in suffix else _LISTERS.get(suffix, _hdf5)
    with reading(storable(name), path):
        arrays = sorted(map(_without_lone_moment, lister(path, name)), key=lambda array: array.key)
        if suffix == "zarr" or slices:
            return arrays
        return [each if each.stored_bytes else replace(each, stored_bytes=each.path.stat().st_size) for each in arrays]


def _tiff(path: AnyPath, name: str, slices: tuple[str, ...]) -> list[StoredArray]:
    from dataprep.converters.sources.volumes import tiff_stacks  # tifffile is slow to import.

    return [tiff_stacks.read_slices(path, name, slices)] if slices else tiff_stacks.read_stacks(path, name)


def _without_lone_moment(array: StoredArray) -> StoredArray:
    """OME-Zarr has time first, even where there is one moment. NIfTI has space first."""
    if len(array.shape) == 5 and array.shape[0] == 1 and not array.channels_last:
        return replace(
            array, shape=array.shape[1:], grain=array.grain[1:], axis_names=array.axis_names[1:], lone_moment=True
        )
    return array


def _described(array: StoredArray, levels: Sequence[tuple[str, Mapping[str, Any]]]) -> StoredArray:
    """With what its attributes say. `levels` has its own, and then those of each group above it."""
    unapplied = read_unapplied(levels[0][1])
    array = replace(array, grid=declared_grid(levels), declared_origin=declared_origin(levels), unapplied=unapplied)
    return with_ome_meaning(array, levels)


def _no_volume(path: AnyPath, name: str, key: str, shape: tuple[int, ...]) -> StoredArray:
    """An array of too few dimensions, which is listed only to be accounted for."""
    return StoredArray(path, name, key, shape, np.dtype("V"), shape)


def _stray(path: AnyPath, name: str, key: str) -> StoredArray:
    return Stray(path, name, key, (), np.dtype("V"), ())


def _levels(key: str) -> Iterator[tuple[str, str]]:
    """An array's own key and that of each group above it, each with the way from there to the array."""
    parts = key.split("/") if key else []
    return (("/".join(parts[:depth]), "/".join(parts[depth:])) for depth in range(len(parts), -1, -1))


def _flat_npy(file: IO[bytes], size: int, path: AnyPath, name: str, key: str) -> FlatArray:
    shape, fortran, dtype = read_npy_header(file)
    if not dtype.hasobject and size < file.tell() + math.prod(shape) * dtype.itemsize:
        raise EOFError("it ends before its values do")
    layout = (dtype, file.tell(), fortran, "zip" if key else None)
    return FlatArray(
        path, name, key, shape, dtype, flat_grain(shape, fortran), *layout, stored_bytes=0 if key else size
    )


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
            elif not member.is_dir():
                arrays.append(_stray(path, name, member.filename))
    return arrays


def _hdf5(path: AnyPath, name: str) -> list[StoredArray]:
    arrays: list[StoredArray] = []
    links: dict[str, object] = {}
    with open_hdf5(path, name) as file:
        file.visititems_links(links.__setitem__)
        external = [key for key, link in links.items() if hasattr(link, "filename")]
        for key in external or links:
            if not external and getattr(node := file.get(key), "shape", None) is None:
                arrays += [] if hasattr(node, "keys") else [_stray(path, name, key)]  # Such as a dead link.
                continue
            if external or node.external or node.is_virtual:
                raise BadItemError("outside-data", f"its {key} is stored in other files; copy it into one")
            if node.ndim < 3:
                arrays.append(_no_volume(path, name, key, node.shape))
                continue
            settings, grain = node.id.get_create_plist(), node.chunks or (1,) * node.ndim
            filters = (settings.get_filter(number)[0] for number in range(settings.get_nfilters()))
            plugins = tuple(number for number in filters if number not in _H5PY_FILTERS)
            chunks = math.prod(_chunk_grid(node.shape, grain)) if node.chunks else 0
            absent = chunks - node.id.get_num_chunks() if node.chunks else int(not node.id.get_storage_size())
            levels = [(way, file[group or "/"].attrs) for group, way in _levels(key)]
            header = (path, name, key, node.shape, node.dtype, grain, plugins)
            arrays.append(_described(Hdf5Array(*header, chunks=chunks, absent_chunks=max(0, absent)), levels))
    return arrays


def _zarr(path: AnyPath, name: str) -> list[StoredArray]:
    import zarr  # It takes longer to import than many volumes take to convert.

    from dataprep.converters.sources.volumes.zarr_nodes import read_hierarchy, refuse_pickles

    nodes, strays = read_hierarchy(path)
    arrays = [_stray(path, name, key) for key in strays]
    for key, node in nodes.items():
        if not isinstance(node, zarr.Array):
            continue
        if node.ndim < 3:
            arrays += [_no_volume(path, name, key, node.shape)] if key else []
            continue
        refuse_pickles(node)
        # zarr's own count visits every chunk that the shape declares.
        sizes = list(_chunk_sizes(path / key, _chunk_grid(node.shape, node.shards or node.chunks)))
        chunks = math.prod(_chunk_grid(node.shape, node.chunks))
        absent = max(0, chunks - len(sizes) * math.prod(_chunk_grid(node.shards or node.chunks, node.chunks)))
        levels = [(way, nodes[group].attrs.asdict()) for group, way in _levels(key) if group in nodes]
        header = (path, name, key, node.shape, np.dtype(node.dtype), node.chunks)
        array = ZarrArray(*header, stored_bytes=sum(sizes), chunks=chunks, absent_chunks=absent)
        arrays.append(_described(array, levels))
    return arrays


def _chunk_grid(shape: tuple[int, ...], chunk: tuple[int, ...]) -> list[int]:
    return [-(-side // max(1, extent)) for side, extent in zip(shape, chunk, strict=True)]


def _chunk_sizes(folder: AnyPath, counts: list[int]) -> Iterator[int]:
    for file, size in walk_files(folder, enter=lambda name: name.count("/") < len(counts)):
        place = [int(number) for number in re.findall(r"\d+", file)]
        is_within = len(place) == len(counts) and all(at < count for at, count in zip(place, counts, strict=True))
        if size is not None and is_within and _CHUNK_FILE.fullmatch(file) and (size or (folder / file).exists()):
            yield size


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
    affine, header = np.nan_to_num(image.affine).tolist(), image.header
    is_placed = bool(header["sform_code"] or header["qform_code"])
    grid = nifti_grid(affine, is_placed, _NIFTI_UNITS.get(int(header["xyzt_units"]) % 8, ""))
    layout = (proxy.dtype, int(proxy.offset), True, packing, scale)
    own = {key: np.nan_to_num(header[key]).tolist() for key in _NIFTI_PLACEMENT}
    grain = flat_grain(shape, True)
    return [FlatArray(path, name, "", shape, dtype, grain, *layout, grid=grid, affine=affine, nifti=own)]


_LISTERS: dict[str, Callable[[AnyPath, str], list[StoredArray]]] = {
    "npy": _npy, "npz": _npz, "zarr": _zarr, "nii": _nifti, "nii.gz": _nifti,
    "nrrd": read_nrrd, "nhdr": read_nrrd, "mha": read_metaimage, "mhd": read_metaimage,
}  # fmt: skip
