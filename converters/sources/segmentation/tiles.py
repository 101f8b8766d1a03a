"""A tile, which is any picture, and its mask: checked from their headers."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import msgspec

from dataprep.converters.pipeline.jobs import blamed_on
from dataprep.converters.sources.segmentation.masks import naming
from dataprep.converters.sources.segmentation.rasters import RasterHeader, read_header
from dataprep.converters.sources.segmentation.sidecars import Declared, Sidecars, read_aux, with_place
from dataprep.core.errors import BadItemError
from dataprep.core.execution.crashes import guarded
from dataprep.core.execution.engines import Result
from dataprep.core.imaging.geotiff import Georeference, grid_difference
from dataprep.core.imaging.pixels import check_expansion
from dataprep.core.limits import FREE_RASTER_BYTES, FREE_STREAMED_BYTES
from dataprep.core.model.ledger import Note
from dataprep.core.raw.blobs import Blob
from dataprep.core.text import storable

Evidence = TypeVar("Evidence")


class Pair(NamedTuple):
    """Either file may be absent."""

    name: str
    image: Blob | None
    mask: Blob | None
    image_sidecars: Sidecars
    mask_sidecars: Sidecars

    @property
    def source(self) -> str:
        return next(storable(file.name) for file in (self.image, self.mask) if file)


class Tile(msgspec.Struct, frozen=True):
    """`image_nodata` and `mask_nodata` are what sidecars declare.

    `turn` is the EXIF orientation to apply to the image. `header` has the size after that.
    """

    name: str
    image: Blob
    mask: Blob | None
    header: RasterHeader
    image_nodata: float | None = None
    mask_nodata: float | None = None
    mask_streams: bool = False
    turn: int = 1


class Probed(NamedTuple, Generic[Evidence]):
    """`place` is where the image lies by its sidecars or its own tags. `unread` names sidecars.

    It `is_settled` once it is known whether the mask was drawn on the turned image.
    """

    tile: Tile
    mask_header: RasterHeader | None = None
    evidence: Evidence | None = None
    place: Georeference | None = None
    unread: tuple[str, ...] = ()
    is_settled: bool = False

    @property
    def turned_apart(self) -> bool:
        """Whether the image and its mask have different rotation tags, which nothing makes up for."""
        other = self.mask_header
        return other is not None and not self.is_settled and self.tile.header.orientation != other.orientation


class Probing(NamedTuple):
    """With `streams`, large TIFFs will be read in blocks. With `turns`, a mask may have its photo's turned size."""

    streams: bool
    turns: bool = False
    nodata: float | None = None


def probe(pair: Pair, how: Probing, survey: Callable[[Tile], Evidence | None] | None) -> Probed[Evidence] | Note:
    """The tile, or why it is unusable. `survey` decodes its mask, to see what values it has."""
    try:
        probed: Probed[Evidence] = _from_headers(pair, how)
    except BadItemError as error:
        return Note(error.reason, error.detail)
    if survey and pair.mask:
        with suppress(BadItemError):  # Loading it will say what is wrong.
            return probed._replace(evidence=contained(pair.mask, partial(survey, probed.tile)))
    return probed


def contained(blob: Blob, work: Callable[[], Result]) -> Result:
    """A crash or an unforeseen error in `work` becomes this file's fault."""
    with blamed_on(storable(blob.name)):
        return guarded(work)


def _from_headers(pair: Pair, how: Probing) -> Probed[Evidence]:
    assert pair.image is not None
    of_image, of_mask = read_aux(pair.image_sidecars.aux), read_aux(pair.mask_sidecars.aux)
    nodata = of_image.nodata if how.nodata is None else how.nodata
    header = contained(pair.image, partial(read_header, pair.image, nodata, how.streams))
    _check_size(pair.image.size, header)
    tile = Tile(pair.name, pair.image, pair.mask, header, nodata, of_mask.nodata)
    placed = with_place(of_image, header.georeference, pair.image_sidecars.world)
    if pair.mask is None:
        return Probed(tile, place=placed.georeference, unread=of_image.unread)
    with naming(pair.mask):
        other = contained(pair.mask, partial(read_header, pair.mask, None, how.streams, is_mask=True))
        of_mask = with_place(of_mask, other.georeference, pair.mask_sidecars.world)
        is_turned = how.turns and header.orientation >= 5 and other[:2] == header[1::-1]
        _require_same_grid(other if is_turned else header, other, placed, of_mask)
        _check_size(pair.image.size + pair.mask.size, other)  # A blank mask packs to almost nothing.
    tile = msgspec.structs.replace(tile, mask_streams=other.streams)
    return Probed(tile, other, None, placed.georeference, placed.unread + of_mask.unread)


def _check_size(file_bytes: int, header: RasterHeader) -> None:
    check_expansion(file_bytes, header.nbytes, FREE_STREAMED_BYTES if header.streams else FREE_RASTER_BYTES)


def _require_same_grid(image: RasterHeader, mask: RasterHeader, of_image: Declared, of_mask: Declared) -> None:
    if mask[:2] != image[:2]:
        sizes = f"it is {mask.width} x {mask.height}, and the image {image.width} x {image.height}"
        raise BadItemError("size-mismatch", sizes)
    if difference := grid_difference(
        of_image.georeference or {}, of_mask.georeference or {}, image.height, image.width
    ):
        remedy = "warp it onto the image's grid, or remove its georeference or world file if the pixels do line up"
        raise BadItemError("other-grid", f"its georeference is not the image's: {difference}; {remedy}")
