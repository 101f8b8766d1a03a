"""Class and size histograms."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from dataprep.core.text import counted
from dataprep.indexers.meaning import label_of, text_of, unprefixed
from dataprep.indexers.split import Split
from dataprep.reports.page.markup import Markup, css_colour, tag

_MOST_RECORDS = 5000
_MOST_CLASSES = 12
_BINS = 14
_PLAIN_KEYS = ("width", "height", "class/label", "label", "object/class/label", "object/class/text", "object/area")
_KEYS = frozenset(prefix + key for prefix in ("", "image/") for key in _PLAIN_KEYS)


def spread(total: int, most: int) -> list[int]:
    """Positions, evenly apart."""
    count = min(total, most)
    return [number * total // count for number in range(count)]


def histograms(split: Split, dataset: str, names: dict[int, str]) -> Iterator[Markup]:
    if split.manifest and dataset in ("inria", "volumes"):
        entry = split.manifest.splits[split.name]
        for statistics in entry.statistics.values():
            if statistics.classes:
                yield _classes(
                    "Pixels by class" if dataset == "inria" else "Voxels by class", statistics.classes, names
                )
        sides = [max(tile["height"], tile["width"]) for tile in entry.details.get("tiles", {}).values()]
        sides += [max(volume["shape"]) for volume in entry.details.get("volumes", {}).values()]
        things, unit = ("tiles", "px") if dataset == "inria" else ("volumes", "voxels")
        yield _sizes(f"Longest side of {counted(len(sides), things)}", sides, unit)
        return
    labels, sides, objects, names = Counter[int](), [], list[float](), dict(names)
    positions = spread(len(split), _MOST_RECORDS)
    for record in (unprefixed(split.read(position, _KEYS)) for position in positions):
        own = np.atleast_1d(record.get("object/class/label", ()) if dataset == "coco" else label_of(record)).tolist()
        labels.update(own)
        names |= {label: text_of(text) for label, text in zip(own, record.get("object/class/text", ()), strict=False)}
        objects += [area**0.5 for area in np.asarray(record.get("object/area", ())).tolist() if 0 <= area < np.inf]
        if isinstance(record.get("width"), int) and isinstance(record.get("height"), int):
            sides.append(max(record["width"], record["height"]))
    scope = f", in {len(positions):,} records" if len(positions) < len(split) else ""
    if labels:
        yield _classes(("Objects" if dataset == "coco" else "Images") + f" by class{scope}", labels, names)
    for title, values in (("Longest side of an image", sides), ("Side of an object (root of its area)", objects)):
        if values:
            yield _sizes(title + scope, values, "px")


def _classes(title: str, counts: dict[int, int], names: dict[int, str]) -> Markup:
    ranked = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
    rows = [
        (
            tag("span", name := names.get(label, str(label)), title=name),
            tag("div", tag("i", style=f"width:{100 * count / ranked[0][1]:.1f}%;background:{css_colour(label)}")),
            tag("small", f"{count:,}"),
        )
        for label, count in ranked[:_MOST_CLASSES]
    ]
    rest = ranked[_MOST_CLASSES:]
    note = tag("p", f"and {len(rest):,} more, with up to {rest[0][1]:,} each") if rest else ""
    return tag("div", tag("h3", title), tag("div", rows, class_="bars"), note, class_="chart")


def _sizes(title: str, values: Sequence[float], unit: str) -> Markup:
    low, high = int(min(values)), int(max(values))
    step = -(-(high - low + 1) // _BINS)
    counts = Counter((int(value) - low) // step for value in values)
    columns = [
        tag(
            "i",
            title=f"{low + number * step:,} to {low + (number + 1) * step - 1:,}: {counts[number]:,}",
            style=f"height:{100 * counts[number] / max(counts.values()):.1f}%",
            class_="" if counts[number] else "none",
        )
        for number in range(max(counts) + 1)
    ]
    axis = [tag("small", f"{side:,} {unit}") for side in dict.fromkeys((low, high))]
    return tag(
        "div", tag("h3", title), tag("div", columns, class_="columns"), tag("div", axis, class_="axis"), class_="chart"
    )
