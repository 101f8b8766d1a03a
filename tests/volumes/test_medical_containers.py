"""NRRD, MetaImage, TIFF and OME-Zarr, as SimpleITK, tifffile, Pillow and zarr write them."""

import bz2
import json

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

from dataprep.converters.sources.volumes import text_headers, tiff_stacks
from dataprep.converters.sources.volumes.grids import Grid
from dataprep.core.errors import DataError
from tests.support.cubes import random_volume, reassemble
from tests.support.files import put
from tests.support.medical import AFFINE, assert_proved, classes, describe, faults, run, scan, write

TURN = np.array([[0.8, -0.6, 0, 0], [0.6, 0.8, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
STACK = random_volume(0, (11, 7, 6), np.uint16)


@pytest.fixture
def raw(tmp_path):
    (tmp_path / "raw").mkdir()
    return tmp_path / "raw"


def only(out, field="data"):
    [volume] = reassemble(out, field=field).values()
    return volume


def details(manifest):
    [volume] = manifest.splits["train"].details["volumes"].values()
    return volume


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("ending", ["nrrd", "nhdr", "mha", "mhd"])
def test_itks_formats_come_out_as_nifti_does(ending, compressed, raw, out):
    values = np.stack([scan(seed, np.int16) - 50 for seed in range(3)], -1)
    write(raw / f"a.{ending}", values, TURN @ AFFINE, compressed)
    write(raw / "a_seg.nii.gz", classes(0), TURN @ AFFINE)
    manifest = run(raw, out, strict=True, block=4)
    np.testing.assert_array_equal(only(out), values, strict=True)
    np.testing.assert_allclose(details(manifest)["affine"], TURN @ AFFINE, atol=1e-12)
    assert_proved(raw, out)


@pytest.mark.parametrize("ending", ["nrrd", "mha"])
def test_every_type(ending, raw, out):
    for dtype in ("u1", "i1", "u2", "u4", "i4", "u8", "i8", "f4", "f8"):
        values = (scan(0, np.float64) - 50 * (dtype[0] != "u")).astype(dtype)
        run(write(raw / f"a.{ending}", values), out)
        np.testing.assert_array_equal(only(out)[..., 0], values, strict=True)


@pytest.mark.parametrize("ending", ["nrrd", "mha"])
def test_a_series_of_four_axes(ending, raw, out):
    import SimpleITK

    SimpleITK.WriteImage(
        SimpleITK.JoinSeries([SimpleITK.GetImageFromArray(scan(k).T) for k in (0, 1)]), raw / f"a.{ending}"
    )
    run(raw, out)
    np.testing.assert_array_equal(only(out), np.stack([scan(0), scan(1)], -1))
    assert_proved(raw, out)


NRRD = """NRRD0005
# A comment: with a colon
type: unsigned short
dimension: 3
space: right-anterior-superior
sizes: 6 5 4
space directions: (0,1.25,0) (-1.5,0,0) (0,0,3)
kinds: domain domain domain
endian: big
encoding: {}
space origin: (10,-20,5)
Segment0_Name:=sizes: 1 1 1

"""


@pytest.mark.parametrize(("encoding", "pack", "newline"), [("raw", bytes, "\r\n"), ("bzip2", bz2.compress, "\n")])
def test_nrrd_of_other_writers(encoding, pack, newline, raw, out):
    values = scan(0, np.uint16)
    put(raw / "a.NRRD", NRRD.format(encoding).replace("\n", newline).encode() + pack(values.astype(">u2").tobytes("F")))
    np.testing.assert_allclose(details(run(raw, out))["affine"], AFFINE)
    np.testing.assert_array_equal(only(out)[..., 0], values)
    assert_proved(raw, out)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("ending", ["nrrd", "mha"])
def test_a_file_that_is_cut_short(ending, compressed, raw, out):
    path = write(raw / f"a.{ending}", scan(0), compressed=compressed)
    put(path, path.read_bytes()[:-9])
    with pytest.raises(DataError, match=f"a.{ending} is cut short"):
        run(raw, out)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("a.raw", "../a.raw", "outside its folder"),
        ("a.raw", "b.raw", "b.raw, which is absent"),
        ("a.raw", "LIST", "list of files"),
        ("MET_FLOAT", "MET_SHORT", "240 bytes more than its header says"),
        ("DimSize = 6", "DimSize = 600000", "cut short"),
    ],
)
def test_a_wrong_header(old, new, words, raw, out):
    header = write(raw / "a.mhd", scan(0))
    put(raw.parent / "a.raw", (raw / "a.raw").read_bytes())
    put(header, header.read_text().replace(old, new))
    with pytest.raises(DataError, match=words):
        run(raw, out)


def test_the_audit_has_its_own_reading_of_headers(raw, out, monkeypatch):
    write(raw / "a.mha", scan(0))
    with monkeypatch.context() as patch:
        patch.setattr("dataprep.converters.sources.volumes.metaimage.LPS", (1, 1, 1))
        run(raw, out)
    assert "affine" in faults(raw, out)
    offset = text_headers._plain_offset
    monkeypatch.setattr(text_headers, "_plain_offset", lambda *given: offset(*given) - 4)
    run(raw, out)
    assert "its data is not that of a.mha" in faults(raw, out)


def page_by_page(path):
    for plane in STACK:
        tifffile.imwrite(path, plane, append=True)


def with_pillow(path):
    first, *others = map(Image.fromarray, STACK)
    first.save(path, save_all=True, append_images=others, compression="tiff_lzw")


TIFF_WRITERS = {
    "plain": lambda path: tifffile.imwrite(path, STACK),
    "big-endian": lambda path: tifffile.imwrite(path, STACK, byteorder=">", bigtiff=True),
    "tiled": lambda path: tifffile.imwrite(path, STACK, tile=(16, 16), compression="zlib", predictor=True),
    "one-header": lambda path: tifffile.imwrite(path, STACK, imagej=True, truncate=True, metadata={"axes": "ZYX"}),
    "appended": page_by_page,
    "pillow": with_pillow,
    "itk": lambda path: write(path, STACK.T),
}


@pytest.mark.parametrize("writer", TIFF_WRITERS)
def test_tiff_stacks(writer, raw, out):
    TIFF_WRITERS[writer](path := raw / "a.tif")
    run(raw, out, strict=True, block=6)
    np.testing.assert_array_equal(only(out)[..., 0], STACK, strict=True)
    assert_proved(raw, out)
    put(path, path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(DataError, match=r"a\.tif"):
        run(raw, out)


OME_SIZES = {"PhysicalSizeZ": 2.0, "PhysicalSizeY": 0.25, "PhysicalSizeX": 0.5, "Channel": {"Name": ["DAPI", "GFP"]}}


@pytest.mark.parametrize(
    ("name", "axes", "options"),
    [
        ("a.tif", "ZCYX", {"imagej": True, "resolution": (2, 4), "metadata": {"spacing": 2.0, "unit": "um"}}),
        ("a.ome.tif", "CZYX", {"metadata": OME_SIZES, "compression": "zlib"}),
        ("a.ome.tiff", "ZCYX", {"metadata": OME_SIZES | {"PhysicalSizeZ": 2000, "PhysicalSizeZUnit": "nm"}}),
    ],
)
def test_a_tiffs_axes_and_spacing(name, axes, options, raw, out, monkeypatch):
    values = np.stack([STACK, STACK + 1], axes.index("C"))
    tifffile.imwrite(raw / name, values, **options | {"metadata": options["metadata"] | {"axes": axes}})
    manifest = run(raw, out, strict=True)
    np.testing.assert_array_equal(only(out), np.stack([STACK, STACK + 1], -1))
    assert (details(manifest)["spacing"], details(manifest)["unit"]) == ([2, 0.25, 0.5], "micrometer")
    assert manifest.splits["train"].details.get("channels") == (["DAPI", "GFP"] if "ome" in name else None)
    assert_proved(raw, out)
    assert details(run(raw, out, spacing="1,0.25,0.5"))["shape"] == [22, 7, 6]
    assert_proved(raw, out)
    monkeypatch.setattr(tiff_stacks, "tiff_grid", lambda *_: Grid("TIFF", (2, 0.5, 0.25)))
    run(raw, out)
    assert "the spacing [2" in faults(raw, out)


def test_nnunets_tiffs_have_their_spacing_beside_them(raw, out):
    for name, values in (("imagesTr/c_0000", STACK), ("imagesTr/c_0001", STACK + 1), ("labelsTr/c", STACK % 2)):
        put(raw / name.partition("/")[0] / "c.json", json.dumps({"spacing": [3, 1, 2]}))
        tifffile.imwrite(raw / f"{name}.tif", values)
    describe(raw, channel_names={"0": "a", "1": "b"}, labels={"background": 0, "cell": 1})
    assert details(run(raw, out, strict=True))["spacing"] == [3, 1, 2]
    assert_proved(raw, out)


@pytest.mark.parametrize(
    ("images", "labels"), [("images/a/{}.tif", "masks/a/m{}.tif"), ("a_z{:02}.tif", "a_label_z{:02}.tif")]
)
def test_a_file_for_each_slice(images, labels, raw, out):
    for at, plane in enumerate(STACK):
        for pattern, values in ((images, plane), (labels, plane % 3)):
            (path := raw / pattern.format(at)).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(values).save(path)
    manifest = run(raw, out)
    assert ([guess.topic for guess in manifest.assumed], manifest.unused) == (["slices"], ())
    np.testing.assert_equal((only(out)[..., 0], only(out, "label")[..., 0]), (STACK, STACK % 3))
    assert_proved(raw, out)
    tifffile.imwrite(raw / images.format(4), STACK[4, 1:])
    with pytest.raises(DataError, match=f"{images.format(4)} has 1 x"):
        run(raw, out)
    (raw / images.format(4)).unlink()
    with pytest.raises(DataError, match=f"skip or repeat between {images.format(3)}"):
        run(raw, out)


def test_pictures_and_copies_beside_volumes_are_listed(raw, out):
    Image.fromarray(random_volume(0, (8, 8, 3), np.uint8)).save(raw / "screenshot.tif")
    with pytest.raises(DataError, match="one picture in colour"):
        run(raw, out)
    write(raw / "a.nii", scan(0))
    write(raw / "a.nrrd", scan(0))
    assert {name for each in run(raw, out).unused for name in each.names} == {"a.nrrd", "screenshot.tif"}
    assert_proved(raw, out)


def ome_image(group, values, axes, version, **more):
    """A pyramid of two levels, as version 0.4 or 0.5 of the specification has it."""
    kinds, levels = {"t": "time", "c": "channel"}, []
    for level in (0, 1):
        group.create_array(f"s{level}", data=values[..., :: 2**level, :: 2**level])
        scale = [{"z": 2.0, "y": 0.25 * 2**level, "x": 0.5 * 2**level}.get(axis, 1.0) for axis in axes]
        levels.append({"path": f"s{level}", "coordinateTransformations": [{"type": "scale", "scale": scale}]})
    named = [
        {"name": axis, "type": kinds.get(axis, "space")} | ({} if axis in kinds else {"unit": "micrometer"})
        for axis in axes
    ]
    content = {"multiscales": [{"axes": named, "datasets": levels}], **more}
    group.attrs.update({"ome": content | {"version": "0.5"}} if version == 3 else content)


@pytest.mark.parametrize(("version", "axes"), [(2, "tczyx"), (3, "czyx")])
def test_ome_zarr(version, axes, raw, out):
    values, lead = np.stack([STACK + k for k in range(12)]), (None,) * (len(axes) - 4)
    root = zarr.open_group(raw / "a.ome.zarr", mode="w", zarr_format=version)
    ome_image(root, values[lead], axes, version, omero={"channels": [{"label": f"c{k}"} for k in range(12)]})
    ome_image(root.create_group("labels/cells"), (STACK % 3)[None][lead], axes, version, **{"image-label": {}})
    manifest = run(raw, out, strict=True)
    np.testing.assert_equal((only(out), only(out, "label")[..., 0]), (np.moveaxis(values, 0, 3), STACK % 3))
    assert (details(manifest)["spacing"], manifest.splits["train"].details["channels"][11]) == ([2, 0.25, 0.5], "c11")
    assert_proved(raw, out)

    ome_image(root.create_group("labels/nuclei"), STACK % 2, "zyx", version, **{"image-label": {}})
    with pytest.raises(DataError, match=r"(?s)labels/cells/s0, labels/nuclei/s0.*--label-key"):
        run(raw, out)
    run(raw, out, label_key="nuclei")
    np.testing.assert_array_equal(only(out, "label")[..., 0], STACK % 2)
    assert details(run(raw, out, data_key="s1", label_key="labels/cells/s1"))["spacing"] == [2, 0.5, 1]
    assert_proved(raw, out)


def test_imagejs_calibration_is_warned_of(raw, out):
    tifffile.imwrite(raw / "a.tif", STACK, imagej=True, metadata={"axes": "ZYX", "cf": 0, "c0": -32768, "c1": 1})
    assert "a.tif has add_offset -32768" in run(raw, out).warnings[0]
