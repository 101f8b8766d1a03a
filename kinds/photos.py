"""What detection and classification share: an encoded image, boxes and labels."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from dataprep.core.hashing import digest
from dataprep.core.imaging import jpeg
from dataprep.core.imaging.decoding import check_jpeg, outline, unusual_samples
from dataprep.core.imaging.pixels import check_pixel_count, opened_image
from dataprep.core.imaging.samples import BLANK, DARK, FIRST_PAGE, REDUCED
from dataprep.core.model.schema import Record
from dataprep.core.raw.accounting import warn
from dataprep.core.text import counted, text_of
from dataprep.formats.spelling import any_spelling, plain_record
from dataprep.indexers.split import Split
from dataprep.kinds.cards import Bars, Box, Chart, Names, Sizes, spread
from dataprep.kinds.keys import CORNERS
from dataprep.kinds.kind import Caution, Check, Context, Overview, Problems

_MOST_CHARTED = 5000
_CHARTED_KEYS = frozenset(
    any_spelling("width", "height", "class/label", "label", "object/class/label", "object/class/text", "object/area")
)
_KEYPOINT_LISTS = tuple(f"object/keypoint/{name}" for name in ("x", "y", "visibility", "text"))
_PER_OBJECT = CORNERS + tuple(
    f"object/{name}" for name in ("class/label", "class/text", "is_crowd", "area", "mask", "keypoint/num", "bbox/label")
)
_PER_OBJECT += ("object/difficult", "object/truncated")
_LOSSES = {
    DARK: (
        "The values of {} fill at most 14 of 16 bits, or are signed, and are stored dark",
        "Say how many bits are used, as with --bits 12, or --bits 16 to keep them so.",
    ),
    BLANK: (
        "Transparency is dropped, which leaves {} blank",
        "Save them on a background that shows the drawing.",
    ),
    FIRST_PAGE: (
        "Only the first page is stored of {} with several",
        "Save each page as a file of its own or, if the pages are channels, save them as one RGB picture.",
    ),
    REDUCED: (
        "Bands or bits of {} are lost, since they are stored as 8-bit RGB",
        "Save them as gray or RGB TIFF, which keeps all of both.",
    ),
}


def image_size(data: bytes) -> tuple[int, int]:
    """Width and height, from the header."""
    if header := jpeg.read_header(data) if jpeg.is_jpeg(data) else None:
        return header.width, header.height
    return outline(data).size


def require_whole_image(data: bytes) -> jpeg.JpegHeader | None:
    """Raises BadItemError unless every pixel decodes. Only a JPEG has a header."""
    if header := jpeg.read_header(data) if jpeg.is_jpeg(data) else None:
        check_pixel_count(header.width, header.height)
        check_jpeg(data)
    elif not unusual_samples(data):
        with opened_image(data) as image:
            image.load()
    return header


def _image_problems(record: Record, context: Context) -> Problems:
    header, size = require_whole_image(data := record["encoded"]), image_size(data)
    if header and header.exif_tags:
        yield Caution("its image has an EXIF rotation, which DALI obeys and TensorFlow ignores")
    if header and not header.portable:
        yield Caution("its image is a lossless, 12-bit or arithmetic-coded JPEG, which some decoders refuse")
    if context.conventions.rgb_only and not (header and header.channels == 3):
        yield "its image is not a three-channel JPEG, which OneFlow's decoder misreads without an error"
    elif header.channels == 4 if header else text_of(record.get("format", b"")).lower() in ("jpeg", "jpg"):
        yield Caution("its image is CMYK or no JPEG at all, which some decoders refuse")
    if (declared := (record.get("width", size[0]), record.get("height", size[1]))) != size:
        yield f"its image decodes to {size[0]} x {size[1]}, and it declares {declared[0]} x {declared[1]}"
    if record.get("key/sha256") and record["key/sha256"] != hashlib.sha256(data).hexdigest().encode():
        yield "its key/sha256 is not that of its image"


def _box_problems(record: Record, context: Context) -> Problems:
    if uneven := list(_uneven_lists(record)):
        yield from uneven
        return
    for number, box in enumerate(zip(*(record.get(corner, ()) for corner in CORNERS), strict=True)):
        left, top, right, bottom = box
        if not (0 <= left <= right <= 1 and 0 <= top <= bottom <= 1):
            yield f"box {number} is ({', '.join(f'{side:.7g}' for side in box)}), not ordered fractions from 0 to 1"
    if not set(record.get("object/is_crowd", ())) <= {0, 1}:
        yield "a value of is_crowd is neither 0 nor 1"
    if not np.isfinite(record.get("object/area", ())).all():
        yield "an area is not a finite number"
    if not set(record.get("object/keypoint/visibility", ())) <= {0, 1, 2, 3}:
        yield "a keypoint's visibility is not 0 to 3"
    if "class/label" in record and set(record.get("object/bbox/label", ())) - {record["class/label"]}:
        yield "a box's label is not the image's"


def _uneven_lists(record: Record) -> Iterator[str]:
    count = len(record.get(CORNERS[0], ()))
    for key in _PER_OBJECT:
        if (key in record or key in CORNERS) and (length := len(record.get(key, ()))) != count:
            yield f"it has {count} boxes and {length} values of {key}"
    lengths = {len(record[key]) for key in _KEYPOINT_LISTS if key in record}
    if len(lengths) > 1 or any(length % count if count else length for length in lengths):
        yield f"its keypoint lists have {sorted(lengths)} values, for {count} boxes"


IMAGE_CHECK = Check(
    "every image decodes at its declared size", _image_problems, lambda record, context: not context.conventions.arrays
)
BOX_CHECK = Check(
    "all boxes are in range and line up with their labels",
    _box_problems,
    lambda record, _: any(len(record.get(key, ())) for key in (*_PER_OBJECT, *_KEYPOINT_LISTS)),
)


def judge_pixels(overview: Overview) -> None:
    """Warn of images that lost much of what they show on the way to 8-bit RGB."""
    for reason, (loss, remedy) in _LOSSES.items():
        if count := sum(split.tally.repairs.get(reason, 0) for split in overview.splits.values()):
            warn(f"{loss.format(counted(count, 'images'))}; the ledger names them as {reason}. {remedy}")


def label_problems(label: int, stated: bytes | None, attribute: str, context: Context) -> Problems:
    """`stated` is what the record says of the class's `attribute`."""
    if label not in context.classes:
        yield f"its label {label} is not among the classes"
    elif stated and text_of(stated) != (known := getattr(context.classes[label], attribute)):
        yield f"its label {label} stands for {known!r}, and the record says {text_of(stated)!r}"


def encoded_hash(record: Record) -> bytes | None:
    return digest(record["encoded"])


def boxes(record: Record, tags: Iterable[tuple[int, str]]) -> list[Box]:
    corners = zip(*(record.get(corner, ()) for corner in CORNERS), strict=False)
    return [Box(box, *tag) for box, tag in zip(corners, tags, strict=False)]


def charts(things: str, labels_of: Callable[[Record], Sequence[int]], split: Split, known: Names) -> Iterator[Chart]:
    labels, sides, objects, names = Counter[int](), [], list[float](), dict(known)
    positions = spread(len(split), _MOST_CHARTED)
    for record in (plain_record(split.read(position, _CHARTED_KEYS)) for position in positions):
        labels.update(own := np.asarray(labels_of(record)).tolist())
        names |= {label: text_of(text) for label, text in zip(own, record.get("object/class/text", ()), strict=False)}
        objects += [area**0.5 for area in np.asarray(record.get("object/area", ())).tolist() if 0 <= area < np.inf]
        if isinstance(record.get("width"), int) and isinstance(record.get("height"), int):
            sides.append(max(record["width"], record["height"]))
    scope = f", in {len(positions):,} records" if len(positions) < len(split) else ""
    yield Bars(f"{things} by class{scope}", labels, names)
    yield Sizes(f"Longest side of an image{scope}", sides, "px")
    yield Sizes(f"Side of an object (root of its area){scope}", objects, "px")
