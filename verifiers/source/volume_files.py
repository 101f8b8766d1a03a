"""A volume's source as one array, from each container's own library."""

import bz2
import itertools
import json
import math
import posixpath
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from dataprep.core.extras import import_extra
from dataprep.core.storage.paths import AnyPath, is_clutter, on_disk
from dataprep.core.text import natural_key
from dataprep.kinds.volumes import Origin
from dataprep.verifiers.findings import Finding
from dataprep.verifiers.source.audit import lost

ITK = re.compile(r"(?i)\.(nrrd|nhdr|mh[ad])$")
CONTAINER = re.compile(r"(?i)\.(npy|npz|h5|hdf5|hdf|nii|nii\.gz|zarr|nrrd|nhdr|mh[ad]|(ome\.)?tiff?)$")
TIFF = re.compile(r"(?i)\.tiff?$")
_DATA_FILE = re.compile(rb"(?im)^(?:data ?file:|ElementDataFile\s*=)[ \t]*(.*?)\s*$")
_BZIP2 = re.compile(rb"(?im)^encoding: *bz(ip)?2")
_SLAB_BYTES = 64 << 20
_MOST_ROUNDING = 0.26  # Of a label that was saved with a slope.


def stem_of(name: str) -> str:
    return CONTAINER.sub("", name.removesuffix("/"))


def files_of(source: Origin) -> list[str]:
    """The files, stores and folders of slices that a field was made of."""
    return [
        source["file"],
        *(part["file"] for part in source.get("stack", ())),
        *(m[0] for m in source.get("masks", ())),
    ]


def open_source(paths: Mapping[str, AnyPath], source: Origin, stack: ExitStack) -> Any:
    """With the axes `source["axes"]`. `paths` has each of `files_of(source)`."""
    if "stack" in source:
        values = _stacked([(open_source(paths, part, stack), part["axes"]) for part in source["stack"]], stack)
    elif "masks" in source:
        values = _painted(paths, source, stack)
    elif is_slices(source["file"]):
        values = _slices(paths[source["file"]], source["file"], stack)
    else:
        values = open_array(stack.enter_context(local_file(paths[source["file"]])), source["key"], stack)
    return _Relabelled(values, source["classes"]) if "classes" in source else values


def as_stored(values: Any, axes: str, field: str, dtype: np.dtype[np.generic]) -> Any:
    """A source's values as D, H, W, C of this type."""
    values = values.transpose([axes.index(axis) for axis in "DHWC" if axis in axes])
    with np.errstate(all="ignore"):
        if field == "label" and values.dtype.kind == "f" and dtype.kind in "iu":
            whole = np.rint(values)
            values = np.where(abs(values - whole) <= _MOST_ROUNDING, whole, values)
        return (values if "C" in axes else values[..., None]).real.astype(dtype)


def source_affine(path: AnyPath) -> Any:
    """From the file's own voxel order to RAS."""
    with local_file(path) as file:
        if not ITK.search(file.name):
            return np.nan_to_num(import_extra("nibabel", "nifti", f"Reading {file.name}").load(file).affine)
        with _without_bzip2(file) as plain:
            (reader := _itk_reader(plain)).ReadImageInformation()
    affine, count = np.eye(4), reader.GetDimension()
    affine[:3, :3] = (np.reshape(reader.GetDirection(), (count, count)) * reader.GetSpacing())[:3, :3]
    affine[:3, 3] = reader.GetOrigin()[:3]
    return np.diag([-1, -1, 1, 1]) @ affine  # ITK's space is LPS.


def compare_affine(path: AnyPath, stored: Any, source: Origin) -> Iterator[Finding]:
    """A step along each stored axis must lead where the same step in the file does."""
    affine = source_affine(path)
    for step in ("", *"DHW"):
        here, there = ([*(axis == step for axis in axes), 1] for axes in ("DHW", source["axes"][:3]))
        if not np.allclose(stored @ here, affine @ there, rtol=1e-9, atol=1e-12):
            yield lost(source["file"], "the manifest's affine does not put the stored voxels where this file has them")
            return


def detached_data(header: AnyPath) -> str | None:
    """The file that holds the values of an NRRD or MetaImage header, relative to that."""
    with header.open("rb") as file:
        start = file.read(1 << 20)
    match = _DATA_FILE.search(re.split(rb"\n\r?\n", start)[0] if start.startswith(b"NRRD") else start)
    if not match or match[1].upper() == b"LOCAL":
        return None
    name = posixpath.normpath(match[1].decode(errors="surrogateescape").replace("\\", "/"))
    if re.match(r"/|\.\./|[A-Za-z]:|LIST\b|.*%", name):
        raise ValueError(f"its values are in {name}, which is not one file within its folder")
    return name


@contextmanager
def local_file(path: AnyPath) -> Iterator[Path]:
    """As `on_disk`, with a header's values beside it."""
    data = detached_data(path) if ITK.search(path.name) else None
    with on_disk(path) as local:
        if data and local != path:
            (local.parent / data).parent.mkdir(parents=True, exist_ok=True)
            with (path.parent / data).open("rb") as file, (local.parent / data).open("wb") as copy:
                shutil.copyfileobj(file, copy)
        yield local


def is_slices(name: str) -> bool:
    """A folder ends in a slash, and some of its files are named with a star for their numbers."""
    return name.endswith("/") or bool("*" in name and TIFF.search(name))


def slice_paths(path: AnyPath, name: str) -> list[AnyPath]:
    """The files that a name of slices stands for, in their order."""
    folder, own = path if name.endswith("/") else path.parent, name.rpartition("/")[2]
    pattern = re.compile(re.escape(own).replace(r"\*", r"\d+") if own else r"(?i).*\.tiff?")
    names = (each.name for each in folder.iterdir() if pattern.fullmatch(each.name) and not is_clutter(each.name))
    return [folder / each for each in sorted(names, key=natural_key)]


def _slices(path: AnyPath, name: str, stack: ExitStack) -> Any:
    import tifffile

    values, paths = None, slice_paths(path, name)
    for at, own in enumerate(paths):
        with on_disk(own) as file:
            plane = tifffile.imread(file, _multifile=False)
        values = _temporary((len(paths), *plane.shape), plane.dtype, stack) if values is None else values
        values[at] = plane
    return values


def _temporary(shape: Sequence[int], dtype: Any, stack: ExitStack) -> Any:
    """Zeros on disk, since a volume may be larger than memory."""
    return np.memmap(stack.enter_context(tempfile.TemporaryFile()), dtype, "w+", 0, tuple(shape))


def _slabs(shape: Sequence[int], axis: int) -> Iterator[tuple[slice, ...]]:
    step = max(1, _SLAB_BYTES // 8 * shape[axis] // math.prod(shape))
    return ((*[slice(None)] * axis, slice(at, at + step)) for at in range(0, shape[axis], step))


def _read(array: Any, box: tuple[slice, ...]) -> Any:
    return np.asarray(array[(0, *box) if len(array.shape) == 5 else box])


def _stacked(parts: list[tuple[Any, str]], stack: ExitStack) -> Any:
    """Space in the parts' own order, and then all their channels."""
    shapes = [dict(zip(axes, array.shape[-len(axes) :], strict=True)) for array, axes in parts]
    counts = [shape.pop("C", 1) for shape in shapes]
    if any(shape != shapes[0] for shape in shapes):
        raise ValueError("its channels differ in size")
    dtype = np.result_type(*(array.dtype for array, _ in parts))
    values, at = _temporary((*shapes[0].values(), sum(counts)), dtype, stack), 0
    for (array, axes), count in zip(parts, counts, strict=True):
        target = np.moveaxis(values[..., at : at + count], 3, axes.index("C")) if "C" in axes else values[..., at]
        for box in _slabs(target.shape, int(axes[0] == "C")):
            target[box] = _read(array, box)
        at += count
    return values


def _painted(paths: Mapping[str, AnyPath], source: Origin, stack: ExitStack) -> Any:
    """Each voxel has the highest label among the masks that cover it."""
    values, is_fortran = None, False
    for file, key, label in source["masks"]:
        with ExitStack() as own:
            mask = open_source(paths, {"file": file, "key": key, "axes": source["axes"]}, own)
            if values is None:  # In the masks' own memory order, which is many times faster.
                is_fortran = isinstance(mask, np.ndarray) and np.isfortran(mask)
                values = _temporary(mask.shape[:3][:: -1 if is_fortran else 1], np.uint16, stack)
                values = values.T if is_fortran else values
            for box in _slabs(values.shape, 2 if is_fortran else 0):
                slab = values[box]
                covered = _read(mask, box).reshape(slab.shape) > 0.25
                np.maximum(slab, label, out=slab, where=covered)
    return values


class _Relabelled:
    """`labels` has the new label for each value that does not become 0."""

    def __init__(self, array: Any, labels: Mapping[str, int]) -> None:
        self._array, self._labels, self.shape = array, labels, array.shape

    def __getitem__(self, box: Any) -> Any:
        old = np.rint(np.asarray(self._array[box]).astype(np.float64))
        new = np.zeros_like(old, np.uint32)
        for value, label in self._labels.items():
            new[old == int(value)] = label
        return new


@contextmanager
def _without_bzip2(path: Path) -> Iterator[Path]:
    """NRRD allows it, and ITK is built without it."""
    with path.open("rb") as file:
        fields = itertools.takewhile(lambda line: line.strip(), file)
        header = b"".join(fields) if file.read(4) == b"NRRD" else b""
        if not _BZIP2.search(header):
            yield path
            return
        data = detached_data(path)
        with tempfile.TemporaryDirectory(prefix="dataprep-") as folder:
            with (
                (plain := Path(folder, "plain.nrrd")).open("wb") as copy,
                bz2.open(path.parent / data if data else file) as values,
            ):
                lines = _DATA_FILE.sub(b"", _BZIP2.sub(b"encoding: raw", header)).splitlines()
                copy.write(b"NRRD" + b"\n".join(filter(None, lines)) + b"\n\n")
                shutil.copyfileobj(values, copy)
            yield plain


def _itk_reader(path: Path) -> Any:
    reader = import_extra("SimpleITK", "itk", f"Comparing with {path.name}").ImageFileReader()
    reader.SetImageIO("MetaImageIO" if path.suffix.lower().startswith(".mh") else "NrrdImageIO")
    reader.SetFileName(str(path))
    return reader


def _itk_values(path: Path) -> Any:
    """X, Y, Z and any channels."""
    with _without_bzip2(path) as plain:
        image = _itk_reader(plain).Execute()
    values, count = import_extra("SimpleITK", "itk", "").GetArrayFromImage(image), image.GetDimension()
    return values.transpose(*reversed(range(count)), *range(count, values.ndim))


def _tiff_values(path: Path, key: str) -> Any:
    import tifffile

    with tifffile.TiffFile(path, _multifile=False) as file:
        if not key and len(file.series) > 1:
            return file.asarray(key=range(len(file.pages)), out="memmap")
        return file.series[int(key or 0)].asarray(out="memmap")


def open_array(path: Path, key: str, stack: ExitStack) -> Any:
    """One array of one file or store."""
    name = path.name.lower()
    if ITK.search(name):
        return _itk_values(path)
    if TIFF.search(name):
        return _tiff_values(path, key)
    if path.is_dir():
        import zarr

        return zarr.open_array(path, path=key, mode="r")
    if name.endswith(".npy"):
        with path.open("rb") as file:
            dtype, shape, order = _npy_header(file)
            return np.memmap(path, dtype, "r", file.tell(), shape, order)
    if name.endswith(".npz"):
        with zipfile.ZipFile(path) as archive, archive.open(f"{key}.npy") as member:
            dtype, shape, order = _npy_header(member)
            values = np.empty(math.prod(shape) * dtype.itemsize, np.uint8)
            for start in range(0, len(values), _SLAB_BYTES):
                part = values[start : start + _SLAB_BYTES]
                part[:] = np.frombuffer(member.read(len(part)), np.uint8)
            return values.view(dtype).reshape(shape, order=order)
    if name.endswith((".nii", ".nii.gz")):
        values = np.asanyarray(import_extra("nibabel", "nifti", f"Reading {path.name}").load(path).dataobj)
        return (
            values.squeeze(tuple(k for k in range(3, values.ndim) if values.shape[k] == 1))
            if values.ndim > 4
            else values
        )
    h5py = import_extra("h5py", "hdf5", f"Reading {path.name}")
    array = stack.enter_context(h5py.File(path, "r", locking=False))[key]
    settings = array.id.get_create_plist()
    if not all(h5py.h5z.filter_avail(settings.get_filter(number)[0]) for number in range(settings.get_nfilters())):
        import_extra("hdf5plugin", "hdf5", f"Reading {path.name} with hdf5plugin")
    return array


def _npy_header(file: IO[bytes]) -> tuple[np.dtype[np.generic], tuple[int, ...], Literal["C", "F"]]:
    """Respelled as JSON, since `np.load` parses it with `ast`, which is not safe on threads."""
    length = int.from_bytes(file.read(2 if file.read(8)[6] == 1 else 4), "little")
    text = file.read(length).decode().translate(str.maketrans("'()", '"[]', "L"))
    header = json.loads(re.sub(r",\s*(?=[]}])", "", text).replace("True", "true").replace("False", "false"))
    return np.dtype(header["descr"]), tuple(header["shape"]), "F" if header["fortran_order"] else "C"
