"""The recipes, and the crop windows that they draw. Both backends are given the same windows."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep.core.errors import UsageError, require_choice, require_whole
from dataprep.core.imaging import crops
from dataprep.readers.draws import Indexes, key_of, uniforms


@dataclass(frozen=True)
class Recipe:
    """`mean` and `std` are RGB on the scale of 0 to 255. `resize` is the shorter side in evaluation."""

    area: tuple[float, float]
    aspect: tuple[float, float]
    tries: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    layout: str
    size: int = 224
    resize: int = 256
    flip: bool = True

    def __post_init__(self) -> None:
        require_choice("layout", self.layout, ("NHWC", "NCHW"))
        require_whole("size", self.size, 1)
        require_whole("resize", self.resize, self.size)
        require_whole("tries", self.tries, 1)
        for name, most in (("area", 1), ("aspect", math.inf)):
            if np.shape(span := getattr(self, name)) != (2,) or not 0 < span[0] <= span[1] <= most:
                raise UsageError(f"{name} must be a least and a greatest value in (0, {most}], not {span!r}.")
        if np.shape(self.mean) != (3,) or np.shape(self.std) != (3,) or min(self.std) <= 0:
            raise UsageError("mean and std must have three values each, and std's must be above 0.")

    def refuse_fractions(self) -> None:
        """torchvision's numbers are for pixels from 0 to 1."""
        if max(self.std) < 1 or 0 < min(self.mean) <= max(self.mean) < 1:
            scaled = (
                f"{name}={tuple(round(float(each) * 255, 3) for each in values)}"
                for name, values in (("mean", self.mean), ("std", self.std))
                if max(values) <= 1
            )
            raise UsageError(
                "mean and std are on the scale of 0 to 255, and these are fractions.",
                remedy=f"Give {' and '.join(scaled)}.",
            )


_IMAGENET_MEAN, _IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_RECIPES = {
    "nvidia": Recipe((0.1, 1), (0.8, 1.25), 100, (121, 115, 100), (70, 68, 71), "NHWC"),
    "oneflow": Recipe((0.08, 1), (0.75, 1.333), 10, (123.68, 116.779, 103.939), (58.393, 57.12, 57.375), "NCHW"),
    "torchvision": Recipe((0.08, 1), (3 / 4, 4 / 3), 10, _IMAGENET_MEAN, _IMAGENET_STD, "NCHW"),
}


def make_recipe(name: str, overrides: dict[str, Any]) -> Recipe:
    """A `size` with no `resize` keeps the recipe's proportion between them."""
    require_choice("recipe", name, _RECIPES)
    recipe, given = _RECIPES[name], {key: value for key, value in overrides.items() if value is not None}
    if "size" in given:
        require_whole("size", given["size"], 1)
        given.setdefault("resize", round(given["size"] * recipe.resize / recipe.size))
    return dataclasses.replace(recipe, **given)


def central_windows(recipe: Recipe, sizes: Indexes) -> Indexes:
    """Top, left, height and width: what resizing the shorter side and cropping the centre would keep."""
    sides = np.maximum(1, np.rint(sizes.min(1, keepdims=True) * recipe.size / recipe.resize)).astype(np.int64)
    return np.hstack([(sizes - sides) // 2, sides, sides])


def random_windows(
    recipe: Recipe, sizes: Indexes, seed: int, epoch: int, indexes: Indexes
) -> tuple[Indexes, NDArray[np.bool_]]:
    """Windows and flips. The first try that fits is taken; if none does, the widest allowed central window."""
    if crops.IS_COMPILED:
        terms = (tuple(recipe.area), tuple(recipe.aspect), recipe.tries, recipe.flip)
        return crops.drawn_windows(terms, key_of("draws", seed, epoch), indexes, sizes)
    draws = uniforms(seed, epoch, indexes, 3 + 2 * recipe.tries)
    areas = sizes.prod(1, keepdims=True) * (recipe.area[0] + draws[:, 3::2] * (recipe.area[1] - recipe.area[0]))
    aspects = recipe.aspect[0] * (recipe.aspect[1] / recipe.aspect[0]) ** draws[:, 4::2]
    tries = np.maximum(1, np.rint(np.sqrt(np.stack([areas / aspects, areas * aspects], 2))))
    fits = (tries <= sizes[:, None]).all(2)
    found = fits.any(1, keepdims=True)

    heights, widths = sizes.T
    widest = np.stack(
        [np.minimum(heights, widths / recipe.aspect[0]), np.minimum(widths, heights * recipe.aspect[1])], 1
    )
    extents = np.where(found, tries[np.arange(len(sizes)), fits.argmax(1)], np.maximum(1, np.rint(widest))).astype(
        np.int64
    )
    corners = np.where(found, draws[:, 1:3] * (sizes - extents + 1), (sizes - extents) // 2).astype(np.int64)
    return np.hstack([corners, extents]), (draws[:, 0] < 0.5) & recipe.flip
