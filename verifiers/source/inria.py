"""Every pixel of every tile and mask, as Pillow decodes them."""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import tifffile
from PIL import Image

from dataprep.core.errors import BadItemError
from dataprep.core.imaging.pixels import is_image_name, opened_image
from dataprep.core.model.arrays import Array
from dataprep.core.raw.blobs import Blob
from dataprep.core.text import storable, text_of
from dataprep.formats.spelling import plain_record
from dataprep.indexers.split import Split
from dataprep.kinds.segmentation import arrays_of, options_of
from dataprep.verifiers.findings import Finding
from dataprep.verifiers.source.audit import Audit, lost

_MASK_FOLDERS = {"gt", "masks", "labels"}
_JPEG_TOLERANCE = 2  # Two builds of libjpeg may round differently.


def check(audit: Audit) -> Iterator[Finding]:
    files = {name: blob for name, blob in audit.files().items() if is_image_name(name)}
    masks = {name: blob for name, blob in files.items() if _MASK_FOLDERS & set(name.lower().split("/")[:-1])}
    yield from audit.unaccounted(files.keys() - masks.keys(), "tiles")
    audit.use(masks)
    options, tasks = options_of(audit.manifest), []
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
            whole = source not in incomplete and not options["crop"]
            tasks.append(_TileTask(files[source], _mask_of(source, masks), records, bool(options["resize"]), whole))
    for findings in audit.scanner.run(tasks, [task.image.size for task in tasks], "Comparing", decodes=True):
        yield from findings
    if options["crop"] or options["resize"]:
        audit.leave_unchecked("The pixels that --crop leaves out, or the detail that --resize does.")
    audit.claim("every pixel of every tile and mask in RAW")


def _mask_of(image: str, masks: dict[str, Blob]) -> Blob | None:
    """The namesake whose path differs only in the folder that says what it is."""

    def skeleton(path: str) -> list[str]:
        return [part for part in path.lower().rpartition(".")[0].split("/") if part not in {"images", *_MASK_FOLDERS}]

    return next((blob for name, blob in masks.items() if skeleton(name) == skeleton(image)), None)


@dataclass(frozen=True)
class _TileTask:
    """`records` has each patch's shard and its number there. With `whole`, they must cover the tile."""

    image: Blob
    mask: Blob | None
    records: list[tuple[Split, int]]
    resized: bool
    whole: bool

    def __str__(self) -> str:
        return storable(self.image.name)

    def __call__(self) -> list[Finding]:
        try:
            return list(self._findings())
        except BadItemError as error:
            return [lost(str(self), f"it cannot be compared: {error}")]

    def _findings(self) -> Iterator[Finding]:
        data = self.image.read()
        tolerance = _JPEG_TOLERANCE * data.startswith(b"\xff\xd8")
        image = _pixels(data, False)
        sources = {"image": image, "mask": _pixels(self.mask.read(), True)[..., :1] != 0 if self.mask else None}
        covered = np.zeros(image.shape[:2], bool)
        for part, number in self.records:
            record = plain_record(part[number])
            y, x = record["offset"].tolist()
            if not str(self).rpartition(".")[0].endswith(text_of(record["tile"])):
                yield lost(part.shards[0].name, f"it is named {text_of(record['tile'])!r}, not as {self}", number)
            for (name, source), stored in zip(sources.items(), arrays_of(record), strict=True):
                if stored is None and source is None:
                    continue
                if stored is None or source is None or not self._same(np.atleast_3d(stored), source, y, x, tolerance):
                    yield lost(part.shards[0].name, f"its {name} is not that of {self} at ({y}, {x})", number)
                elif name == "image":
                    covered[np.s_[:] if self.resized else np.s_[y : y + stored.shape[0], x : x + stored.shape[1]]] = (
                        True
                    )
        if self.whole and not covered.all():
            first = tuple(map(int, np.unravel_index(covered.argmin(), covered.shape)))
            yield lost(str(self), f"{np.count_nonzero(~covered):,} of its pixels, from {first}, are in no sound record")

    def _same(self, stored: Array, source: Array, y: int, x: int, tolerance: int) -> bool:
        if stored.shape[2] != source.shape[2]:
            return False
        if self.resized:
            return _alike(stored, source)
        window = source[y : y + stored.shape[0], x : x + stored.shape[1]]
        window = np.pad(window, [(0, side - have) for side, have in zip(stored.shape, window.shape, strict=True)])
        if tolerance:
            return bool(np.abs(stored.astype(np.int16) - window).max() <= tolerance)
        return np.array_equal(stored, window, equal_nan=stored.dtype.kind == "f")


def _alike(stored: Array, source: Array) -> bool:
    """Each band's 4 x 4 means, to a tenth of its range. A resized mask only samples its pixels, so it may miss more."""
    for band in range(source.shape[2]):
        one, other = (
            np.asarray(Image.fromarray(each[..., band].astype(np.float32)).resize((4, 4), Image.Resampling.BOX))
            for each in (stored, source)
        )
        spread = 3 if source.dtype == bool else float(source[..., band].max()) - float(source[..., band].min())
        if np.abs(one - other).mean() > spread / 10:
            return False
    return True


def _pixels(data: bytes, is_mask: bool) -> Array:
    """H, W, C. Pillow cannot hold many bands, or colour of 16 bits: those fall to tifffile and imagecodecs."""
    if data.startswith(b"\x89PNG") and data[24:25] == b"\x10":
        from imagecodecs import png_decode

        return np.atleast_3d(png_decode(data))[..., : {0: 1, 4: 2, 2: 3}.get(data[25], 4)]
    is_tiff = data.startswith((b"II", b"MM"))
    if is_tiff:
        with suppress(Exception), tifffile.TiffFile(io.BytesIO(data)) as tiff:  # Pillow then says what is wrong.
            page = tiff.pages.first
            plain = (page.photometric, page.samplesperpixel, page.bitspersample) in ((1, 1, 8), (2, 3, 8))
            if not (plain and page.compression in (1, 5, 8) and 274 not in page.tags) and (
                is_mask or page.photometric != 3
            ):
                pixels = page.asarray()
                return np.moveaxis(pixels, 0, 2) if page.axes.startswith("S") else np.atleast_3d(pixels)
    with opened_image(data) as image:
        colours = (
            np.reshape(image.getpalette() or [], (-1, 3))[np.unique(np.asarray(image))] if image.mode == "P" else None
        )
        if is_mask and colours is not None and (colours != colours[:, :1]).any():
            return np.atleast_3d(np.asarray(image))
        keeps_bands = (is_tiff or image.format == "PNG") and image.mode != "P"
        return np.atleast_3d(
            np.asarray(image.convert("L" if image.mode == "1" else image.mode if keeps_bands else "RGB"))
        )
