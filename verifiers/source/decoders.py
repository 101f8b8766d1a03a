"""What an image file holds and shows, worked out apart from the converter.

Where there is a second decoder, it is used: libpng, libtiff and OpenJPEG without Pillow, and Pillow for the JPEGs that
simplejpeg converts. Depths and colour models are computed here, from the formats' own definitions.
"""

import io
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, NamedTuple

import imagecodecs
import numpy as np

from dataprep.core.errors import BadItemError
from dataprep.core.imaging import jpeg
from dataprep.core.imaging.pixels import TIFF_MAGIC, Pixels, opened_image
from dataprep.core.model.arrays import Array

if TYPE_CHECKING:
    from tifffile import TiffPage

Model = Literal["plain", "inverted", "premultiplied", "inks", "ycbcr", "lab"]

_TIFF_MODELS: dict[int, Model] = {0: "inverted", 5: "inks", 6: "ycbcr", 8: "lab", 9: "lab"}
_PNM_HEADER = re.compile(rb"P([2356])" + rb"(?:\s|#[^\r\n]*+)++(\d+)" * 3 + rb"\s")
_LOSSLESS_JPEG = 0xC3
_D50_XYZ_TO_SRGB = np.array([[3.1339, -1.6169, -0.4906], [-0.9788, 1.9161, 0.0335], [0.0719, -0.2290, 1.4052]])
_ROWS_AT_ONCE = 256


class Decoded(NamedTuple):
    """`values` is H, W, C, and `top` the value of full brightness. With a `palette`, they are indexes into it.

    `levels` has YCbCr's black and white for each band, and `luma` the weights of red, green and blue.
    """

    values: Array
    top: int
    model: Model = "plain"
    palette: Array | None = None
    orientation: int = 1
    levels: tuple[float, ...] = ()
    luma: tuple[float, ...] = (0.299, 0.587, 0.114)


def decode(data: bytes) -> Decoded:
    """Not turned. Raises BadItemError."""
    try:
        if data.startswith(TIFF_MAGIC):
            return _tiff(data)
        if data.startswith(b"\x89PNG"):
            return _png(data)
        if data.startswith((b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51")):
            return _jpeg2000(data)
        if match := _PNM_HEADER.match(data):
            return _pnm(data[match.end() :], *map(int, match.groups()))
        header = jpeg.read_header(data) if jpeg.is_jpeg(data) else None
        if header and (header.bits != 8 or header.channels == 4 or header.coding == _LOSSLESS_JPEG):
            return _rare_jpeg(data, header)
    except Exception as error:  # Each codec has its own types.
        with suppress(BadItemError):  # Pillow forgives more, such as a PNG's wrong checksum.
            return _by_pillow(data)
        raise BadItemError("damaged-image", f"it does not decode ({error})") from None
    return _by_pillow(data)


def shown(image: Decoded, used_bits: int | None = None) -> Pixels:
    """As 8-bit RGB. `used_bits` is how many of 16 bits hold the picture."""
    if image.palette is not None:
        return np.take(image.palette, image.values[..., 0], axis=0, mode="clip").astype(np.uint8)
    top = 2**used_bits - 1 if used_bits and image.top == 0xFFFF and image.model != "lab" else image.top
    if (image.model, top) == ("plain", 255):
        return _colour_bands(image.values).astype(np.uint8, copy=False)
    pixels = np.empty((*image.values.shape[:2], 3), np.uint8)
    for start in range(0, len(pixels), _ROWS_AT_ONCE):
        rows = np.s_[start : start + _ROWS_AT_ONCE]
        pixels[rows] = np.rint(255 * _light(image, image.values[rows].astype(np.float32), top).clip(0, 1))
    return pixels


def _colour_bands(values: Array) -> Array:
    return values[..., :3] if values.shape[2] >= 3 else values[..., [0, 0, 0]]


def _light(image: Decoded, values: Array, top: int) -> Array:
    """Red, green and blue, from 0 to 1."""
    if image.model == "inverted":
        return _colour_bands(image.top - values) / top
    if image.model == "premultiplied":
        return values[..., :3] / np.maximum(values[..., 3:4], 1)
    if image.model == "inks":
        return (1 - values[..., :3] / top) * (1 - values[..., 3:4] / top)
    if image.model == "lab":
        return _lab_to_srgb(values[..., 0] / top * 100, *np.moveaxis(values[..., 1:3] * 256 / (top + 1), 2, 0))
    if image.model == "ycbcr":
        black, white = np.reshape(image.levels or (0, top, (top + 1) / 2, top, (top + 1) / 2, top), (3, 2)).T
        y, cb, cr = np.moveaxis((values[..., :3] - black) / (white - black) * (1, 127 / 255, 127 / 255), 2, 0)
        of_red, of_green, of_blue = image.luma
        red, blue = y + cr * (2 - 2 * of_red), y + cb * (2 - 2 * of_blue)
        return np.dstack([red, (y - of_red * red - of_blue * blue) / of_green, blue])
    return _colour_bands(values) / top


def _lab_to_srgb(lightness: Array, a: Array, b: Array) -> Array:
    y = (lightness + 16) / 116
    roots = np.dstack([y + a / 500, y, y - b / 200])
    xyz = np.where(roots > 6 / 29, roots**3, (roots - 4 / 29) * 108 / 841) * (0.9642, 1, 0.8251)
    linear = (xyz @ _D50_XYZ_TO_SRGB.T).clip(0, 1)
    return np.asarray(np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear))


def _tiff(data: bytes) -> Decoded:
    import tifffile  # It is slow to import.

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page = file.pages.first
        orientation, top = int(page.tags.valueof(274, 1)), 2 ** min(page.bitspersample, 16) - 1
        model = _TIFF_MODELS.get(page.photometric, "premultiplied" if page.extrasamples[:1] == (1,) else "plain")
        is_jpeg = page.compression in (6, 7, 33007, 34892)
        if model == "ycbcr" and not is_jpeg and page.subsampling != (1, 1):  # Only libtiff knows how these lie.
            return Decoded(_libtiff_colours(data, orientation), 255, orientation=orientation)
        values = _tiff_values(page, data, is_jpeg)
        if (
            (model == "ycbcr" and is_jpeg and page.planarconfig == 1)
            or (model == "inverted" and (page.sampleformat != 1 or 262 not in page.tags or values.shape[2] > 2))
            or (model == "premultiplied" and values.shape[2] < 4)
        ):
            model = "plain"
        if model == "lab":  # CIELab has a and b with a sign, and ICCLab with an offset.
            half = (top + 1) // 2
            values = (values ^ np.array([0, half, half]) if page.photometric == 8 else values) - (0, half, half)
        colours = page.colormap if page.photometric == 3 else None
        palette = None if colours is None else colours.T // (256 if colours.max() > 255 else 1)
        image = Decoded(values, top, model, palette, orientation, _fractions(page, 532))
        return image._replace(luma=_fractions(page, 529) or image.luma)


def _tiff_values(page: "TiffPage", data: bytes, is_jpeg: bool) -> Array:
    values = None
    if page.photometric <= 2 and page.bitspersample in (8, 16, 32, 64) and not is_jpeg:
        with suppress(RuntimeError, ValueError):  # It lacks some codecs, and refuses sparse files.
            values = imagecodecs.tiff_decode(data)
    if page.compression in (2, 3, 4) and page.photometric <= 1 and 262 in page.tags:  # Older tifffiles read no fax.
        values = _libtiff_colours(data, int(page.tags.valueof(274, 1)))[..., 0] == (255 if page.photometric else 0)
    if values is None:
        values = page.asarray()
    height, width = page.imagelength, page.imagewidth
    if page.planarconfig == 2:
        return np.moveaxis(values.reshape(-1, height, width), 0, 2)
    return values.reshape(height, width, -1)


def _libtiff_colours(data: bytes, orientation: int) -> Array:
    """libtiff mirrors them as the orientation says, and never transposes."""
    pixels: Array = imagecodecs.tiff_decode(data, asrgb=True)[..., :3]
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _fractions(page: "TiffPage", code: int) -> tuple[float, ...]:
    numbers = page.tags.valueof(code, ())
    return tuple(above / below for above, below in zip(numbers[::2], numbers[1::2], strict=True))


def _png(data: bytes) -> Decoded:
    if data[25] == 3:  # libpng does not give a palette's indexes.
        return _by_pillow(data)
    values = np.atleast_3d(imagecodecs.png_decode(data))[..., : {0: 1, 4: 2, 2: 3}.get(data[25], 4)]
    is_tagged = any(mark in data for mark in (b"eXIf", b"type exif", b":Orientation"))
    return Decoded(values, np.iinfo(values.dtype).max, orientation=_by_pillow(data).orientation if is_tagged else 1)


def _jpeg2000(data: bytes) -> Decoded:
    start = data.index(b"\xff\x4f\xff\x51", max(0, data.find(b"jp2c")))
    palette = data.find(b"pclr", 0, start)
    depth = data[palette + 7] if palette >= 0 else data[start + 42]
    values, bits = np.atleast_3d(imagecodecs.jpeg2k_decode(data, planar=False)), depth % 128 + 1
    is_cmyk = re.search(rb"(?s)colr\x01..\0\0\0\x0c", data[:start]) and values.shape[2] >= 4
    unsigned = values.astype(np.int64) + 2 ** (bits - 1) if depth >= 128 else values
    return Decoded(unsigned, 2**bits - 1, "inks" if is_cmyk else "plain")


def _pnm(body: bytes, kind: int, width: int, height: int, top: int) -> Decoded:
    count = width * height * (3 if kind in (3, 6) else 1)
    if kind >= 5:
        values = np.frombuffer(body, ">u2" if top > 255 else "u1", count)
    else:
        values = np.array([int(word) for line in body.splitlines() for word in line.partition(b"#")[0].split()][:count])
    return Decoded(values.reshape(height, width, -1), top)


def _rare_jpeg(data: bytes, header: jpeg.JpegHeader) -> Decoded:
    top, orientation = 2**header.bits - 1, header.exif_tags[0].value if header.exif_tags else 1
    if header.channels == 4:  # Adobe inverts the inks.
        return Decoded(top - imagecodecs.jpeg8_decode(data, outcolorspace="CMYK"), top, "inks", orientation=orientation)
    try:
        values = imagecodecs.jpeg8_decode(data, outcolorspace="RGB" if header.channels == 3 else None)
    except imagecodecs.Jpeg8Error:  # libjpeg converts no colours in a lossless file.
        values = imagecodecs.jpeg8_decode(data, colorspace="YCbCr", outcolorspace="YCbCr")
        return Decoded(values, top, "ycbcr", orientation=orientation)
    return Decoded(np.atleast_3d(values), top, orientation=orientation)


def _by_pillow(data: bytes) -> Decoded:
    with opened_image(data) as image:
        orientation = image.getexif().get(0x0112, 1)
        if image.format == "TIFF" and orientation != 1:
            raise BadItemError("damaged-image", "Pillow would rotate it")
        if image.mode == "P":
            palette = np.reshape(image.getpalette() or [0, 0, 0], (-1, 3))
            return Decoded(np.atleast_3d(np.asarray(image)), 255, palette=palette, orientation=orientation)
        values = np.asarray(image if image.mode in ("L", "LA", "RGBA", "I", "I;16") else image.convert("RGB"))
        return Decoded(np.atleast_3d(values), 0xFFFF if image.mode.startswith("I") else 255, orientation=orientation)
