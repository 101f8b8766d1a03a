"""Decoding any image to 8-bit pixels, and encoding them again."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from dataprep.core.errors import BadItemError

Pixels = NDArray[np.uint8]

MAX_PIXELS = 178_000_000
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".jp2", ".avif", ".heic"),
)
_MAX_JPEG_SIDE = 65_500
# Not all that Pillow knows: some of its plugins start other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "JPEG2000", "AVIF")


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def check_pixel_count(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise BadItemError("too-large", f"{width} x {height} is over the limit of {MAX_PIXELS:,} pixels")


@contextmanager
def opened_image(data: bytes) -> Iterator[Image.Image]:
    """Pillow's lazy view of a file. Any failure to decode it inside the block is a BadItemError."""
    if not data:
        raise BadItemError("empty-file", "the file is empty")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow warns of odd metadata and of sizes we check below.
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
            check_pixel_count(*image.size)
            yield image
    except UnidentifiedImageError:
        raise BadItemError("not-an-image", f"not an image that can be read; it starts {data[:12]!r}") from None
    except Image.DecompressionBombError:
        raise BadItemError("too-large", f"the image is over the limit of {MAX_PIXELS:,} pixels") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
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


def turn_upright(pixels: Pixels, orientation: int) -> Pixels:
    """Apply an EXIF orientation, 1 to 8."""
    if orientation >= 5:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels


def encode_jpeg(pixels: Pixels, quality: int) -> bytes:
    """A three-channel baseline JPEG with no metadata and no chroma subsampling."""
    if max(pixels.shape) > _MAX_JPEG_SIDE:
        raise BadItemError("too-large", f"a JPEG cannot be over {_MAX_JPEG_SIDE:,} pixels wide or high")
    encoded: bytes = simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality, "RGB", "444", fastdct=False)
    return encoded
