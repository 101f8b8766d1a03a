"""Whether a preprocessed volume's grid and schemes are those that the options ask for."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from dataprep.kinds.volumes import Preprocessed, VolumeDetails, spacing_of

_TOWARDS = {"R": (1, 0, 0), "L": (-1, 0, 0), "A": (0, 1, 0), "P": (0, -1, 0), "S": (0, 0, 1), "I": (0, 0, -1)}


def grid_problems(volume: VolumeDetails, options: Mapping[str, Any]) -> Iterator[str]:
    done = volume["preprocessed"]
    sides, target = np.take(done["shape"], done["order"]), done.get("target_spacing")
    if options.get("spacing") != target and not (options.get("spacing") == "median" and target):
        yield f"it was resampled to {target}, and the options say {options.get('spacing')}"
    wanted = np.take(done["spacing"], done["order"]) * sides / target if target else sides
    if (abs(wanted.clip(min=1) - volume["shape"]) > 0.5 + 1e-9).any():
        yield f"its stored shape is {volume['shape']}, and its spacing gives {wanted.round(2).tolist()}"
    if "spacing" in done:
        extents = np.multiply(spacing_of(volume) or np.nan, volume["shape"])
        if not np.allclose(extents, np.take(done["spacing"], done["order"]) * sides, rtol=1e-6, atol=0):
            yield "its stored spacing does not give the source's extent"
    if "affine" in done and not _corners_meet(volume, done):
        yield "the manifest's affine does not put the stored volume's corners where the source has them"
    if "orient" in options:
        if not _points(volume["affine"], options["orient"]):
            yield f"its axes do not point towards {options['orient']}"
    elif done["order"] != [0, 1, 2] or any(done["flips"]):
        yield "its axes were swapped or flipped, and the options have no --orient"
    given, schemes = options.get("normalize", []), [how["scheme"] for how in done.get("normalization", ())]
    if not (
        schemes == given
        or (
            len(given) == 1
            and given[0] in schemes
            and set(schemes) <= ({"ct", "zscore", "none"} if given == ["ct"] else {*given})
        )
    ):
        yield f"it was normalised by {schemes}, and the options say {given}"


def _corners_meet(volume: VolumeDetails, done: Preprocessed) -> bool:
    for corner in itertools.product((False, True), repeat=3):
        there = np.ones(4)
        for is_far, axis, flip in zip(corner, done["order"], done["flips"], strict=True):
            there[axis] = done["shape"][axis] * (is_far != flip) - 0.5
        here = [*(np.multiply(volume["shape"], corner) - 0.5), 1]
        slack = 1e-6 * min(done["spacing"])
        if not np.allclose(np.dot(volume["affine"], here), np.dot(done["affine"], there), rtol=1e-9, atol=slack):
            return False
    return True


def _points(affine: list[list[float]], code: str) -> bool:
    steps = np.array(affine)[:3, :3]
    cosines = np.array([_TOWARDS[letter] for letter in code]) @ steps / np.linalg.norm(steps, axis=0)
    return all(abs(cosines[:, order]).trace() <= cosines.trace() + 1e-9 for order in itertools.permutations(range(3)))


def median_spacing(train: Sequence[Preprocessed]) -> list[float]:
    spacings = np.array([np.take(done["spacing"], done["order"]) for done in train])
    sides = np.median([np.take(done["shape"], done["order"]) for done in train], 0)
    target = np.median(spacings, 0)
    finest, middle, coarsest = np.argsort(target)
    if target[coarsest] > 3 * target[middle] and 3 * sides[coarsest] < min(sides[finest], sides[middle]):
        tenth = np.quantile(spacings[:, coarsest], 0.1)
        target[coarsest] = target[middle] + 1e-5 if tenth < target[middle] else tenth
    return [float(size) for size in target]
