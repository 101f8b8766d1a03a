"""The records of one tile against its files, pixel by pixel."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
import tifffile
from PIL import Image

from dataprep.core.imaging.pixels import TIFF_MAGIC
from dataprep.core.model.arrays import Array
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.tree import Tree, list_tree
from dataprep.core.storage.paths import is_clutter_to_gis
from dataprep.core.text import abridged, counted, storable, text_of
from dataprep.formats.spelling import plain_record
from dataprep.indexers.split import Split
from dataprep.kinds.segmentation_records import NODATA, arrays_of
from dataprep.verifiers.findings import Finding
from dataprep.verifiers.source.audit import Audit, lost
from dataprep.verifiers.source.decoders import decode, shown

Places = list[tuple[Split, int]]  # Each record's shard, and its number there.

_MAY_ROUND = (b"\xff", b"\0\0\0\x0cjP")  # JPEG and JPEG 2000
_ROUNDING = 2  # Two builds of a decoder may round differently, and so do two ways to scale or convert colours.
_LAB_ROUNDING = 48  # Pillow interpolates in a table, which shows in the darkest tones of strong colours.
_SIDECAR = re.compile(r"(?i)\.(aux\.xml|wld|(tf|pg|jg|j2|bp|gf|wp)w|(tiff?|png|jpe?g|jp2|bmp|gif|webp)w)$")
_DEEP_AVIF = re.compile(rb"(?s).{4}ftyp.*?av1C\x81.[\x40-\x7f\xc0-\xff]")  # Pillow decodes it to 8 bits.
_MOST_PAGES = 64


def raster_files(audit: Audit) -> tuple[Tree, dict[str, Blob]]:
    """Every file of RAW, and each `.aux.xml` by its raster's name in lower case."""
    tree = list_tree(audit.raw, audit.scanner.progress, ignore=is_clutter_to_gis)
    files = {storable(name): blob for name, blob in tree.items()}
    audit.inventory = files
    audit.use(filter(_SIDECAR.search, files))
    aux = {name.lower().removesuffix(".aux.xml"): files[name] for name in files if name.lower().endswith(".aux.xml")}
    return files, aux


def places_by_source(audit: Audit, split: str) -> dict[str, Places]:
    parts, places = {part.shards[0].name: part for part in audit.splits[split].parts()}, dict[str, Places]()
    for entry in audit.written(split):
        places.setdefault(entry.source, []).append((parts[entry.shard or ""], entry.record or 0))
    return places


def leave_reduced(audit: Audit, names: list[str]) -> None:
    if names:
        audit.leave_unchecked(
            f"The bands and bits beyond 8-bit RGB of {counted(len(names), 'tiles')}, which are not stored: "
            f"{abridged(names, 3)}."
        )


def lost_pages(name: str, data: bytes) -> Iterator[Finding]:
    if data.startswith(TIFF_MAGIC) and _has_other_full_pages(data):
        yield lost(name, "only its first page is stored, and another is at least as large")


@dataclass(frozen=True)
class Comparison:
    """`source` is the tile's file, and `tile` its name in the records.

    With `whole`, the `records` and the windows that were `dropped` must cover it. A mask is filled up with `padding`.
    """

    source: str
    tile: str
    records: Places
    whole: bool
    resized: bool = False
    padding: int = 0
    dropped: Sequence[tuple[slice, slice]] = ()

    def findings(self, image: Array, tolerance: int, mask: Array | None) -> Iterator[Finding]:
        covered = np.zeros(image.shape[:2], bool)
        for window in self.dropped:
            covered[window] = True
        for part, number in self.records:
            record, shard = plain_record(part[number]), part.shards[0].name
            y, x = record["offset"].tolist()
            if text_of(record["tile"]) != self.tile:
                yield lost(shard, f"it is named {text_of(record['tile'])!r}, not as {self.source}", number)
            pixels, labels = arrays_of(record)
            if not self._same(pixels, image, y, x, tolerance):
                yield lost(shard, f"its image is not that of {self.source} at ({y}, {x})", number)
            else:
                covered[np.s_[:] if self.resized else np.s_[y : y + pixels.shape[0], x : x + pixels.shape[1]]] = True
            if not self._same_mask(labels, mask, y, x):
                yield lost(shard, f"its mask is not that of {self.source} at ({y}, {x})", number)
        if self.whole and not covered.all():
            first = tuple(map(int, np.unravel_index(covered.argmin(), covered.shape)))
            yield lost(
                self.source, f"{np.count_nonzero(~covered):,} of its pixels, from {first}, are in no undamaged record"
            )

    def _same_mask(self, stored: Array | None, source: Array | None, y: int, x: int) -> bool:
        if stored is None or source is None:
            return stored is source
        if self.resized:
            return _alike(np.dstack([stored == 1, stored == NODATA]), np.dstack([source == 1, source == NODATA]))
        return self._same(stored[..., None], source[..., None], y, x, 0, self.padding)

    def _same(self, stored: Array, source: Array, y: int, x: int, tolerance: int, padding: int = 0) -> bool:
        if stored.shape[2] != source.shape[2]:
            return False
        if self.resized:
            return _alike(stored, source, tolerance)
        window = source[y : y + stored.shape[0], x : x + stored.shape[1]]
        lacking = [(0, side - have) for side, have in zip(stored.shape, window.shape, strict=True)]
        window = np.pad(window, lacking, constant_values=padding)
        if tolerance:
            return bool(np.abs(stored.astype(np.int16) - window).max() <= tolerance)
        return np.array_equal(stored, window, equal_nan=stored.dtype.kind == "f")


def _alike(stored: Array, source: Array, tolerance: int = 0) -> bool:
    """Each band's 4 x 4 means, to a tenth of its range. A resized mask only samples its pixels, so it may miss more."""
    for band in range(source.shape[2]):
        one, other = (
            np.asarray(Image.fromarray(each[..., band].astype(np.float32)).resize((4, 4), Image.Resampling.BOX))
            for each in (stored, source)
        )
        spread = 3 if source.dtype == bool else float(source[..., band].max()) - float(source[..., band].min())
        if np.abs(one.astype(np.float64) - other).mean() > spread / 10 + tolerance:
            return False
    return True


def expected_image(data: bytes, bits: int | None) -> tuple[Array, int, bool]:
    """H, W, C, by how much a value may differ, and whether bands or bits are lost.

    TIFF and PNG keep their bands, and the rest is 8-bit RGB.
    """
    image = decode(data)
    if data.startswith((*TIFF_MAGIC, b"\x89PNG")) and image.palette is None:
        values = image.values.astype(np.uint8) if image.values.dtype == bool else image.values
        if image.model in ("plain", "premultiplied"):
            return values, 0, False
        if image.model == "inverted":
            white = image.top if values.itemsize <= 2 else np.iinfo(values.dtype).max
            return np.dstack([white - values[..., :1], values[..., 1:]]), 0, False
    is_exact = (image.model, image.top) == ("plain", 255) and not data.startswith(_MAY_ROUND)
    tolerance = 0 if is_exact or image.palette is not None else _LAB_ROUNDING if image.model == "lab" else _ROUNDING
    has_more_bands = image.values.shape[2] not in ((4,) if image.model == "inks" else (1, 3))
    is_deep = (image.top > 255 and image.palette is None) or bool(_DEEP_AVIF.match(data))
    return shown(image, bits), tolerance, has_more_bands or is_deep


def _has_other_full_pages(data: bytes) -> bool:
    """Bit 4 of a page's type marks a mask of transparency."""
    with suppress(tifffile.TiffFileError, LookupError, ValueError), tifffile.TiffFile(io.BytesIO(data)) as file:
        first, *others = (page.aspage() for page in islice(file.pages, _MOST_PAGES))
        area = first.imagewidth * first.imagelength
        return any(page.imagewidth * page.imagelength >= area for page in others if not page.subfiletype & 4)
    return False
