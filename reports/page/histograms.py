"""Class and size histograms."""

from collections import Counter
from collections.abc import Mapping, Sequence

from dataprep.core.text import abridged, percent
from dataprep.kinds.cards import Bars, Chart, Legend, Names
from dataprep.reports.page.markup import Markup, css_colour, tag

_MOST_CLASSES = 12
_BINS = 14


def chart_markup(chart: Chart) -> str:
    """Nothing for a chart with no values."""
    if isinstance(chart, Bars):
        return _classes(*chart) if chart.counts else ""
    if isinstance(chart, Legend):
        return _legend(*chart)
    return _sizes(*chart) if chart.values else ""


def _classes(title: str, counts: Mapping[int, int], names: Names) -> Markup:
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


def _legend(title: str, counts: Mapping[int, int], names: Names, ignored: int) -> Markup:
    """The largest share comes first."""
    total = sum(counts.values()) + ignored
    rows = [
        (f"background:{css_colour(label)}", names.get(label, str(label)), f"label {label}", count)
        for label, count in sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
    ]
    rows += [("", "ignored", "not tinted", ignored)] if ignored else []
    entries = [
        tag("div", tag("i", style=style), tag("span", name), tag("small", percent(count, total)), title=hint)
        for style, name, hint, count in rows
    ]
    absent = [name for label, name in names.items() if label not in counts]
    note = tag("p", f"No pixel of {abridged(absent, _MOST_CLASSES)}") if absent else ""
    return tag("div", tag("h3", title), tag("div", entries, class_="legend"), note, class_="chart")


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
