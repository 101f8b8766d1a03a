"""A tile and its mask: checked from their headers, then loaded."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import msgspec

from dataprep.converters.pipeline.jobs import blamed_on
from dataprep.converters.sources.inria.layout import Pair
from dataprep.converters.sources.inria.mask_values import Evidence, MaskValues, survey
from dataprep.converters.sources.inria.masks import naming, read_mask
from dataprep.converters.sources.inria.rasters import RasterHeader, decode_tile, read_header
from dataprep.converters.sources.inria.sidecars import Declared, read_aux, with_place
from dataprep.core.errors import BadItemError
from dataprep.core.execution.crashes import guarded
from dataprep.core.execution.engines import Result
from dataprep.core.hashing import digest, hash_sequence
from dataprep.core.imaging.geotiff import grid_difference
from dataprep.core.imaging.pixels import check_expansion
from dataprep.core.model.arrays import Array
from dataprep.core.model.ledger import Note
from dataprep.core.model.measuring import measure
from dataprep.core.model.statistics import Measurements
from dataprep.core.raw.blobs import Blob
from dataprep.core.text import counted, storable
from dataprep.kinds.segmentation_records import NODATA


class Tile(msgspec.Struct, frozen=True):
    """`image_nodata` and `mask_nodata` are what sidecars declare."""

    name: str
    image: Blob
    mask: Blob | None
    header: RasterHeader
    image_nodata: float | None = None
    mask_nodata: float | None = None

    def read(self) -> tuple[bytes, bytes, str]:
        """Both files, and the hash of both."""
        image, mask = self.image.read(), b""
        if self.mask:
            with naming(self.mask):
                mask = self.mask.read()
        return image, mask, hash_sequence([digest(image), digest(mask)])


class Probed(NamedTuple):
    """`turned_apart` says that the image and its mask have different rotation tags. `unread` names sidecars."""

    tile: Tile
    evidence: Evidence | None = None
    turned_apart: bool = False
    unread: tuple[str, ...] = ()


class Reading(NamedTuple):
    """How the whole dataset's values are taken."""

    mask_values: MaskValues
    bits: int | None


class Loaded(NamedTuple):
    """`arrays` has `image` as H, W, C and, if there is one, `mask` as H, W, 1."""

    arrays: dict[str, Array]
    source_hash: str
    notes: list[Note]


def probe(pair: Pair, needs_mask: bool, surveys: bool) -> Probed | Note:
    """The tile, or why it is unusable. With `surveys`, its mask is decoded to see what values it has."""
    try:
        if pair.image is None:
            raise BadItemError("missing-partner", f"this mask has no image named {pair.name} in the images folder")
        if pair.mask is None and needs_mask:
            raise BadItemError("missing-partner", f"this image has no mask named {pair.name} in the gt folder")
        of_image, of_mask = read_aux(pair.image_sidecars.aux), read_aux(pair.mask_sidecars.aux)
        header = contained(pair.image, partial(read_header, pair.image, of_image.nodata))
        check_expansion(pair.image.size, header.nbytes)
        tile = Tile(pair.name, pair.image, pair.mask, header, of_image.nodata, of_mask.nodata)
        if pair.mask is None:
            return Probed(tile, unread=of_image.unread)
        with naming(pair.mask):
            other = contained(pair.mask, partial(read_header, pair.mask))
            of_image = with_place(of_image, header.georeference, pair.image_sidecars.world)
            of_mask = with_place(of_mask, other.georeference, pair.mask_sidecars.world)
            _require_same_grid(header, other, of_image, of_mask)
            check_expansion(pair.image.size + pair.mask.size, other.nbytes)  # A blank mask packs to almost nothing.
    except BadItemError as error:
        return Note(error.reason, error.detail)
    evidence = None
    with suppress(BadItemError):  # Loading it will say what is wrong.
        evidence = contained(pair.mask, partial(survey, pair.mask, tile.mask_nodata)) if surveys else None
    return Probed(tile, evidence, header.orientation != other.orientation, of_image.unread + of_mask.unread)


def contained(blob: Blob, work: Callable[[], Result]) -> Result:
    """A crash or an unforeseen error in `work` becomes this file's fault."""
    with blamed_on(storable(blob.name)):
        return guarded(work)


def _require_same_grid(image: RasterHeader, mask: RasterHeader, of_image: Declared, of_mask: Declared) -> None:
    if mask[:2] != image[:2]:
        sizes = f"it is {mask.width} x {mask.height}, and the image {image.width} x {image.height}"
        raise BadItemError("size-mismatch", sizes)
    if difference := grid_difference(
        of_image.georeference or {}, of_mask.georeference or {}, image.height, image.width
    ):
        remedy = "warp it onto the image's grid, or remove its georeference or world file if the pixels do line up"
        raise BadItemError("other-grid", f"its georeference is not the image's: {difference}; {remedy}")


def load(tile: Tile, reading: Reading) -> Loaded:
    image_data, mask_data, source_hash = tile.read()
    image, notes = decode_tile(image_data, reading.bits)
    arrays = {"image": image}
    if tile.mask:
        with naming(tile.mask):
            mask = read_mask(mask_data, tile.mask_nodata)
            arrays["mask"] = reading.mask_values.apply(mask)[..., None]
        notes += mask.notes
    if any(array.shape[:2] != tile.header[:2] for array in arrays.values()) or image.shape[2] != tile.header.channels:
        raise BadItemError("damaged-image", f"{storable(tile.image.name)} does not decode to the size in its header")
    return Loaded(arrays, source_hash, notes)


def measure_tile(tile: Tile, arrays: dict[str, Array]) -> tuple[Measurements, list[Note]]:
    """The notes tell which value of the image is nodata, since it is stored as it is."""
    measurements = {"image": measure(arrays["image"], nodata=tile.header.nodata)}
    if "mask" in arrays:
        measurements["mask"] = measure(arrays["mask"], count_classes=True, nodata=NODATA)
    if not (count := measurements["image"].nodata):
        return measurements, []
    detail = (
        f"the image declares {tile.header.nodata:.10g} nodata; {counted(count, 'values')} left out of the statistics"
    )
    return measurements, [Note("nodata", detail)]
