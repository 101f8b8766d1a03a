"""Any image file as a JPEG that every reader decodes to the same picture."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import simplejpeg

from dataprep.core import jpeg
from dataprep.core.errors import BadItemError
from dataprep.core.ledger import Note
from dataprep.core.pixels import (
    Pixels,
    check_pixel_count,
    encode_jpeg,
    opened_image,
    to_rgb,
    turn_upright,
)

Size = tuple[int, int]

_END_OF_IMAGE = b"\xff\xd9"
_EXIF_ORIENTATION = 0x0112
_REPAIR_QUALITY = 100
# libjpeg's words for pixels that it had to make up. Its other warnings are about stray or odd bytes.
_LOST_PIXELS = (
    "premature end",
    "bad huffman",
    "bad arithmetic",
    "instead of rst",
    "inconsistent progression",
)


@dataclass(frozen=True)
class ImagePolicy:
    """`decode` checks every pixel. `rgb_only` is for readers that mangle grayscale JPEGs."""

    decode: bool = True
    apply_exif: bool = False
    rgb_only: bool = False


class StoredImage(NamedTuple):
    """`exif_swaps` says that the source's EXIF tag exchanges width and height, applied or not."""

    data: bytes
    width: int
    height: int
    repairs: list[Note]
    exif_swaps: bool


class _Survey(NamedTuple):
    """`irregular` is why the bytes cannot be stored as they are, if they cannot."""

    size: Size
    orientation: int
    irregular: Note | None
    tags: list[jpeg.OrientationTag]


def prepare_image(data: bytes, policy: ImagePolicy, declared: Size | None = None) -> StoredImage:
    """Check an image and repair it if need be. Good JPEG bytes come back untouched.

    `declared` is the (width, height) that the labels assume. Pixels are turned if that is the turned size.
    """
    survey = _survey(data, policy)
    swaps = survey.orientation >= 5
    turn = survey.orientation > 1 and (
        policy.apply_exif or (swaps and declared != survey.size and declared == survey.size[::-1])
    )
    repairs = [survey.irregular] if survey.irregular else []
    if turn:
        repairs.append(Note("exif-applied", f"pixels turned by EXIF orientation {survey.orientation}"))
    elif survey.tags or survey.orientation > 1:
        repairs.append(Note("exif-neutralised", "orientation tag reset; pixels not turned"))

    if survey.irregular or turn:
        pixels = turn_upright(_decode(data), survey.orientation if turn else 1)
        height, width = pixels.shape[:2]
        return StoredImage(encode_jpeg(pixels, _REPAIR_QUALITY), width, height, repairs, swaps)
    if policy.decode or not data.endswith(_END_OF_IMAGE):
        _check_jpeg(data)
    return StoredImage(jpeg.neutralise(data, survey.tags) if survey.tags else data, *survey.size, repairs, swaps)


def _survey(data: bytes, policy: ImagePolicy) -> _Survey:
    if not jpeg.is_jpeg(data):
        with opened_image(data) as image:
            image.load()
            orientation = image.getexif().get(_EXIF_ORIENTATION, 1)
            frames = ", first frame" if getattr(image, "is_animated", False) else ""
            note = Note("not-jpeg", f"{image.format} ({image.mode}{frames}) re-encoded as RGB JPEG")
            return _Survey(image.size, int(orientation) if orientation in range(2, 9) else 1, note, [])
    header = jpeg.read_header(data)
    if header is None or not header.width or not header.height:
        raise BadItemError("damaged-image", "the JPEG's header is cut short or damaged")
    check_pixel_count(header.width, header.height)
    irregular = None
    if header.channels == 4:
        irregular = Note("cmyk", "CMYK JPEG re-encoded as RGB")
    elif not header.portable or header.channels not in (1, 3):
        irregular = Note("rare-jpeg", "JPEG of a kind that some decoders refuse, re-encoded")
    elif header.channels == 1 and policy.rgb_only:
        irregular = Note("grayscale", "grayscale JPEG re-encoded with three channels")
    orientation = header.exif_tags[0].value if header.exif_tags else 1
    return _Survey((header.width, header.height), orientation, irregular, header.exif_tags + header.xmp_tags)


def _check_jpeg(data: bytes) -> None:
    if _complaint(data):
        _decode_despite_complaint(data)


def _complaint(data: bytes) -> str:
    """Run the entropy decoder over the whole file. Grey at 1/8 scale does that and little else."""
    try:
        simplejpeg.decode_jpeg(data, "GRAY", fastdct=True, min_height=1, min_width=1, min_factor=8)
    except ValueError as error:
        return str(error)
    return ""


def _decode(data: bytes) -> Pixels:
    if not jpeg.is_jpeg(data):
        with opened_image(data) as image:
            return to_rgb(image)
    with suppress(ValueError):
        if simplejpeg.decode_jpeg_header(data)[2] not in ("CMYK", "YCCK"):  # Pillow knows Adobe's inverted inks.
            pixels: Pixels = simplejpeg.decode_jpeg(data, "RGB")
            return pixels
    return _decode_despite_complaint(data)


def _decode_despite_complaint(data: bytes) -> Pixels:
    """libjpeg-turbo reports its first complaint only, and one about metadata would hide a cut."""
    complaint = _complaint(jpeg.without_metadata(data))
    if any(words in complaint.lower() for words in _LOST_PIXELS):
        raise BadItemError("damaged-image", f"the JPEG is cut short or damaged ({complaint})")
    with opened_image(data) as image:
        return to_rgb(image)
