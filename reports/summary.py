"""The short account of a finished conversion."""

from collections.abc import Iterator, Sequence

from dataprep.core.model.account import account_lines
from dataprep.core.model.manifest import ClassEntry, Manifest, SplitEntry
from dataprep.core.model.statistics import Statistics
from dataprep.core.text import abridged, counted, format_size, percent, printable
from dataprep.formats.registry import get_format
from dataprep.kinds.registry import kind_of

_MOST_SHARES, _LONGEST_NAME = 200, 32


def summarize(manifest: Manifest) -> str:
    """For each split: its size, how found, written and skipped add up, and repairs and skips by reason.

    Then the classes, what was assumed, and what was not used.
    """
    lines = [line for name, split in manifest.splits.items() for line in _split_lines(manifest, name, split)]
    lines += _class_lines(manifest)
    lines += account_lines(manifest.assumed, manifest.unused)
    return "\n".join(map(printable, lines))


def _class_lines(manifest: Manifest) -> Iterator[str]:
    if not (classes := manifest.classes):
        return
    masks = {
        name: mask
        for name, split in manifest.splits.items()
        if "ignore" in split.details and (mask := split.statistics.get("mask")) and mask.classes
    }
    if masks:
        yield from _share_lines(classes, masks)
        return
    yield f"{counted(len(classes), 'classes')}: {abridged(entry.name for entry in classes)}"
    if all(entry.name.removeprefix("-").isdigit() for entry in classes):  # Such a name is easily taken for the label.
        yield f"  Their labels in the shards: {abridged(entry.label for entry in classes)}"
        if kind_of(manifest).label_keys and (first := get_format(manifest.format).conventions.first_label):
            reader = kind_of(manifest).reader.rpartition(":")[2]
            yield f"  Their labels from {reader}: {abridged(entry.label - first for entry in classes)}"


def _share_lines(classes: Sequence[ClassEntry], masks: dict[str, Statistics]) -> Iterator[str]:
    """A table of each class's share of each split's pixels."""
    counts = {name: mask.classes or {} for name, mask in masks.items()}
    totals = [sum(counts[name].values()) + mask.nodata for name, mask in masks.items()]
    rows = [(str(each.label), each.name, [own.get(each.label, 0) for own in counts.values()]) for each in classes]
    rows, rest = rows[:_MOST_SHARES], len(rows) - _MOST_SHARES
    if any(ignored := [mask.nodata for mask in masks.values()]):
        rows.append(("", "ignored", ignored))
    table = [("label", "class", list(masks))]
    table += [(label, _shortened(name), list(map(percent, pixels, totals))) for label, name, pixels in rows]
    width, cell = max(len(name) for _, name, _ in table), max(6, *map(len, masks))
    yield f"{counted(len(classes), 'classes')}, by their share of the pixels:"
    for label, name, shares in table:
        yield f"  {label:>5}  {name:<{width}}" + "".join(f"  {share:>{cell}}" for share in shares)
    if rest > 0:
        yield f"  dataprep preview shows the other {rest:,}."


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..."


def _split_lines(manifest: Manifest, name: str, split: SplitEntry) -> Iterator[str]:
    size = sum(manifest.files[file].size for shard in split.shards for file in shard.files)
    yield f"{name}: {counted(split.records, 'records')} in {counted(len(split.shards), 'shards')}, {format_size(size)}"
    tally = split.tally
    rows = [
        (unit, found, tally.written.get(unit, 0), tally.skipped.get(unit, 0)) for unit, found in split.found.items()
    ]
    width = max(len(f"{found:,}") for found in split.found.values())
    for unit, found, written, skipped in rows:
        yield f"  {unit:<13} {found:>{width},} found = {written:>{width},} written + {skipped:,} skipped"
    for title, reasons in (("repairs", tally.repairs), ("skips", tally.skips)):
        if reasons:
            yield f"  {title:<13} " + ", ".join(f"{count:,} {reason}" for reason, count in sorted(reasons.items()))
    if tally.repairs or tally.skips:
        yield f"  Each is named in {split.ledger}."
    if channels := split.details.get("channels"):
        yield f"  {'channels':<13} {abridged(channels, 12)}"
    yield from (f"  {title:<13} {text}" for title, text in kind_of(manifest).summary(split.details))
    for field, statistics in split.statistics.items():
        if not (statistics.classes and "ignore" in split.details):  # Those shares follow the splits, by name.
            yield f"  {field:<13} {_describe(statistics)}{_left_out(statistics)}"
    if official := split.details.get("official"):
        met = (split.records, official["classes_found"]) == (official["records"], official["classes"])
        shortfall = f"; this has {split.records:,} in {official['classes_found']:,}"
        yield (
            f"  Official {official['name']} counts are {'met' if met else 'NOT met'}: "
            f"{official['records']:,} images in {official['classes']:,} classes{'' if met else shortfall}."
        )
    if hint := get_format(manifest.format).usage_hint(name, len(split.shards)):
        yield f"  {hint}"


def _left_out(statistics: Statistics) -> str:
    counts = (("nodata", statistics.nodata), ("NaN or infinite", statistics.non_finite))
    listed = " and ".join(f"{count:,} {what}" for what, count in counts if count)
    return f"; not counting {listed}" if listed else ""


def _describe(statistics: Statistics) -> str:
    if statistics.classes:
        total = sum(statistics.classes.values())
        return abridged((f"{count / total:.1%} are {value}" for value, count in statistics.classes.items()), 6)
    mean, std = (
        abridged(("none" if value is None else f"{value:.4g}" for value in values), 6)
        for values in (statistics.mean, statistics.std)
    )
    return f"mean {mean}; deviation {std}"
