"""Decoding any image to 8-bit pixels, and encoding them again."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from dataprep.core.errors import BadItemError
from dataprep.core.execution.quiet import warnings_ignored
from dataprep.core.limits import FREE_RASTER_BYTES, MAX_PIXELS, expansion_problem

Pixels = NDArray[np.uint8]

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".png", ".jpe", ".jfif", ".jif", ".jfi", ".pjpeg", ".pjp", ".mpo", ".ljpg", ".ljpeg", ".apng"),
    *(".webp", ".bmp", ".dib", ".gif", ".tif", ".tiff", ".btf", ".tf8", ".ppm", ".pgm", ".pbm", ".pnm"),
    *(".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx", ".avif", ".avifs"),
    ".heic",  # It cannot be decoded, and is listed so that each such photo is reported.
)
TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_EXIF_ORIENTATION = 0x0112
_MAX_JPEG_SIDE = 65_500
# Not all that Pillow knows: some of its plugins start other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "DIB", "GIF", "TIFF", "PPM", "JPEG2000", "AVIF")


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def check_pixel_count(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise BadItemError("too-large", f"{width} x {height} is over the limit of {MAX_PIXELS:,} pixels")


def check_expansion(file_bytes: int, pixel_bytes: int) -> None:
    if problem := expansion_problem(file_bytes, pixel_bytes, FREE_RASTER_BYTES):
        raise BadItemError("too-large", f"its {problem}; if the size is right, cut it into smaller images")


@contextmanager
def opened_image(data: bytes) -> Iterator[Image.Image]:
    """Pillow's lazy view of a file. Any failure to decode it inside the block is a BadItemError."""
    if not data:
        raise BadItemError("empty-file", "the file is empty")
    try:
        with warnings_ignored():  # Pillow warns of odd metadata and of sizes we check below.
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
            check_pixel_count(*image.size)
            yield image
    except UnidentifiedImageError:
        raise BadItemError("not-an-image", f"not an image that can be read; it starts {data[:12]!r}") from None
    except Image.DecompressionBombError:
        raise BadItemError("too-large", f"the image is over the limit of {MAX_PIXELS:,} pixels") from None
    except (BadItemError, MemoryError):
        raise
    except Exception as error:  # Each of Pillow's decoders has its own types.
        raise BadItemError("damaged-image", f"the image is cut short or damaged ({error})") from None


def to_rgb(image: Image.Image) -> Pixels:
    """H, W, 3. Alpha is dropped, as TensorFlow, DALI and torchvision drop it."""
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips at 255, which turns a 16-bit picture white.
        wide = np.asarray(image)
        if wide.dtype.kind == "f" or wide.min() < 0 or wide.max() > 0xFFFF:
            raise BadItemError("unknown-range", f"{wide.dtype} pixels have no set range; save it with 8 or 16 bits")
        image = Image.fromarray((wide >> 8).astype(np.uint8))
    return np.asarray(image.convert("RGB"))


def stored_pixels(image: Image.Image) -> Pixels:
    """RGB, as the file has them. Pillow turns a TIFF, and no other format, while loading it."""
    orientation = exif_orientation(image) if image.format == "TIFF" else 1
    return turn_upright(to_rgb(image), {6: 8, 8: 6}.get(orientation, orientation))


def exif_orientation(image: Image.Image) -> int:
    orientation = image.getexif().get(_EXIF_ORIENTATION, 1)
    return int(orientation) if orientation in range(2, 9) else 1


def turn_upright(pixels: Pixels, orientation: int) -> Pixels:
    """Apply an EXIF orientation, 1 to 8."""
    if orientation >= 5:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels


def shrink_to_fit(pixels: Pixels, max_side: int) -> Pixels:
    """Antialiased. The whole picture is kept, so boxes given as fractions still fit."""
    height, width = pixels.shape[:2]
    size = tuple(max(1, round(side * max_side / max(height, width))) for side in (width, height))
    return np.asarray(Image.fromarray(pixels).resize((size[0], size[1]), Image.Resampling.BICUBIC))


def central_square(pixels: Pixels, side: int) -> Pixels:
    """The largest central square, resized with antialiasing."""
    height, width = pixels.shape[:2]
    short = min(height, width)
    box = ((width - short) // 2, (height - short) // 2, (width - short) // 2 + short, (height - short) // 2 + short)
    return np.asarray(Image.fromarray(pixels).resize((side, side), Image.Resampling.BILINEAR, box))


def encode_jpeg(pixels: Pixels, quality: int, subsampling: str) -> bytes:
    """A three-channel baseline JPEG with no metadata."""
    if max(pixels.shape) > _MAX_JPEG_SIDE:
        raise BadItemError("too-large", f"a JPEG cannot be over {_MAX_JPEG_SIDE:,} pixels wide or high")
    encoded: bytes = simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality, "RGB", subsampling, fastdct=False)
    return encoded


def encode_grey_png(values: Pixels) -> bytes:
    """For maps of classes. Run-length coding packs those about as well as a full search, in a fraction of the time."""
    buffer = io.BytesIO()
    Image.fromarray(values).save(buffer, "PNG", compress_type=zlib.Z_RLE)
    return buffer.getvalue()
