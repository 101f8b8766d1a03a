"""The compiled crop decoder against libjpeg-turbo and OpenCV: the same bits, or no answer."""

import cv2
import numpy as np
import pytest

from dataprep.core.imaging import crops
from dataprep.readers.classification.cpu_images import Normaliser, decode_window
from tests.support.native import RECIPE, count_equal_crops, plain_size
from tests.support.pictures import damaged, encoded, noise, ordinary_jpeg

pytestmark = pytest.mark.skipif(not crops.IS_COMPILED, reason="it needs a C compiler and x86-64 with AVX2")


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
def test_ordinary_files_give_the_libraries_bits(dtype, layout):
    rng = np.random.default_rng([len(dtype), ord(layout[1])])
    assert count_equal_crops([ordinary_jpeg(rng) for _ in range(200)], rng, dtype, layout) > 170


@pytest.mark.parametrize("sampling", ["444", "422", "440", "420"])
def test_each_sampling_of_colour_at_every_edge(sampling):
    rng, flag = np.random.default_rng(0), getattr(cv2, f"IMWRITE_JPEG_SAMPLING_FACTOR_{sampling}")
    pictures = (np.asarray(noise(side, 44 - side)) for side in range(5, 44))
    files = [cv2.imencode(".jpg", each, [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, flag])[1].tobytes() for each in pictures]
    assert count_equal_crops(files * 4, rng) > 145


def test_quantisers_of_16_bits():
    files = [encoded(noise(40, 30, seed), qtables=[[3] * 32 + [300] * 32] * 2, quality=-1) for seed in range(10)]
    assert b"\xff\xdb\x00\x83\x10" in files[0]
    assert count_equal_crops(files, np.random.default_rng(0)) == 10


def test_real_photos(samples):
    files = [path.read_bytes() for path in sorted((samples / "imagenet").rglob("*.JPEG"))[::3]]
    assert count_equal_crops(files, np.random.default_rng(0)) > 0.95 * len(files) > 0


def test_damage_is_declined_or_decoded_as_libjpeg_does():
    rng = np.random.default_rng(0)
    files = [damaged(whole, rng) for whole in (ordinary_jpeg(rng) for _ in range(150)) for _ in range(20)]
    assert 300 < count_equal_crops(files, rng) < 2500


def test_one_call_takes_files_with_different_tables():
    rng, normaliser = np.random.default_rng(0), Normaliser(RECIPE, "uint8", "NHWC")
    files = [encoded(noise(30, 20, k), optimize=k % 3 > 0, progressive=k == 4, quality=50 + k) for k in range(12)]
    files[7] = damaged(files[7], rng)[:200]
    sizes = np.array([len(each) for each in files])
    jobs = np.array([[start, size, 2, 3, 15, 20, 0] for start, size in zip(sizes.cumsum() - sizes, sizes, strict=True)])
    images = normaliser.empty_batch(12, 16, 16)
    assert crops.fill(np.frombuffer(b"".join(files), np.uint8), jobs, normaliser.tables, images, False) == [4, 7]
    for number in {*range(12)} - {4, 7}:
        assert np.array_equal(images[number], decode_window(files[number], [2, 3, 15, 20], 16))


def test_files_of_another_colour_space_or_orientation_are_left_to_python():
    picture, rng = noise(30, 20), np.random.default_rng(0)
    assert [plain_size(encoded(picture, orientation=value)) for value in (1, 6)] == [[20, 30], None]
    assert plain_size(encoded(picture.convert("CMYK"))) is None
    as_rgb = encoded(picture).replace(b"\xff\xdb", b"\xff\xee\x00\x0eAdobe" + bytes(7) + b"\xff\xdb", 1)
    assert (plain_size(as_rgb), count_equal_crops([as_rgb], rng)) == ([20, 30], 0)


@pytest.mark.parametrize(
    "job", [(0, -1, 0, 5, 5), (0, 0, 0, 21, 5), (0, 0, 26, 5, 5), (0, 0, 0, 0, 5), (1, 0, 0, 5, 5)]
)
def test_a_job_outside_its_file_is_declined(job):
    data, normaliser = np.frombuffer(encoded(noise(30, 20)), np.uint8), Normaliser(RECIPE, "uint8", "NHWC")
    jobs = np.array([[job[0], len(data), *job[1:], 0]])
    assert crops.fill(data, jobs, normaliser.tables, normaliser.empty_batch(1, 8, 8), False) == [0]
