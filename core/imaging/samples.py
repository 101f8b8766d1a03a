"""An image's samples as its file has them, and the 8-bit RGB that they stand for."""

from typing import Literal, NamedTuple

import numpy as np
from PIL import Image

from dataprep.core.errors import BadItemError
from dataprep.core.imaging.pixels import Pixels
from dataprep.core.model.arrays import Array
from dataprep.core.model.ledger import Note

# Reasons in the ledger that the kinds' judges count.
DARK, BLANK, FIRST_PAGE, REDUCED = "dark-16-bit", "blank-without-alpha", "first-page-only", "reduced"
RESCALED = "rescaled"
_DARK_BELOW = 1 << 14
_FAINTEST = 8  # Of 255. Lossy encoders leave this much noise on one colour.

Mode = Literal["L", "RGB", "RGBa", "CMYK", "YCbCr", "LAB"]  # Pillow's names. RGBa is multiplied by alpha.
Rounding = Literal["down", "nearest", "exact"]


class Samples(NamedTuple):
    """`values` is H, W, C, of `bits` bits each. The bands that `mode` names come first, and any others are dropped.

    `rounding` is the way in which Pillow reduces this format, so that either decoder gives the same records.
    """

    values: Array
    bits: int
    mode: Mode
    rounding: Rounding = "down"


def plain_mode(channels: int) -> Mode:
    return "RGB" if channels >= 3 else "L"


def samples_to_rgb(samples: Samples, used_bits: int | None = None) -> tuple[Pixels, list[Note]]:
    """`used_bits` is how many of the bits of a 16-bit file hold the picture."""
    values, bits, notes = samples.values[..., : Image.getmodebands(samples.mode)], samples.bits, []
    if values.dtype.kind == "f" or values.min() < 0 or (top := int(values.max())) >> bits:
        raise BadItemError("unknown-range", f"{values.dtype} pixels have no set range; save it with 8 or 16 bits")
    if bits == 16 and samples.mode != "LAB":
        if used_bits is None and top and (top < _DARK_BELOW or values.dtype == np.int16):
            detail = f"its brightest value is {top:,} of 65,535, which fits {top.bit_length()} bits"
            notes.append(Note(DARK, f"{detail}, so it is stored dark"))
        elif used_bits is not None and used_bits < 16:
            if top >> used_bits:
                raise BadItemError("over-range", f"it has the value {top:,}, which needs --bits {top.bit_length()}")
            bits, notes = used_bits, [Note(RESCALED, f"from {used_bits} bits")]
    narrow = _to_bytes(values, bits, samples.rounding)
    image = Image.frombytes(samples.mode, (narrow.shape[1], narrow.shape[0]), narrow.tobytes())
    pixels = np.asarray((image.convert("RGBA") if samples.mode == "RGBa" else image).convert("RGB"))
    alpha = 3 if samples.mode == "RGBa" else values.shape[2]
    if samples.values.shape[2] > alpha and is_blank(pixels):
        notes += alpha_notes(samples.values[..., alpha])
    return pixels, notes


def is_blank(pixels: Pixels) -> bool:
    """Whether it is of one colour. A few of its pixels settle that for most pictures."""
    return all(np.ptp(part, axis=(0, 1)).max() <= _FAINTEST for part in (pixels[::32, ::32], pixels))


def alpha_notes(alpha: Array) -> list[Note]:
    """For a picture that is blank without this alpha."""
    is_drawn = alpha.min() < alpha.max()
    return [Note(BLANK, "only its transparency shows anything, so it is stored as one colour")] if is_drawn else []


def _to_bytes(values: Array, bits: int, rounding: Rounding) -> Pixels:
    if bits == 8:
        return values.astype(np.uint8, copy=False)
    levels = np.arange(1 << bits)
    if bits < 8 or rounding == "exact":
        table = np.rint(levels / levels[-1] * 255)
    else:
        table = (levels + (1 << (bits - 9) if rounding == "nearest" else 0)) >> (bits - 8)
    narrow: Pixels = table.clip(0, 255).astype(np.uint8)[values]
    return narrow
