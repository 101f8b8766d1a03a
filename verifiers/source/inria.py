"""Every pixel of every tile and mask."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
import tifffile
from PIL import Image

from dataprep.core.errors import BadItemError
from dataprep.core.imaging.pixels import TIFF_MAGIC, is_image_name
from dataprep.core.model.arrays import Array
from dataprep.core.model.splits import split_in_name
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.tree import list_tree
from dataprep.core.storage.paths import is_clutter_to_gis
from dataprep.core.text import abridged, counted, storable, text_of
from dataprep.formats.spelling import plain_record
from dataprep.indexers.split import Split
from dataprep.kinds.segmentation_records import NODATA, arrays_of, options_of
from dataprep.verifiers.findings import Finding
from dataprep.verifiers.source.audit import Audit, lost
from dataprep.verifiers.source.decoders import decode, shown
from dataprep.verifiers.source.inria_masks import Meanings, declared_nodata, expected_mask, given_meanings

_MASK_FOLDERS = {"gt", "masks", "labels"}
_MAY_ROUND = (b"\xff", b"\0\0\0\x0cjP")  # JPEG and JPEG 2000
_ROUNDING = 2  # Two builds of a decoder may round differently, and so do two ways to scale or convert colours.
_LAB_ROUNDING = 48  # Pillow interpolates in a table, which shows in the darkest tones of strong colours.
_LONGEST_TILE_LIST = 1 << 20
_SIDECAR = re.compile(r"(?i)\.(aux\.xml|wld|(tf|pg|jg|j2|bp|gf|wp)w|(tiff?|png|jpe?g|jp2|bmp|gif|webp)w)$")
_DEEP_AVIF = re.compile(rb"(?s).{4}ftyp.*?av1C\x81.[\x40-\x7f\xc0-\xff]")  # Pillow decodes it to 8 bits.
_MOST_PAGES = 64


def check(audit: Audit) -> Iterator[Finding]:
    tree = list_tree(audit.raw, audit.scanner.progress, ignore=is_clutter_to_gis)
    files = {storable(name): blob for name, blob in tree.items()}
    audit.inventory = files
    audit.use(filter(_SIDECAR.search, files))
    aux = {name.lower().removesuffix(".aux.xml"): files[name] for name in files if name.lower().endswith(".aux.xml")}
    images, masks = _with_role(files, {"images"}), {_tile_key(name): name for name in _with_role(files, _MASK_FOLDERS)}
    yield from audit.unaccounted(images, "tiles")
    paired = {name: masks[key] for name in images if (key := _tile_key(name)) in masks}
    yield from audit.unaccounted(set(_with_role(files, _MASK_FOLDERS)) - set(paired.values()), "masks")
    audit.use([*paired.values(), *_tile_lists(audit, files)])

    options, tasks = options_of(audit.manifest), []
    nodata = {
        float(value) for split in audit.manifest.splits.values() for value in split.details.get("mask_nodata", ())
    }
    meanings = given_meanings(options["mask_values"]) if "mask_values" in options else Meanings(nodata=tuple(nodata))
    if "mask_values" not in options and (numbers := {value for value in nodata if not np.isnan(value)}):
        declared = [declared_nodata(files[name], aux.get(name.lower())) for name in masks.values()]
        for value in numbers:
            if not any(each is not None and np.isclose(each, value) for each in declared):
                yield lost(".", f"{value:g} was taken for nodata, and no mask declares it")
    for split, opened in audit.splits.items():
        parts = {part.shards[0].name: part for part in opened.parts()}
        places: dict[str, list[tuple[Split, int]]] = {}
        for entry in audit.written(split):
            places.setdefault(entry.source, []).append((parts[entry.shard or ""], entry.record or 0))
        incomplete = {entry.source for entry in audit.ledgers[split] if entry.status == "skipped"}
        for source, records in places.items():
            if source not in files:
                yield lost(source, "this tile was converted, and is not in RAW")
                continue
            audit.compared[split] += len(records)
            whole, mask = source not in incomplete and not options["crop"], files.get(paired.get(source, ""))
            resized, mask_aux = bool(options["resize"]), aux.get(paired.get(source, "").lower())
            tasks.append(
                _TileTask(files[source], mask, mask_aux, records, resized, whole, meanings, options.get("bits"))
            )
    marks: dict[float, str] = {}
    results = audit.scanner.run(tasks, [task.image.size for task in tasks], "Comparing", decodes=True)
    for task, (findings, buildings, _) in zip(tasks, results, strict=True):
        yield from findings
        marks = dict.fromkeys(buildings, str(task)) | marks
    if len(marks) > 1 and "mask_values" not in options:
        found = ", ".join(f"{value:g} for {name}" for value, name in sorted(marks.items())[:3])
        problem = f"different values of the masks are all stored as building: {found}"
        yield Finding("source", ".", problem, "Convert it again with --mask-values and --overwrite.")
    if reduced := [str(task) for task, (_, _, is_reduced) in zip(tasks, results, strict=True) if is_reduced]:
        audit.leave_unchecked(
            f"The bands and bits beyond 8-bit RGB of {counted(len(reduced), 'tiles')}, which are not stored: "
            f"{abridged(reduced, 3)}."
        )
    if options["crop"] or options["resize"]:
        audit.leave_unchecked("The pixels that --crop leaves out, or the detail that --resize does.")
    audit.claim("every pixel of every tile and mask in RAW")


def _with_role(files: dict[str, Blob], folders: set[str]) -> list[str]:
    """The innermost folder that says what a picture is counts."""

    def role(path: str) -> str | None:
        return next((part for part in path.lower().split("/")[-2::-1] if part in {"images", *_MASK_FOLDERS}), None)

    return sorted(name for name in files if is_image_name(name) and role(name) in folders)


def _tile_key(path: str) -> tuple[str, str]:
    *folders, name = path.split("/")
    return next(filter(None, map(split_in_name, folders[::-1])), "train"), name.rpartition(".")[0].lower()


def _tile_lists(audit: Audit, files: dict[str, Blob]) -> Iterator[str]:
    """Files that name every tile that was held out, as one given to --val-tiles does."""
    held = {name.lower() for split in audit.manifest.splits.values() for name in split.details.get("held_out", ())}
    for name, blob in files.items():
        if held and blob.size <= _LONGEST_TILE_LIST and re.search(r"(?i)\.(txt|[ct]sv|lst)$", name):
            text = blob.head(blob.size).replace(b"\0", b"").decode(errors="replace").lower()
            if all(tile in text for tile in held):
                yield name


@dataclass(frozen=True)
class _TileTask:
    """`records` has each patch's shard and its number there. With `whole`, they must cover the tile."""

    image: Blob
    mask: Blob | None
    mask_aux: Blob | None
    records: list[tuple[Split, int]]
    resized: bool
    whole: bool
    meanings: Meanings
    bits: int | None

    def __str__(self) -> str:
        return storable(self.image.name)

    def __call__(self) -> tuple[list[Finding], list[float], bool]:
        """Also the values of the mask that stand for a building, and whether the tile has more than is stored."""
        try:
            mask, buildings = expected_mask(self.mask, self.mask_aux, self.meanings) if self.mask else (None, [])
            image, tolerance, is_reduced = _expected_image(data := self.image.read(), self.bits)
            findings = list(self._findings(image, tolerance, mask))
            if data.startswith(TIFF_MAGIC) and _has_other_full_pages(data):
                findings.append(lost(str(self), "only its first page is stored, and another is at least as large"))
            return findings, buildings, is_reduced
        except BadItemError as error:
            return [lost(str(self), f"it cannot be compared: {error}")], [], False

    def _findings(self, image: Array, tolerance: int, mask: Array | None) -> Iterator[Finding]:
        covered = np.zeros(image.shape[:2], bool)
        for part, number in self.records:
            record, shard = plain_record(part[number]), part.shards[0].name
            y, x = record["offset"].tolist()
            if not str(self).rpartition(".")[0].endswith(text_of(record["tile"])):
                yield lost(shard, f"it is named {text_of(record['tile'])!r}, not as {self}", number)
            pixels, labels = arrays_of(record)
            if not self._same(pixels, image, y, x, tolerance):
                yield lost(shard, f"its image is not that of {self} at ({y}, {x})", number)
            else:
                covered[np.s_[:] if self.resized else np.s_[y : y + pixels.shape[0], x : x + pixels.shape[1]]] = True
            if not self._same_mask(labels, mask, y, x):
                yield lost(shard, f"its mask is not that of {self} at ({y}, {x})", number)
        if self.whole and not covered.all():
            first = tuple(map(int, np.unravel_index(covered.argmin(), covered.shape)))
            yield lost(str(self), f"{np.count_nonzero(~covered):,} of its pixels, from {first}, are in no sound record")

    def _same_mask(self, stored: Array | None, source: Array | None, y: int, x: int) -> bool:
        if stored is None or source is None:
            return stored is source
        if self.resized:
            return _alike(np.dstack([stored == 1, stored == NODATA]), np.dstack([source == 1, source == NODATA]))
        return self._same(stored[..., None], source[..., None], y, x, 0)

    def _same(self, stored: Array, source: Array, y: int, x: int, tolerance: int) -> bool:
        if stored.shape[2] != source.shape[2]:
            return False
        if self.resized:
            return _alike(stored, source, tolerance)
        window = source[y : y + stored.shape[0], x : x + stored.shape[1]]
        window = np.pad(window, [(0, side - have) for side, have in zip(stored.shape, window.shape, strict=True)])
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


def _expected_image(data: bytes, bits: int | None) -> tuple[Array, int, bool]:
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
