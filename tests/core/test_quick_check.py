"""The compiled walk against libjpeg: it vouches for ordinary files, and never for one that libjpeg minds."""

from collections import Counter

import cv2
import numpy as np
import pytest
import simplejpeg

from dataprep.core.errors import BadItemError
from dataprep.core.imaging import quick_check
from dataprep.core.imaging.images import ImagePolicy, prepare_image
from dataprep.core.imaging.quick_check import is_plainly_whole
from tests.support.pictures import damaged, encoded, noise, ordinary_jpeg

pytestmark = pytest.mark.skipif(not quick_check.IS_COMPILED, reason="there was no C compiler when installing")


def outcome(data):
    try:
        return prepare_image(data, ImagePolicy())
    except BadItemError as error:
        return error.reason, error.detail


def test_it_vouches_for_ordinary_jpegs():
    rng = np.random.default_rng(0)
    for _ in range(400):
        assert is_plainly_whole(ordinary_jpeg(rng))
    flags = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_440]
    assert is_plainly_whole(cv2.imencode(".jpg", np.asarray(noise(33, 47)), flags)[1].tobytes())


def test_it_vouches_for_the_real_samples(samples):
    paths = [*(samples / "imagenet").rglob("*.JPEG"), *(samples / "coco").rglob("*.jpg")]
    assert len(paths) > 300
    assert [path for path in paths if not is_plainly_whole(path.read_bytes())] == []


def test_it_leaves_other_kinds_to_libjpeg():
    picture = noise(40, 24)
    for data in (encoded(picture, progressive=True), encoded(picture.convert("CMYK")), encoded(picture, "PNG"), b""):
        assert not is_plainly_whole(data)


def test_no_byte_can_be_missing_or_left_over():
    whole = encoded(noise(24, 16), restart_marker_blocks=2)
    assert is_plainly_whole(whole)
    assert not is_plainly_whole(whole[:-2] + b"\0" + whole[-2:])
    assert not is_plainly_whole(whole.replace(b"\xff\xd1", b"\xff\xd2"))
    for size in range(len(whole) - 2):
        assert not is_plainly_whole(whole[:size])
        assert not is_plainly_whole(whole[:size] + b"\xff\xd9")


def test_libjpeg_minds_nothing_that_it_vouches_for():
    rng, verdicts = np.random.default_rng(1), Counter()
    for _ in range(300):
        whole = ordinary_jpeg(rng)
        for _ in range(60):
            data = damaged(whole, rng)
            verdicts[vouched := is_plainly_whole(data)] += 1
            if vouched:
                simplejpeg.decode_jpeg(data, "RGB", strict=True)
    assert min(verdicts[True], verdicts[False]) > 2000


def test_results_are_the_same_without_it(monkeypatch):
    rng = np.random.default_rng(2)
    files = [damaged(ordinary_jpeg(rng), rng) for _ in range(500)]
    with_it = list(map(outcome, files))
    monkeypatch.setattr(quick_check, "IS_COMPILED", False)
    assert list(map(outcome, files)) == with_it
