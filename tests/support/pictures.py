"""Small images in every form."""

import io

import numpy as np
from PIL import Image

RED, GREEN, BLUE, YELLOW = (200, 30, 30), (30, 200, 30), (30, 30, 200), (220, 220, 40)


def quadrants(width=48, height=32):
    """Red, green / blue, yellow: any wrong turn or channel order shows."""
    pixels = np.empty((height, width, 3), np.uint8)
    pixels[: height // 2, : width // 2], pixels[: height // 2, width // 2 :] = RED, GREEN
    pixels[height // 2 :, : width // 2], pixels[height // 2 :, width // 2 :] = BLUE, YELLOW
    return Image.fromarray(pixels)


def noise(width, height, seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8))


def encoded(image, format="JPEG", orientation=None, **options):
    if orientation:
        exif = Image.Exif()
        exif[0x0112] = orientation
        options["exif"] = exif
    if format == "JPEG":
        options = {"quality": 95, "subsampling": 0} | options
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def opened(data):
    return Image.open(io.BytesIO(data))


def decoded(data, mode=None):
    return np.asarray(opened(data).convert(mode) if mode else opened(data))


def distance(first, second):
    """Mean absolute difference, on the scale of 0 to 255."""
    first, second = np.asarray(first, np.float64), np.asarray(second, np.float64)
    assert first.shape == second.shape
    return np.abs(first - second).mean()


def ordinary_jpeg(rng):
    """Noise at a high quality gives long codes and full blocks; flat colour gives several blocks to a byte."""
    width, height = rng.integers(1, 70, 2).tolist()
    picture = noise(width, height, rng.integers(1000)) if rng.random() < 0.7 else quadrants(width, height)
    return encoded(
        picture.convert("L") if rng.random() < 0.2 else picture,
        quality=int(rng.choice([1, 30, 75, 95, 100])),
        subsampling=int(rng.integers(3)),
        optimize=bool(rng.integers(2)),
        restart_marker_blocks=int(rng.choice([0, 0, 1, 5])),
    )


def damaged(whole, rng):
    data = bytearray(whole)
    at, other = (int(rng.integers(2, len(data))) for _ in range(2))
    match rng.integers(5):
        case 0:
            data[at] ^= 1 << rng.integers(8)
        case 1:
            data[at] = rng.choice([0, 1, 0x3F, 0xD0, 0xD9, 0xFF])
        case 2:
            del data[at : at + rng.integers(1, 40)]
        case 3:
            data[at:at] = data[other : other + rng.integers(1, 40)]
        case 4:
            data[at:] = b"\xff\xd9"
    return bytes(data)
