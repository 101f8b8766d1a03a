"""The C copies against NumPy's own, for every direction and size of value."""

import itertools

import numpy as np
import pytest

from dataprep.core.imaging import rows

SHAPES = [(1, 1, 1), (2, 1, 7), (3, 5, 8), (2, 300, 19), (2, 0, 3)]


@pytest.fixture(params=["C", "NumPy"], autouse=True)
def _either_way(request, monkeypatch):
    assert rows._rows is not None
    if request.param == "NumPy":
        monkeypatch.setattr(rows, "_rows", None)


def views(shape, dtype, steps):
    """Of random bytes, with a margin around them."""
    size = 4 * np.prod(np.add(shape, 2)) * np.dtype(dtype).itemsize
    whole = np.random.default_rng(0).integers(0, 256, size, np.uint8).view(dtype).reshape(*np.add(shape[:2], 2), -1)
    for down, across, along in itertools.product((1, -1), (1, -1), steps):
        yield whole[1:-1, 1:-1, 1 : 1 + abs(along) * shape[2]][::down, ::across, ::along]


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8", "c16"])
def test_copying(dtype):
    for shape, step in itertools.product(SHAPES, (1, -1)):
        for source in views(shape, dtype, (1, -1, 3)):
            memory, expected = np.zeros((2, *np.add(shape, 2)), dtype)
            rows.copy_rows(memory[1:-1, 1:-1, 1:-1][::step, :, ::step], source)
            expected[1:-1, 1:-1, 1:-1][::step, :, ::step] = source
            assert memory.tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8", "c16"])
@pytest.mark.parametrize("width", [96, 97])
def test_copying_a_crop_that_is_too_large_for_the_cache(dtype, width):
    target = np.empty(shape := (64, 96, width), dtype)
    for source in list(views(shape, dtype, (1, -1)))[::3]:
        rows.copy_rows(target, source)
        assert target.tobytes() == source.tobytes()


@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "f8"])
def test_looking_up(dtype):
    for shape in SHAPES[:-1]:
        tables = np.random.default_rng(1).integers(0, 256, (shape[0], 256)).astype(dtype)
        for source in views(shape, "u1", (1, -1, 3, -3)):
            rows.look_up(result := np.empty(shape, dtype), source, tables)
            np.testing.assert_array_equal(result, [table[plane] for table, plane in zip(tables, source, strict=True)])


def test_arrays_that_do_not_fit_are_refused():
    from dataprep.core.imaging._rows import copy_rows

    small, wide = np.zeros((2, 2, 2), "u1"), np.zeros((2, 2, 2), "f4")
    for arrays in [
        (small, small[:1]),
        (small, wide),
        (small[..., ::-1], small),
        (wide, small, wide),
        (small[0], small[0]),
    ]:
        with pytest.raises(ValueError, match="do not fit"):
            copy_rows(*arrays)
