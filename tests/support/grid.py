"""One picture of known colours, in every container, depth, arrangement and colour model."""

import io
import struct
import zlib
from functools import cache
from itertools import product
from typing import NamedTuple

import imagecodecs
import numpy as np
import tifffile
from PIL import Image

from tests.support.pictures import encoded

# Each is a square of 16 pixels, which no chroma subsampling blurs in its middle.
COLOURS = np.array([[(255, 255, 255), (0, 0, 0), (255, 0, 0)], [(0, 0, 255), (119, 119, 119), (255, 255, 0)]])
GRAYS = np.array([[255, 0, 85], [170, 0, 255]])[..., None]
# White, black and four of the ColorChecker's patches, in L*a*b* under D50 and in sRGB.
LAB = np.array([[(100, 0, 0), (0, 0, 0), (38, 13.6, 14.1)], [(49.9, -4.9, -21.9), (50, 0, 0), (43.1, -13.1, 21.9)]])
LAB_SHOWN = np.array([[(255, 255, 255), (0, 0, 0), (115, 81, 68)], [(94, 122, 156), (119, 119, 119), (90, 108, 65)]])
YCBCR = (COLOURS @ [[0.299, -0.168736, 0.5], [0.587, -0.331264, -0.418688], [0.114, 0.5, -0.081312]]) + [0, 128, 128]
INKS = np.array([[(0, 0, 0, 0), (0, 0, 0, 255), (0, 255, 255, 0)], [(255, 255, 0, 0), (0, 0, 0, 136), (0, 0, 255, 0)]])
INDEXES = np.array([[3, 1, 0], [2, 4, 5]])[..., None]
PALETTE = COLOURS.reshape(-1, 3)[np.argsort(INDEXES.ravel())]
MODELS = {
    "gray": GRAYS,
    "gray+alpha": np.dstack([GRAYS, np.full_like(GRAYS, 170)]),
    "rgb": COLOURS,
    "rgba": np.dstack([COLOURS, np.full_like(GRAYS, 170)]),
}


class Case(NamedTuple):
    """`shown` has the squares' colours from 0 to 255, and `bands` the values that a tile must keep, if it must."""

    data: bytes
    shown: np.ndarray
    bands: np.ndarray | None = None


def spread(squares):
    return np.ascontiguousarray(squares.repeat(16, 0).repeat(16, 1))


def middles(pixels):
    return pixels[8::16, 8::16]


def at_depth(squares, bits):
    return spread(np.rint(squares.clip(0, 255) / 255 * (2**bits - 1)).astype(np.uint8 if bits <= 8 else np.uint16))


def shown(values, bits):
    return np.broadcast_to(middles(values)[..., : 3 if values.shape[2] > 2 else 1] / (2**bits - 1) * 255, (2, 3, 3))


def flat(values):
    return values[..., 0] if values.shape[2] == 1 else values


def packed_rows(values, bits):
    digits = np.unpackbits(values.astype(">u2").reshape(len(values), -1, 1).view(np.uint8), axis=2)
    return np.packbits(digits[..., 16 - bits :].reshape(len(values), -1), axis=1)


def png(values, bits, colour_type, palette=None, size=None):
    def chunk(name, body):
        return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", *(size or values.shape[1::-1]), bits, colour_type, 0, 0, 0))
    colours = b"" if palette is None else chunk(b"PLTE", palette.astype(np.uint8).tobytes())
    rows = chunk(b"IDAT", zlib.compress(np.pad(packed_rows(values, bits), [(0, 0), (1, 0)]).tobytes()))
    return b"\x89PNG\r\n\x1a\n" + header + colours + rows + chunk(b"IEND", b"")


def tiff(values, photometric, planar=False, **options):
    buffer, several = io.BytesIO(), values.shape[2] > 1
    arrangement = ("separate" if planar else "contig") if several else None
    values = values.transpose(2, 0, 1) if planar and several else flat(values)
    tifffile.imwrite(buffer, values, photometric=photometric, planarconfig=arrangement, metadata=None, **options)
    return buffer.getvalue()


def bare_tiff(strips, samples, bits, photometric, more=None):
    """For what tifffile does not write. A strip for each plane, or one for all. `more` has tags of shorts."""
    tags = {256: [48], 257: [32], 258: [bits] * samples, 259: [1], 262: [photometric], 277: [samples], 278: [32]}
    tags |= {273: [8 + k * len(strips[0]) for k in range(len(strips))], 279: [len(strip) for strip in strips]}
    tags |= {284: [2 if len(strips) > 1 else 1]} | (more or {})
    body, entries = b"".join(strips), b""
    for code, numbers in sorted(tags.items()):
        value = struct.pack(f"<{len(numbers)}H", *numbers)
        place = value if len(value) <= 4 else struct.pack("<I", 8 + len(body))
        entries, body = entries + struct.pack("<HHI4s", code, 3, len(numbers), place), body + value
    return b"II*\0" + struct.pack("<I", 8 + len(body)) + body + struct.pack("<H", len(tags)) + entries + bytes(4)


def _tiff_of_depth(values, bits, photometric, planar, more=None):
    planes = values.transpose(2, 0, 1) if planar else [values]
    strips = [(each.astype("<u2") if bits == 16 else packed_rows(each, bits)).tobytes() for each in planes]
    return bare_tiff(strips, values.shape[2], bits, photometric, more)


def _pngs():
    for (model, kind), bits in product(zip(MODELS, (0, 4, 2, 6), strict=True), (1, 2, 4, 8, 16)):
        if bits >= 8 or model == "gray":
            values = at_depth(MODELS[model], bits)
            yield f"{model} {bits}", Case(png(values, bits, kind), shown(values, bits), values if bits >= 8 else None)
    for bits in (1, 2, 4, 8):
        indexes = INDEXES % 2**bits
        yield f"palette {bits}", Case(png(spread(indexes), bits, 3, PALETTE[: 2**bits]), PALETTE[indexes[..., 0]])


def _tiffs():
    for model, bits, planar in product([*MODELS, "white", "cmyk"], (1, 2, 4, 8, 10, 12, 16), (False, True)):
        values = at_depth(MODELS.get(model, INKS if model == "cmyk" else GRAYS), bits)
        if planar and values.shape[2] == 1:
            continue
        name, top = f"{model} {bits}{' planar' if planar else ''}", 2**bits - 1
        if model == "white":
            yield name, Case(_tiff_of_depth(top - values, bits, 0, planar), shown(values, bits))
        elif model == "cmyk":
            light = 1 - middles(values) / top
            yield name, Case(_tiff_of_depth(values, bits, 5, planar), 255 * light[..., :3] * light[..., 3:])
        else:
            alpha = {338: [2]} if values.shape[2] in (2, 4) else None
            data = _tiff_of_depth(values, bits, 2 if "rgb" in model else 1, planar, alpha)
            yield name, Case(data, shown(values, bits), values)
    for bits in (1, 2, 4, 8):
        indexes, table = INDEXES % 2**bits, np.resize(PALETTE, (2**bits, 3))
        data = _tiff_of_depth(spread(indexes), bits, 3, False, {320: (table.T * 257).ravel().tolist()})
        yield f"palette {bits}", Case(data, table[indexes[..., 0]])
        data = _tiff_of_depth(spread(indexes), bits, 3, False, {320: table.T.ravel().tolist()})
        yield f"palette of bytes {bits}", Case(data, table[indexes[..., 0]])
    for bits, planar, compression in product((8, 16), (False, True), (None, "lzw")):
        name, options = f"{bits} {compression}{' planar' if planar else ''}", {"compression": compression}
        colour, dtype, unit = at_depth(COLOURS, bits), f"uint{bits}", 2 ** (bits - 8)
        yield f"rgb big-endian {name}", Case(tiff(colour, "rgb", planar, byteorder=">", **options), COLOURS, colour)
        yield f"rgb tiled {name}", Case(tiff(colour, "rgb", planar, tile=(16, 32), **options), COLOURS, colour)
        yield f"bands {name}", Case(tiff(colour, "minisblack", planar, **options), COLOURS, colour)
        faded = at_depth(MODELS["rgba"] * [2 / 3, 2 / 3, 2 / 3, 1], bits)
        yield f"premultiplied {name}", Case(tiff(faded, "rgb", planar, extrasamples=[1], **options), COLOURS, faded)
        if bits == 8:
            yield (
                f"ycbcr {name}",
                Case(tiff(at_depth(YCBCR, 8), "ycbcr", planar, subsampling=(1, 1), **options), COLOURS),
            )
        lab = spread(np.rint(LAB * [(2**bits - 1) / 100, unit, unit]).astype(np.int64).astype(dtype))
        yield f"lab {name}", Case(tiff(lab, "cielab", planar, **options), LAB_SHOWN)
    ycbcr = at_depth(YCBCR, 8)
    luma = ycbcr[..., 0].reshape(16, 2, 24, 2).transpose(0, 2, 1, 3).reshape(16, 24, 4)
    blocks = np.dstack([luma, ycbcr[::2, ::2, 1:]]).tobytes()
    yield "ycbcr subsampled", Case(bare_tiff([blocks], 3, 8, 6, {530: [2, 2]}), COLOURS)
    yield "ycbcr subsampled lzw", Case(bare_tiff([imagecodecs.lzw_encode(blocks)], 3, 8, 6, {259: [5]}), COLOURS)
    studio = at_depth((YCBCR - [0, 128, 128]) * [219 / 255, 224 / 255, 224 / 255] + [16, 128, 128], 8)
    levels = [(532, "2I", 6, (16, 1, 235, 1, 128, 1, 240, 1, 128, 1, 240, 1), True)]
    yield "ycbcr studio", Case(tiff(studio, "ycbcr", subsampling=(1, 1), extratags=levels), COLOURS)
    yield "ycbcr jpeg", Case(tiff(at_depth(COLOURS, 8), "rgb", compression="jpeg"), COLOURS)
    yield "ycbcr jpeg 12", Case(tiff(at_depth(COLOURS, 12), "rgb", compression="jpeg", bitspersample=12), COLOURS)
    yield "rgb jpeg", Case(encoded(Image.fromarray(at_depth(COLOURS, 8)), "TIFF", compression="jpeg"), COLOURS)
    for compression in ("zstd", "webp", "lerc", "jpeg2000", "png"):
        yield f"rgb {compression}", Case(tiff(at_depth(COLOURS, 8), "rgb", compression=compression), COLOURS)
    bilevel = at_depth(GRAYS, 1)
    yield "fax", Case(encoded(Image.fromarray(flat(bilevel) > 0), "TIFF", compression="group4"), shown(bilevel, 1))


def _jpegs():
    for model, bits in product(("gray", "rgb"), (2, 4, 8, 10, 12, 16)):
        values = at_depth(MODELS[model], bits)
        if bits in (8, 12):
            data = imagecodecs.jpeg8_encode(flat(values), 98, bitspersample=bits)
            yield f"{model} {bits}", Case(bytes(data), shown(values, bits))
        if bits in (8, 12, 16) or getattr(imagecodecs.JPEG8, "all_precisions", False):
            data = imagecodecs.jpeg8_encode(flat(values), lossless=True, bitspersample=bits)
            yield f"{model} {bits} lossless", Case(bytes(data), shown(values, bits))
    yield "cmyk", Case(encoded(Image.frombytes("CMYK", (48, 32), at_depth(INKS, 8).tobytes())), COLOURS)
    yield (
        "ycck",
        Case(imagecodecs.jpeg8_encode(255 - at_depth(INKS, 8), 98, colorspace="CMYK", outcolorspace="YCCK"), COLOURS),
    )
    for bits in (8, 16):
        data = bytes(imagecodecs.jpeg8_encode(at_depth(YCBCR, bits), lossless=True, bitspersample=bits))
        marked = data.replace(b"Adobe\0d\0\0\0\0\0", b"Adobe\0d\0\0\0\0\1")  # The last byte names the transform.
        yield f"ycbcr {bits} lossless", Case(marked, COLOURS)
    yield "untransformed", Case(encoded(Image.fromarray(at_depth(COLOURS, 8)), keep_rgb=True), COLOURS)


def _jpeg2000s():
    for bits in (4, 8):
        yield f"palette {bits}", Case(_jpeg2000_with_palette(bits), COLOURS)
    for model, bits, codec in product(MODELS, (1, 2, 4, 8, 10, 12, 16), ("jp2", "j2k")):
        values = at_depth(MODELS[model], bits)
        data = imagecodecs.jpeg2k_encode(flat(values), codecformat=codec, bitspersample=bits, reversible=True)
        yield f"{model} {bits} {codec}", Case(bytes(data), shown(values, bits))
    for bits in (8, 16):
        for space, squares in (("SYCC", YCBCR), ("CMYK", INKS)):
            data = imagecodecs.jpeg2k_encode(at_depth(squares, bits), colorspace=space, mct=False, reversible=True)
            yield f"{space.lower()} {bits}", Case(bytes(data), COLOURS)
        signed = (at_depth(GRAYS, bits).astype(np.int32) - 2 ** (bits - 1)).astype(f"int{bits}")
        yield (
            f"signed {bits}",
            Case(bytes(imagecodecs.jpeg2k_encode(flat(signed), reversible=True)), GRAYS.repeat(3, 2)),
        )


def _jpeg2000_with_palette(bits):
    """The first two colours are the same, which shifts the others in Pillow."""
    table = np.vstack([PALETTE[:1], PALETTE]).astype(np.uint8)
    indexes = spread(INDEXES[..., 0] + 1).astype(np.uint8)
    stream = imagecodecs.jpeg2k_encode(indexes, codecformat="j2k", bitspersample=bits, reversible=True)

    def box(name, body):
        return struct.pack(">I4s", 8 + len(body), name) + body

    header = (
        box(b"ihdr", struct.pack(">IIHBBBB", 32, 48, 1, bits - 1, 7, 0, 0))
        + box(b"colr", struct.pack(">B2xI", 1, 16))
        + box(b"pclr", struct.pack(">H4B", len(table), 3, 7, 7, 7) + table.tobytes())
        + box(b"cmap", b"".join(struct.pack(">HBB", 0, 1, column) for column in range(3)))
    )
    return box(b"jP  ", b"\r\n\x87\n") + box(b"ftyp", b"jp2 \0\0\0\0jp2 ") + box(b"jp2h", header) + box(b"jp2c", stream)


def _pnms():
    for (model, magic), bits in product((("gray", 2), ("rgb", 3)), (1, 2, 4, 8, 10, 12, 16)):
        values, header = at_depth(MODELS[model], bits), f"\n# a comment\n48 32\n{2**bits - 1}\n"
        text = f"P{magic}{header}{' '.join(map(str, values.ravel()))}\n".encode()
        binary = f"P{magic + 3}{header}".encode() + values.astype(">u2" if bits > 8 else "u1").tobytes()
        yield f"{model} {bits} text", Case(text, shown(values, bits))
        yield f"{model} {bits}", Case(binary, shown(values, bits))
    bilevel = at_depth(GRAYS, 1)
    yield "bitmap", Case(b"P4 48 32\n" + packed_rows(1 - bilevel, 1).tobytes(), shown(bilevel, 1))
    yield "bitmap text", Case(b"P1 48 32\n" + (49 - bilevel).tobytes(), shown(bilevel, 1))


def _others():
    pictures = {model: Image.fromarray(flat(at_depth(squares, 8))) for model, squares in MODELS.items()}
    for model, picture in pictures.items():
        colours = shown(at_depth(MODELS[model], 8), 8)
        yield f"webp {model}", Case(encoded(picture, "WEBP", quality=100), colours)
        yield f"webp {model} lossless", Case(encoded(picture, "WEBP", lossless=True), colours)
        for format in {"gray": ("BMP", "GIF"), "rgb": ("BMP", "GIF"), "rgba": ("BMP",)}.get(model, ()):
            yield f"{format.lower()} {model}", Case(encoded(picture, format), colours)
        for bits in (8, 10, 12):
            data = imagecodecs.avif_encode(flat(at_depth(MODELS[model], bits)), 95, speed=10, bitspersample=bits)
            yield f"avif {model} {bits}", Case(bytes(data), colours)
    for bits in (1, 4, 8):
        indexes, table = INDEXES % 2**bits, np.pad(PALETTE[: 2**bits, ::-1], [(0, 0), (0, 1)]).astype(np.uint8)
        rows = packed_rows(spread(indexes), bits)[::-1]
        header = struct.pack("<8xIIiiHH16xII", 54 + table.size, 40, 48, 32, 1, bits, len(table), 0)
        data = b"BM" + header + table.tobytes() + np.pad(rows, [(0, 0), (0, -rows.shape[1] % 4)]).tobytes()
        yield f"bmp palette {bits}", Case(data, PALETTE[indexes[..., 0]])
    rows = (at_depth(COLOURS, 5).astype("<u2") << np.array([10, 5, 0], "<u2")).sum(2, "<u2")[::-1]
    data = b"BM" + struct.pack("<8xIIiiHH24x", 54, 40, 48, 32, 1, 16) + rows.tobytes()
    yield "bmp 5-5-5", Case(data, shown(at_depth(COLOURS, 5), 5))


@cache
def grid():
    makers = {"png ": _pngs, "tiff ": _tiffs, "jpeg ": _jpegs, "jpeg2000 ": _jpeg2000s, "pnm ": _pnms, "": _others}
    return {container + name: case for container, make in makers.items() for name, case in make()}
