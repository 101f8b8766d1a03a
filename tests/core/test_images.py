import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from dataprep.core.errors import BadItemError
from dataprep.core.imaging.images import ImagePolicy, decode_image, prepare_image
from tests.support.pictures import decoded, distance, encoded, noise, opened, quadrants

DECODE, HEADER = ImagePolicy(), ImagePolicy(decode=False)
PICTURE = quadrants()
GOOD = encoded(noise(64, 48))
RAMP = np.tile(np.arange(0, 240, 5, dtype=np.uint8), (32, 1))

IRREGULAR = {
    "cmyk": (encoded(PICTURE.convert("CMYK")), PICTURE, "cmyk"),
    "png": (encoded(PICTURE, "PNG"), PICTURE, "not-jpeg"),
    "webp": (encoded(PICTURE, "WEBP", lossless=True), PICTURE, "not-jpeg"),
    "bmp": (encoded(PICTURE, "BMP"), PICTURE, "not-jpeg"),
    "gif": (encoded(PICTURE, "GIF"), PICTURE, "not-jpeg"),
    "tiff": (encoded(PICTURE, "TIFF"), PICTURE, "not-jpeg"),
    "palette": (encoded(PICTURE.quantize(4), "PNG", transparency=b"\xff\x80"), PICTURE, "not-jpeg"),
    "alpha": (encoded(PICTURE.convert("RGBA"), "PNG"), PICTURE, "not-jpeg"),
    "16 bits": (encoded(Image.fromarray(RAMP.astype(np.uint16) * 257), "PNG"), np.dstack([RAMP] * 3), "not-jpeg"),
}


def reasons(stored):
    return [note.reason for note in stored.repairs]


@pytest.mark.parametrize("policy", [DECODE, HEADER])
@pytest.mark.parametrize(
    "data",
    [
        GOOD,
        encoded(noise(64, 48), progressive=True),
        encoded(noise(64, 48).convert("L")),
        encoded(noise(64, 48), orientation=1),
        GOOD + b"trailing bytes",
        GOOD[:20] + b"\0\0\0" + GOOD[20:],
    ],
    ids=["baseline", "progressive", "grayscale", "upright tag", "trailer", "stray bytes"],
)
def test_good_jpegs_stay_untouched(data, policy):
    assert prepare_image(data, policy)[:4] == (data, 64, 48, [])


@pytest.mark.parametrize("policy", [DECODE, HEADER])
@pytest.mark.parametrize("kind", IRREGULAR)
def test_irregular_images_become_rgb_jpegs(kind, policy):
    data, expected, reason = IRREGULAR[kind]
    stored = prepare_image(data, policy)
    assert (opened(stored.data).format, opened(stored.data).mode, reasons(stored)) == ("JPEG", "RGB", [reason])
    assert distance(decoded(stored.data), expected) < 2


def test_tensorflow_decodes_the_repairs(tf):
    for data, expected, _ in IRREGULAR.values():
        stored = prepare_image(data, DECODE).data
        assert distance(tf.io.decode_and_crop_jpeg(stored, [0, 0, 32, 48], channels=3), expected) < 2


@pytest.mark.parametrize("luma", [0x41, 0x14], ids=["4:1:1", "4:4:1"])
def test_rare_samplings_are_kept_and_decoded(luma):
    flags = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_411]
    patched = bytearray(cv2.imencode(".jpg", np.asarray(quadrants(64, 64)), flags)[1])
    patched[patched.index(b"\xff\xc0") + 11] = luma  # A square has as many blocks either way.
    data = bytes(patched)
    assert prepare_image(data, DECODE)[:4] == (data, 64, 64, [])
    assert distance(decode_image(data, DECODE)[0], decoded(data)) < 1


def test_grayscale_gets_three_channels_on_request():
    stored = prepare_image(encoded(Image.fromarray(RAMP)), ImagePolicy(rgb_only=True))
    assert reasons(stored) == ["grayscale"]
    assert distance(decoded(stored.data), np.dstack([RAMP] * 3)) < 1


@pytest.mark.parametrize("policy", [DECODE, HEADER])
@pytest.mark.parametrize(
    "whole",
    [
        GOOD,
        encoded(noise(64, 48), progressive=True),
        encoded(noise(64, 48).convert("CMYK")),
        GOOD[:20] + b"\0" + GOOD[20:],
    ],
    ids=["baseline", "progressive", "cmyk", "stray byte first"],
)
def test_every_cut_is_caught(whole, policy):
    for size in [*range(0, len(whole) - 2, 53), len(whole) - 3]:
        with pytest.raises(BadItemError):
            prepare_image(whole[:size], policy)


@pytest.mark.parametrize("whole", [GOOD, GOOD[:20] + b"\0" + GOOD[20:]], ids=["plain", "stray byte first"])
def test_only_decoding_catches_a_cut_that_was_given_an_end_marker(whole):
    data = whole[: len(whole) // 2] + b"\xff\xd9"
    assert prepare_image(data, HEADER).data == data
    with pytest.raises(BadItemError, match="cut short"):
        prepare_image(data, DECODE)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty-file"),
        (b"<html>404</html>", "not-an-image"),
        (encoded(noise(64, 48), "PNG")[:900], "damaged-image"),
        (encoded(Image.fromarray(np.ones((4, 4), np.float32)), "TIFF"), "unknown-range"),
        (GOOD.replace(b"\x08\x00\x30\x00\x40", b"\x08\xf0\x00\xf0\x00"), "too-large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files(data, reason):
    with pytest.raises(BadItemError) as caught:
        prepare_image(data, DECODE)
    assert caught.value.reason == reason


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
def test_exif_is_neutralised_or_applied(orientation, format):
    data = encoded(PICTURE, format, orientation)
    kept, turned = prepare_image(data, DECODE), prepare_image(data, ImagePolicy(apply_exif=True))
    assert distance(decoded(kept.data), PICTURE) < 2
    assert distance(decoded(turned.data), ImageOps.exif_transpose(opened(data))) < 2
    assert (reasons(kept)[-1], reasons(turned)[-1]) == ("exif-neutralised", "exif-applied")
    assert {opened(stored.data).getexif().get(0x0112, 1) for stored in (kept, turned)} == {1}
    if format == "JPEG":
        assert sum(a != b for a, b in zip(data, kept.data, strict=True)) == 1


def test_the_declared_size_decides_whether_pixels_turn():
    data = encoded(PICTURE, orientation=6)
    assert prepare_image(data, DECODE, (48, 32))[1:3] == (48, 32)
    assert prepare_image(data, DECODE, (32, 48))[1:3] == (32, 48)


def test_an_xmp_orientation_is_neutralised_too():
    data = encoded(PICTURE, xmp=b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>')
    assert ImageOps.exif_transpose(opened(data)).size == (32, 48)
    assert ImageOps.exif_transpose(opened(prepare_image(data, DECODE).data)).size == (48, 32)


def test_left_over_bytes_are_damage_unless_they_are_few_or_padding():
    with pytest.raises(BadItemError, match="extraneous"):
        prepare_image(GOOD[:2000] + GOOD[1000:], DECODE)
    for extra in (bytes(range(1, 15)), bytes(500)):
        data = GOOD[:-2] + extra + GOOD[-2:]
        assert (prepare_image(data, DECODE).data, reasons(prepare_image(data, DECODE))) == (data, ["jpeg-stray-bytes"])


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "AVIF"])
def test_mutated_files_are_stored_or_refused(format):
    whole, rng, refused = encoded(PICTURE, format), np.random.default_rng(0), 0
    for _ in range(150):
        data = bytearray(whole)
        data[rng.integers(min(len(data), 400))] ^= 1 << rng.integers(8)
        try:
            prepare_image(bytes(data), ImagePolicy(max_side=64))
        except BadItemError:
            refused += 1
    assert refused
