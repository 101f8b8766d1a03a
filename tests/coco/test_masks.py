"""Our PNG writer, against pycocotools's decoder and two PNG decoders."""

import struct
import zlib

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from dataprep.converters.sources.coco import runs
from dataprep.converters.sources.coco.mask_png import masks_to_png
from tests.support.pictures import decoded, opened


def random_masks(rng):
    height, width = (int(rng.choice([1, 2, 3, 17, 64, 257, 258, 259, 600])) for _ in range(2))
    masks = []
    for _ in range(rng.integers(1, 6)):
        mask = np.zeros((height, width), np.uint8)
        kind = rng.integers(5)
        if kind == 1:
            mask[:] = 1
        elif kind == 2:
            mask[:64, -64:] = rng.random(mask[:64, -64:].shape) < rng.random()
        elif kind > 2:
            for _ in range(4):
                (top, bottom), (left, right) = (np.sort(rng.integers(0, side + 1, 2)) for side in mask.shape)
                mask[top:bottom, left:right] ^= 1
        masks.append(mask)
    return masks


def as_pngs(masks):
    return masks_to_png([coco_mask.encode(np.asfortranarray(mask))["counts"] for mask in masks], *masks[0].shape)


@pytest.mark.parametrize("seed", range(4))
def test_any_mask_survives(seed):
    rng = np.random.default_rng(seed)
    for _ in range(60):
        masks = random_masks(rng)
        for mask, png in zip(masks, as_pngs(masks), strict=True):
            opened(png).verify()  # chunk CRCs
            assert opened(png).mode == "L"
            np.testing.assert_array_equal(decoded(png), mask)
            [size] = struct.unpack_from(">I", png, 33)
            stream = zlib.decompressobj()  # Adler-32, and no byte too many
            assert len(stream.decompress(png[41 : 41 + size])) == mask.size + len(mask)
            assert (stream.eof, stream.unused_data) == (True, b"")


@pytest.mark.skipif(not runs.IS_COMPILED, reason="there was no C compiler when installing")
def test_the_bytes_are_the_same_without_a_compiler(monkeypatch):
    rng = np.random.default_rng(5)
    images = [random_masks(rng) for _ in range(60)]

    def converted():  # Others' run lengths may have empty runs inside.
        empty_runs = coco_mask.frPyObjects({"size": [3, 4], "counts": [0, 2, 0, 3, 1, 0, 2, 4, 0]}, 3, 4)["counts"]
        return [*map(as_pngs, images), masks_to_png([empty_runs], 3, 4)]

    compiled = converted()
    monkeypatch.setattr(runs, "IS_COMPILED", False)
    assert converted() == compiled


def test_every_run_length():
    masks = [(np.arange(800) < length).astype(np.uint8)[None] for length in range(801)]
    for mask, png in zip(masks, as_pngs(masks), strict=True):
        np.testing.assert_array_equal(decoded(png), mask)


def test_tensorflow_decodes_zeros_and_ones(tf):
    rng = np.random.default_rng(9)
    for _ in range(20):
        masks = random_masks(rng)
        for mask, png in zip(masks, as_pngs(masks), strict=True):
            np.testing.assert_array_equal(tf.io.decode_png(png, channels=1)[..., 0], mask)


def test_worked_example():
    [png] = masks_to_png([b"52203"], 4, 4)
    assert decoded(png).tolist() == [[0, 0, 0, 0], [0, 1, 1, 0], [0, 1, 1, 0], [0, 0, 0, 0]]
