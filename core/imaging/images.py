"""Any image file as a JPEG that every reader decodes to the same picture."""

from dataclasses import dataclass
from typing import NamedTuple

from dataprep.core.errors import BadItemError
from dataprep.core.imaging import jpeg
from dataprep.core.imaging.decoding import check_jpeg, decode_strictly, outline
from dataprep.core.imaging.pixels import (
    Pixels,
    check_pixel_count,
    encode_jpeg,
    shrink_to_fit,
    turn_upright,
)
from dataprep.core.imaging.quick_check import is_plainly_whole
from dataprep.core.imaging.samples import FIRST_PAGE
from dataprep.core.model.ledger import Note

Size = tuple[int, int]

_REPAIR_QUALITY = 100


@dataclass(frozen=True)
class ImagePolicy:
    """`decode` checks every pixel. `rgb_only` is for readers that mangle grayscale JPEGs.

    An image over `max_side` is shrunk to it, and encoded at `quality`. `bits` is how many bits the values of
    16-bit files really have, as with 12 from a camera.
    """

    decode: bool = True
    apply_exif: bool = False
    rgb_only: bool = False
    max_side: int | None = None
    quality: int = 90
    bits: int | None = None


class StoredImage(NamedTuple):
    """`orientation` is the source's EXIF value, 1 to 8, and `turned` says whether it was applied."""

    data: bytes
    width: int
    height: int
    repairs: list[Note]
    orientation: int
    turned: bool


class _Survey(NamedTuple):
    """`irregular` is why the bytes cannot be stored as they are, if they cannot."""

    size: Size
    orientation: int
    irregular: Note | None
    tags: list[jpeg.OrientationTag]
    losses: tuple[Note, ...] = ()


def prepare_image(data: bytes, policy: ImagePolicy, declared: Size | None = None) -> StoredImage:
    """Check an image and repair it if need be. Good JPEG bytes come back untouched.

    `declared` is the (width, height) that the labels assume. Pixels are rotated if that is the rotated size.
    """
    survey = _survey(data, policy)
    turn, repairs = _decide(survey, policy, declared)
    shrink = policy.max_side is not None and max(survey.size) > policy.max_side
    if survey.irregular or turn or shrink:
        pixels = _decode(data, survey.orientation if turn else 1, policy.bits, repairs)
        if shrink and policy.max_side:
            repairs.append(Note("shrunk", f"from {pixels.shape[1]} x {pixels.shape[0]}"))
            stored = encode_jpeg(pixels := shrink_to_fit(pixels, policy.max_side), policy.quality, "420")
        else:
            stored = encode_jpeg(pixels, _REPAIR_QUALITY, "444")
        return StoredImage(stored, pixels.shape[1], pixels.shape[0], repairs, survey.orientation, turn)
    if (policy.decode or not data.endswith(jpeg.END_OF_IMAGE)) and not is_plainly_whole(data):
        repairs += check_jpeg(data)
    stored = jpeg.neutralise(data, survey.tags) if survey.tags else data
    return StoredImage(stored, *survey.size, repairs, survey.orientation, turn)


def decode_image(data: bytes, policy: ImagePolicy, declared: Size | None = None) -> tuple[Pixels, list[Note]]:
    """The RGB pixels that `prepare_image` would store, with its repairs."""
    survey = _survey(data, policy)
    turn, repairs = _decide(survey, policy, declared)
    return _decode(data, survey.orientation if turn else 1, policy.bits, repairs), repairs


def _decode(data: bytes, orientation: int, bits: int | None, repairs: list[Note]) -> Pixels:
    pixels, notes = decode_strictly(data, bits)
    repairs += notes
    return turn_upright(pixels, orientation)


def _decide(survey: _Survey, policy: ImagePolicy, declared: Size | None) -> tuple[bool, list[Note]]:
    """Whether to turn the pixels, and the repairs to be made."""
    declared_turned = survey.orientation >= 5 and survey.size != declared == survey.size[::-1]
    turn = survey.orientation > 1 and (policy.apply_exif or declared_turned)
    repairs = [survey.irregular, *survey.losses] if survey.irregular else []
    if turn:
        repairs.append(Note("exif-applied", f"pixels turned by EXIF orientation {survey.orientation}"))
    elif survey.tags or survey.orientation > 1:
        repairs.append(Note("exif-neutralised", "orientation tag reset; pixels not turned"))
    return turn, repairs


def _survey(data: bytes, policy: ImagePolicy) -> _Survey:
    if not jpeg.is_jpeg(data):
        size, orientation, form, may_have_pages = outline(data)
        losses = _lost_pages(data) if may_have_pages else ()
        return _Survey(size, orientation, Note("not-jpeg", f"{form} converted to RGB"), [], losses)
    header = jpeg.read_header(data)
    if header is None or not header.width or not header.height:
        raise BadItemError("damaged-image", "the JPEG's header is cut short or damaged")
    check_pixel_count(header.width, header.height)
    irregular = None
    if header.channels == 4:
        irregular = Note("cmyk", "CMYK JPEG converted to RGB")
    elif not header.portable or header.channels not in (1, 3):
        irregular = Note("rare-jpeg", "JPEG of a kind that some decoders refuse, converted")
    elif header.channels == 1 and policy.rgb_only:
        irregular = Note("grayscale", "grayscale JPEG re-encoded with three channels")
    orientation = header.exif_tags[0].value if header.exif_tags else 1
    return _Survey((header.width, header.height), orientation, irregular, header.exif_tags + header.xmp_tags)


def _lost_pages(data: bytes) -> tuple[Note, ...]:
    from dataprep.core.imaging.tiff_pages import loses_pages  # tifffile is slow to import.

    return (Note(FIRST_PAGE, "the TIFF's other pages are not stored"),) if loses_pages(data) else ()
