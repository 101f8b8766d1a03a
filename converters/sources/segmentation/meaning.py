"""What the masks' values and colours mean. It is decided once, from the list of classes and from all masks."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Literal, NamedTuple

from dataprep.converters.pipeline.earlier import Earlier
from dataprep.converters.pipeline.source import ChosenClass
from dataprep.converters.sources.segmentation.class_maps import ClassMap, Contents, Mark, described
from dataprep.converters.sources.segmentation.class_tables import FLAG, Row, Table
from dataprep.converters.sources.segmentation.masks import value_text
from dataprep.converters.sources.segmentation.recalling import ONLY_TWO_VALUES, recalled_table
from dataprep.core.errors import DataError, UsageError
from dataprep.core.limits import MAX_MASK_COLOURS
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.raw.accounting import assume
from dataprep.core.text import abridged, counted, folded
from dataprep.kinds.segmentation_records import NODATA, WIDE_NODATA

MaskBy = Literal["auto", "values", "colours"]

_IGNORE, _BY = "--ignore", "--mask-by"


class Wishes(NamedTuple):
    """`ignore` has values, colours and names. Unless it has `none`, they add to what is ignored anyway."""

    ignore: Sequence[str]
    reduce_zero_label: bool
    mask_by: MaskBy
    choose: Callable[[Sequence[ClassEntry]], Sequence[ChosenClass]] | None
    join: Callable[[Sequence[ClassEntry]], Mapping[ClassEntry, ClassEntry]] | None = None
    earlier: Earlier | None = None


class Meaning(NamedTuple):
    """`ignored` has the raw values and colours that are no class, and `colours` the colour of each raw value."""

    classes: tuple[ClassEntry, ...]
    masks: ClassMap
    ignored: list[str]
    colours: dict[str, str]


def decide(masks: Sequence[Contents], listed: Table | None, wishes: Wishes) -> Meaning:
    """Raises DataError where the masks leave it open."""
    marks = Counter[Mark]()
    for mask in masks:
        marks.update(mask.counts)
    is_recalled = listed is None and wishes.earlier is not None
    if wishes.earlier and listed is None:
        listed = recalled_table(
            wishes.earlier, {int(mark.value) for mark in marks if mark.value and mark.value.isdigit()}
        )
    by_colour, seen = _is_by_colour(masks, marks, listed, wishes.mask_by), Counter[str]()
    for mark, count in marks.items():
        seen[mark.key(by_colour)] += count
    table = _for_black_and_white(listed, seen, wishes) if listed else _table_of_values(masks, seen, wishes)
    asked = _asked(wishes, table)
    usual = set() if "none" in wishes.ignore else _usually_ignored(masks, seen, listed and table, asked)
    labels = _labels(table, usual, asked, wishes.reduce_zero_label, listed is not None and not is_recalled)
    in_colour = bool(seen) and all(key[0] == "#" for key in seen)
    rows = {
        ClassEntry(label, row.name, row.colour if in_colour and row.colour else str(row.value)): row
        for row, label in labels.items()
    }
    classes = tuple(sorted(rows, key=lambda entry: entry.label))
    if wishes.choose:
        chosen, by_id = wishes.choose(classes), {entry.source_id: row for entry, row in rows.items()}
        classes = tuple(
            ClassEntry(label, name, "+".join(source_id for source_id, _ in members) or name)
            for label, (name, members) in enumerate(chosen)
        )
        labels = {by_id[own]: label for label, (_, members) in enumerate(chosen) for own, _ in members if own in by_id}
    if wishes.join:
        moved = wishes.join(classes)
        numbers = {entry.label: moved[entry].label for entry in classes}
        classes, labels = tuple(moved.values()), {row: numbers[label] for row, label in labels.items()}
    ignore = NODATA if all(entry.label < NODATA for entry in classes) else WIDE_NODATA
    stored = dict.fromkeys(sorted({"nan", *usual, *asked}), ignore)
    for row in table.rows:
        stored[str(row.value)] = label = labels.get(row, ignore)
        if row.colour and stored.setdefault(row.colour, label) != label and row.colour in seen:
            raise DataError(f"{table.origin} has two classes for the colour {row.colour}.", remedy="Correct it.")
    remedy = f"add it to {table.origin if listed and not table.is_official else FLAG}, or give it to {_IGNORE}"
    ignored = sorted((key for key in seen if stored.get(key) == ignore), key=lambda key: (len(key), key))
    colours = {str(row.value): row.colour for row in table.rows if row.colour}
    return Meaning(classes, ClassMap(stored, by_colour, ignore, remedy), ignored, colours)


def _is_by_colour(masks: Sequence[Contents], marks: Counter[Mark], table: Table | None, wish: MaskBy) -> bool:
    """For pixels that have both. A tool that shrinks PNGs makes RGB masks gray, or gives each a palette of its own."""
    if wish != "auto":
        return wish == "colours"
    if not table or not any(row.colour for row in table.rows):
        _require_one_palette(masks)
        return False
    values, colours = {str(row.value): row for row in table.rows}, {row.colour: row for row in table.rows if row.colour}
    both = {mark: count for mark, count in marks.items() if mark.value and mark.colour}
    by_value = sum(count for mark, count in both.items() if mark.value in values)
    by_colour = sum(count for mark, count in both.items() if mark.colour in colours)
    differs = any(values.get(mark.value or "") != colours[mark.colour] for mark in both if mark.colour in colours)
    if differs and by_colour >= by_value:
        if by_colour == by_value:
            assume("masks", f"The colours of gray and palette masks count, as {table.origin} has them", _BY)
        return True
    _require_one_palette(masks)
    if differs and any(mask.has_palette for mask in masks):
        assume("masks", f"A palette's indexes count, although its colours are not those of {table.origin}", _BY)
    return False


def _require_one_palette(masks: Sequence[Contents]) -> None:
    """A gray palette must also agree with the masks that are plain gray."""
    shown = {colour or "" for mask in masks if mask.has_palette for _, colour in mask.counts}
    are_gray = bool(shown) and all(colour[1:] == colour[1:3] * 3 for colour in shown)
    first: dict[str | None, tuple[str | None, str]] = {}
    for mask in masks:
        for value, colour in mask.counts if mask.has_palette or are_gray else ():
            if value and colour and (known := first.setdefault(value, (colour, mask.name)))[0] != colour:
                raise DataError(
                    f"The palettes differ: index {value} is {known[0]} in {known[1]}, and {colour} in {mask.name}.",
                    remedy=f"Give {_BY} values if the indexes are the classes, or {_BY} colours with {FLAG}.",
                )


def _table_of_values(masks: Sequence[Contents], seen: Counter[str], wishes: Wishes) -> Table:
    """With no list, every whole number from 0 is a class, named by itself."""
    coloured = [
        mask.name for mask in masks if wishes.mask_by == "colours" or any(not mark.value for mark in mask.counts)
    ]
    if 2 * len(coloured) > len(masks):
        colours = described(((key, count) for key, count in seen.most_common() if key[0] == "#"), 12)
        raise DataError(
            f"Masks such as {coloured[0]} are in colour, and RAW has no table of colours. They have {colours}.",
            remedy=f"Give {FLAG} a file with lines such as 'road,128,64,128', "
            "a list such as '#000000=background,#804080=road', or voc.",
        )
    if lossy := [mask.name for mask in masks if mask.is_lossy]:
        raise DataError(
            f"These masks are JPEGs, whose compression invents values: {abridged(lossy, 3)}.",
            remedy=f"Save them as PNG with only the classes' values. If they are exact, list those with {FLAG}.",
        )
    if len(values := sorted(int(key) for key in seen if key.isdigit())) > MAX_MASK_COLOURS:
        problem = f"The masks have {len(values):,} different values, over the limit of {MAX_MASK_COLOURS:,} classes."
        raise DataError(problem, remedy="Check that they hold classes, and not objects' numbers.")
    return Table(tuple(Row(value, str(value)) for value in values), "the masks")


def _for_black_and_white(table: Table, seen: Collection[str], wishes: Wishes) -> Table:
    if {*seen} == {"0", "255"} and [row.value for row in table.rows] == [0, 1] and "255" not in wishes.ignore:
        assume("masks", f"They have only 0 and 255, so 255 is {table.rows[1].name}", FLAG)
        return table._replace(rows=(table.rows[0], table.rows[1]._replace(value=255)), counts_up=True)
    return table


def _asked(wishes: Wishes, table: Table) -> set[str]:
    """The values and colours that the user wants ignored. A class is there by its value."""
    asked = set[str]()
    for word in wishes.ignore:
        if re.fullmatch(r"(?i)[-+]?(\d+\.?\d*(e[-+]?\d+)?|nan|inf)", word):
            asked.add(value_text(float(word)))
        elif rows := [row for row in table.rows if folded(word) in (folded(row.name), row.colour)]:
            asked.update(str(row.value) for row in rows)
        elif re.fullmatch("#[0-9a-fA-F]{6}", word):
            asked.add(word.lower())
        elif word != "none":
            raise UsageError(
                f"{_IGNORE} has {word!r}, which is no value, no colour such as '#000000', and no class's name.",
                remedy=f"The classes are {abridged(row.name for row in table.rows)}.",
            )
    return asked


def _usually_ignored(masks: Sequence[Contents], seen: Counter[str], table: Table | None, asked: set[str]) -> set[str]:
    """What the list, the files' own nodata values and custom say is no class."""
    named = {str(row.value) for row in table.rows} if table else set()
    ignored = set(map(str, table.ignored)) if table else set()
    numbers = sorted(int(key) for key in seen if key.isdigit())
    declaring = Counter(
        mask.declared for mask in masks if mask.declared and any(mark.value == mask.declared for mark in mask.counts)
    )
    for value in sorted(key for key in declaring if key in seen and key not in {"nan", *asked, *ignored}):
        by = counted(declaring[value], "masks")
        if value in named or (not table and value == "0" and len(numbers) == 2):
            assume("masks", f"{value} is a class, although it is declared nodata by {by}", _IGNORE)
            named.add(value)
        elif not table and numbers == [0, int(value) if value.isdigit() else -1]:
            raise _unclear(value, f"it is declared nodata by {by}, but no other value than 0 could be a class")
        else:
            assume("masks", f"{value} is no class, since it is declared nodata by {by}", _IGNORE)
            ignored.add(value)
    top = WIDE_NODATA if numbers and numbers[-1] > NODATA and (not table or numbers[-1] == WIDE_NODATA) else NODATA
    for custom in {top, NODATA} if [each for each in numbers if each > NODATA] == [WIDE_NODATA] else {top}:
        if str(custom) in named | ignored | asked or custom not in numbers:
            continue
        others = [each for each in numbers if each < custom and str(each) not in ignored]
        if not table and others == [0]:
            assume("masks", f"{ONLY_TWO_VALUES} {custom}, so {custom} is a class", _IGNORE)
            continue
        if not table and custom == NODATA and (doubt := _doubt_of_255(masks, others, seen)):
            raise _unclear("255", doubt)
        if not (table and table.is_official):
            assume("masks", f"{custom} is no class, as is the custom", _IGNORE)
        ignored.add(str(custom))
    return ignored


def _doubt_of_255(masks: Sequence[Contents], others: list[int], seen: Counter[str]) -> str | None:
    if others == [0, 1] and not any({"1", "255"} <= {mark.value for mark in mask.counts} for mask in masks):
        return "some have 0 and 1, others 0 and 255, and none has both"
    if others and others[-1] >= 64 and 8 * len(others) <= others[-1]:
        return f"the other values, {abridged(others)}, are spread like shades of gray"
    if others and others[-1] > 200 and seen["255"] > sum(seen[str(each)] for each in others if each):
        return f"it is more common than all {len(others) - 1} values between it and 0, as if edges had been smoothed"
    return None


def _unclear(value: str, doubt: str) -> DataError:
    return DataError(
        f"It is unclear whether {value} is a class in the masks: {doubt}.",
        remedy=f"Give {_IGNORE} {value} if it marks pixels with no label, or {_IGNORE} none if it is a class.",
    )


def _labels(table: Table, usual: set[str], asked: set[str], reduces: bool, is_listed: bool) -> dict[Row, int]:
    """A class keeps its value as its label wherever it can. What the user ignores moves no other class."""
    rows = [row for row in table.rows if str(row.value) not in usual]
    if table.counts_up:
        labels = {row: label for label, row in enumerate(rows)}
    elif reduces and is_listed and rows and rows[0].value == 0 and not _names_zero(rows[0]):
        raise UsageError(
            f"--reduce-zero-label would drop {rows[0].name!r}, which has the value 0 in {table.origin}.",
            remedy=f"Start the list with background, or give the first value, as in {FLAG} 1={rows[0].name},NEXT.",
        )
    else:
        labels = {row: row.value - reduces for row in rows if row.value or not reduces}
    labels = {row: label for row, label in labels.items() if str(row.value) not in asked}
    if labels and not 0 <= min(labels.values()) <= max(labels.values()) < (
        NODATA if len(labels) <= NODATA else WIDE_NODATA
    ):
        labels = {row: label for label, row in enumerate(sorted(labels))}
        if not is_listed and len(labels) > 2:
            assume("labels", f"The values {abridged(row.value for row in labels)} become labels from 0", "--classes")
    return labels


def _names_zero(row: Row) -> bool:
    return bool(re.search(r"(?i)background|^bg$|ignore|void|unlabel|no.?data|unknown|other|none|^0$", row.name))
