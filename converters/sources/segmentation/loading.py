"""A tile's pixels and stored labels, whole or in blocks of rows."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, Protocol

from dataprep.converters.sources.segmentation.masks import RawMask, naming, read_mask, streamed_mask
from dataprep.converters.sources.segmentation.rasters import decode_tile, only_page
from dataprep.converters.sources.segmentation.streaming import BLOCK_BYTES, row_blocks
from dataprep.converters.sources.segmentation.tiles import Tile
from dataprep.core.errors import BadItemError
from dataprep.core.hashing import Hasher, digest, hash_sequence
from dataprep.core.imaging.pixels import turn_upright
from dataprep.core.model.arrays import Array
from dataprep.core.model.ledger import Note
from dataprep.core.model.measuring import measure
from dataprep.core.model.statistics import Measured, Measurements
from dataprep.core.raw.blobs import Blob
from dataprep.core.text import counted, storable


class MaskMeaning(Protocol):
    """What the values of a dataset's masks are stored as. A small tile's mask is filled up with `padding`."""

    @property
    def ignore(self) -> int: ...

    @property
    def padding(self) -> int: ...

    @property
    def is_binary(self) -> bool: ...

    def apply(self, mask: RawMask) -> Array:
        """H, W of labels. Raises BadItemError."""


class Reading(NamedTuple):
    """How the whole dataset's values are taken."""

    masks: MaskMeaning
    bits: int | None


class Files(NamedTuple):
    """The bytes of a tile's files, or None for one that is absent or streamed, and the hash of both."""

    image: bytes | None
    mask: bytes | None
    hash: str


def read_files(tile: Tile) -> Files:
    image, of_image = _read(tile.image, tile.header.streams)
    mask, of_mask = None, digest(b"")
    if tile.mask:
        with naming(tile.mask):
            mask, of_mask = _read(tile.mask, tile.mask_streams)
    return Files(image, mask, hash_sequence([of_image, of_mask]))


def blocks_of(tile: Tile, files: Files, reading: Reading, notes: list[Note]) -> dict[str, Iterator[Array]]:
    """`image` as rows, W, C and, if there is one, `mask` as rows, W, 1. Repairs go to `notes` as they are read."""
    blocks = {"image": _image_blocks(tile, files.image, reading.bits, notes)}
    if tile.mask:
        blocks["mask"] = _label_blocks(tile, files.mask, reading.masks, notes)
    return blocks


def mask_blocks(tile: Tile, is_binary: bool, data: bytes | None = None) -> Iterator[RawMask]:
    assert tile.mask is not None
    if tile.mask_streams:
        yield from streamed_mask(tile.mask, tile.mask_nodata, is_binary)
    else:
        yield read_mask(tile.mask.read() if data is None else data, tile.mask_nodata, is_binary)


def measure_block(tile: Tile, name: str, block: Array, reading: Reading) -> Measured:
    is_mask = name == "mask"
    return measure(block, count_classes=is_mask, nodata=reading.masks.ignore if is_mask else tile.header.nodata)


def nodata_notes(tile: Tile, measurements: Measurements) -> list[Note]:
    """They tell which value of the image is nodata, since it is stored as it is."""
    if not (count := measurements["image"].nodata):
        return []
    left_out = f"{counted(count, 'values')} left out of the statistics"
    return [Note("nodata", f"the image declares {tile.header.nodata:.10g} nodata; {left_out}")]


def _read(blob: Blob, streams: bool) -> tuple[bytes | None, bytes]:
    if not streams:
        return (data := blob.read()), digest(data)
    hasher = Hasher()
    with blob.open() as file:
        for part in iter(partial(file.read, BLOCK_BYTES), b""):
            hasher.update(part)
    return None, hasher.digest()


def _image_blocks(tile: Tile, data: bytes | None, bits: int | None, notes: list[Note]) -> Iterator[Array]:
    if data is None:
        with tile.image.open() as file, only_page(file, streams=True) as page:
            yield from row_blocks(page)
        return
    image, repairs = decode_tile(data, bits)
    notes += repairs
    if tile.header.to_rgb:
        notes.append(Note("made-rgb", f"stored as RGB like the other images, and it has {image.shape[2]} channels"))
        image = image[..., :3] if image.shape[2] > 3 else image[..., [0, 0, 0]]
    if tile.turn > 1:
        notes.append(Note("exif-applied", f"pixels turned by EXIF orientation {tile.turn}"))
    if (image := turn_upright(image, tile.turn)).shape != tile.header[:3]:
        raise _other_size(tile)
    yield image


def _label_blocks(tile: Tile, data: bytes | None, meaning: MaskMeaning, notes: list[Note]) -> Iterator[Array]:
    assert tile.mask is not None
    rows = 0
    with naming(tile.mask):
        for mask in mask_blocks(tile, meaning.is_binary, data):
            labels = meaning.apply(mask)
            notes += [note for note in mask.notes if note not in notes]
            rows += len(labels) if labels.shape[1] == tile.header.width else 0
            yield labels[..., None]
    if rows != tile.header.height:
        raise _other_size(tile)


def _other_size(tile: Tile) -> BadItemError:
    return BadItemError("damaged-image", f"{storable(tile.image.name)} does not decode to the size in its header")
