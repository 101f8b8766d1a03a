"""The spacing of a volume that has no affine, from its metadata read anew."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from dataprep.core.extras import import_extra
from dataprep.core.storage.paths import AnyPath, on_disk
from dataprep.kinds.volumes import Origin
from dataprep.verifiers.findings import Finding
from dataprep.verifiers.source.audit import lost
from dataprep.verifiers.source.volume_files import TIFF, is_slices, slice_paths

_POWERS = {"angstrom|å": -10, "n.*": -9, r"micr.*|[uµμ]m|\\u00b5m": -6, "mm|milli.*": -3, "c.*": -2, "m|meter": 0}


def compare_spacing(paths: Mapping[str, AnyPath], stored: Sequence[float], source: Origin) -> Iterator[Finding]:
    """Of a stack, the first channel that declares one counts."""
    declared = (_declared(paths[part["file"]], part) for part in source.get("stack", [source]))
    sizes, space = next(filter(None, declared), [np.nan] * 3), source["axes"].replace("C", "")
    if not np.allclose(stored, [abs(sizes[space.index(axis)]) for axis in "DHW"], rtol=1e-9, atol=0):
        yield lost(source["file"], f"the manifest gives it the spacing {list(stored)}, and it declares {sizes}")


def sidecars(name: str) -> list[str]:
    """Where nnU-Net may keep a TIFF's spacing."""
    return [TIFF.sub(".json", name), re.sub(r"(?i)(_\d{4})?\.tiff?$", ".json", name)] if TIFF.search(name) else []


def _declared(path: AnyPath, source: Origin) -> list[float] | None:
    if is_slices(source["file"]):
        return _of_tiff(slice_paths(path, source["file"])[0], 0)
    for sidecar in filter(lambda each: each.is_file(), (path.parent / name for name in sidecars(path.name))):
        if match := re.search(r'"spacing"\s*:\s*(\[[^][]*\])', sidecar.read_bytes().decode(errors="replace")):
            return list(json.loads(match[1]))
    if TIFF.search(path.name):
        return _of_tiff(path, int(source["key"] or 0))
    for key, attributes in _attributes(path, source["key"]):
        if sizes := _of_multiscales(key, attributes):
            return sizes
        for name in ("element_size_um", "voxel_size", "resolution", "spacing"):
            if (sizes := np.ravel(attributes.get(name, ())).tolist()) and len(sizes) == 3:
                return list(map(float, sizes))
    return None


def _attributes(path: AnyPath, key: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """An array's own and each group's above it, with the array's key from there."""
    groups = [key]
    while groups[-1]:
        groups.append(posixpath.dirname(groups[-1]))
    ways = {group: key.removeprefix(group).strip("/") for group in groups}
    if path.is_dir():
        for group, way in ways.items():
            if (file := path / group / "zarr.json").is_file():
                yield way, json.loads(file.read_bytes()).get("attributes", {})
            elif (file := path / group / ".zattrs").is_file():
                yield way, json.loads(file.read_bytes())
    elif re.search(r"(?i)\.(h5|hdf5?)$", path.name):
        with path.open("rb") as whole, import_extra("h5py", "hdf5", f"Reading {path.name}").File(whole) as root:
            yield from ((way, root[group or "/"].attrs) for group, way in ways.items())


def _of_multiscales(key: str, attributes: Mapping[str, Any]) -> list[float] | None:
    for image in attributes.get("ome", attributes).get("multiscales", ()):
        for level in image["datasets"]:
            if level["path"] == key and "coordinateTransformations" in level:
                steps = level["coordinateTransformations"] + image.get("coordinateTransformations", [])
                scale = np.prod([[1] * len(image["axes"]), *(step["scale"] for step in steps if "scale" in step)], 0)
                axes = zip(scale.tolist(), image["axes"], strict=True)
                space = [(size, axis.get("unit")) for size, axis in axes if axis.get("type", "space") == "space"]
                return _in_one_unit(space[-3:]) if len(space) > 2 else None
    return None


def _of_tiff(path: AnyPath, series: int) -> list[float] | None:
    import tifffile

    with on_disk(path) as local, tifffile.TiffFile(local, _multifile=False) as file:
        pixels = re.findall(r"<(?:\w+:)?Pixels\b[^>]*>", file.ome_metadata or "")
        ome = dict(re.findall(r"PhysicalSize(\w+)=[\"']([^\"']*)", pixels[series])) if series < len(pixels) else {}
        if ome.keys() >= set("XYZ"):
            order = [axis for axis in file.series[series].axes if axis in "XYZ"]
            return _in_one_unit([(float(ome[k]), ome.get(f"{k}Unit", "um")) for k in (order if order[2:] else "ZYX")])
        if not (imagej := file.imagej_metadata):
            return None
        tags, unit = file.pages.first.tags, imagej.get("unit")
        y, x = (tags.valueof(name, (1, 1)) for name in ("YResolution", "XResolution"))
        sizes = imagej.get("spacing", 1), y[1] / y[0], x[1] / x[0]
        return _in_one_unit(list(zip(sizes, (imagej.get("zunit", unit), imagej.get("yunit", unit), unit), strict=True)))


def _in_one_unit(sizes: list[tuple[float, Any]]) -> list[float]:
    """That of the last axis, if all are known."""
    powers = [[power for name, power in _POWERS.items() if re.fullmatch(name, str(unit).lower())] for _, unit in sizes]
    shifts = [own[0] - powers[-1][0] for own in powers] if all(powers) else [0] * 3
    return [size * 10.0**shift for (size, _), shift in zip(sizes, shifts, strict=True)]
