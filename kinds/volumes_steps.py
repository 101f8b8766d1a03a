"""What preprocessing did, in words for the summary and the preview."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from dataprep.core.text import abridged

if TYPE_CHECKING:
    from dataprep.kinds.volumes import Normalization, Preprocessed


def sides(values: Iterable[float]) -> str:
    return " x ".join(f"{value:.4g}" if isinstance(value, float) else str(value) for value in values)


def shared_steps(done: "Preprocessed") -> Iterator[tuple[str, str]]:
    """The figures that all volumes of a dataset have in common, each after its title."""
    if "target_spacing" in done:
        yield "spacing", ",".join(f"{size:.7g}" for size in done["target_spacing"])
    if "normalization" in done:
        channels = list(map(_scheme, done["normalization"]))
        yield "normalized", abridged(channels if len(set(channels)) > 1 else channels[:1], 4)


def own_steps(done: "Preprocessed") -> Iterator[str]:
    spacing = f" of {sides(done['spacing'])}" if "spacing" in done else ""
    turned = ", reoriented" if done["order"] != [0, 1, 2] or any(done["flips"]) else ""
    yield f"from {sides(done['shape'])} voxels{spacing}{turned}"
    if "normalization" in done:
        yield abridged((how["scheme"] + _figures(how) for how in done["normalization"]), 4)


def _scheme(how: "Normalization") -> str:
    if how["scheme"] == "zscore":
        return "zscore per volume" + (" (the zeros around the body stay 0)" if how.get("masked") else "")
    return how["scheme"] + _figures(how)


def _figures(how: "Normalization") -> str:
    clip = "clipped to {:.5g} and {:.5g}, ".format(*how["clip"]) if "clip" in how else ""
    return "" if how["scheme"] == "none" else f" ({clip}mean {how['mean']:.5g}, deviation {how['std']:.5g})"
