"""A tile and its mask: checked from their headers, then loaded."""

from typing import NamedTuple

import msgspec

from dataprep.converters.sources.inria.layout import Pair
from dataprep.converters.sources.inria.rasters import (
    RasterHeader,
    decode_mask,
    decode_tile,
    naming,
    read_header,
)
from dataprep.core.errors import BadItemError
from dataprep.core.hashing import digest, hash_sequence
from dataprep.core.model.arrays import Array
from dataprep.core.model.ledger import Note
from dataprep.core.model.measuring import measure
from dataprep.core.model.statistics import Measurements
from dataprep.core.raw.blobs import Blob
from dataprep.core.text import storable


class Tile(msgspec.Struct, frozen=True):
    name: str
    image: Blob
    mask: Blob | None
    header: RasterHeader

    def read(self) -> tuple[bytes, bytes, str]:
        """Both files, and the hash of both."""
        image, mask = self.image.read(), b""
        if self.mask:
            with naming(self.mask):
                mask = self.mask.read()
        return image, mask, hash_sequence([digest(image), digest(mask)])


class Loaded(NamedTuple):
    """`arrays` has `image` as H, W, C and, if there is one, `mask` as H, W, 1."""

    arrays: dict[str, Array]
    source_hash: str
    notes: list[Note]


def probe(pair: Pair, needs_mask: bool) -> Tile | Note:
    """The tile, or why it is unusable."""
    try:
        if pair.image is None:
            raise BadItemError("missing-partner", f"this mask has no image named {pair.name} in the images folder")
        if pair.mask is None and needs_mask:
            raise BadItemError("missing-partner", f"this image has no mask named {pair.name} in the gt folder")
        header = read_header(pair.image)
        if pair.mask:
            with naming(pair.mask):
                if (other := read_header(pair.mask))[:2] != header[:2]:
                    sizes = f"it is {other.width} x {other.height}, and the image {header.width} x {header.height}"
                    raise BadItemError("size-mismatch", sizes)
    except BadItemError as error:
        return Note(error.reason, error.detail)
    return Tile(pair.name, pair.image, pair.mask, header)


def load(tile: Tile) -> Loaded:
    image_data, mask_data, source_hash = tile.read()
    arrays, notes = {"image": decode_tile(image_data)}, list[Note]()
    if tile.mask:
        with naming(tile.mask):
            mask, notes = decode_mask(mask_data)
        arrays["mask"] = mask[..., None]
    if (
        any(array.shape[:2] != tile.header[:2] for array in arrays.values())
        or arrays["image"].shape[2] != tile.header.channels
    ):
        raise BadItemError("damaged-image", f"{storable(tile.image.name)} does not decode to the size in its header")
    return Loaded(arrays, source_hash, notes)


def measure_tile(arrays: dict[str, Array]) -> Measurements:
    return {name: measure(array, count_classes=name == "mask") for name, array in arrays.items()}
