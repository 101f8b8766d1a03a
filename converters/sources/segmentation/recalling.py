"""What the masks' values meant in a finished output, for new masks that come with no list of classes."""

from collections.abc import Collection

from dataprep.converters.choices.known_classes import unclear_number
from dataprep.converters.pipeline.earlier import Earlier
from dataprep.converters.sources.segmentation.class_tables import Row, Table
from dataprep.core.errors import DataError
from dataprep.core.text import abridged

ONLY_TWO_VALUES = "They have only 0 and"


def recalled_table(earlier: Earlier, seen: Collection[int]) -> Table:
    """A few masks show only some values, and a guess from those alone could give 255 another meaning."""
    manifest = earlier.manifest
    details = [split.details for split in manifest.splits.values()]
    colours = {value: colour for each in details for value, colour in each.get("colours", {}).items()}
    values = {colour: value for value, colour in colours.items()}
    chosen = manifest.options.get("chosen_classes")
    members = (
        [each for _, own in chosen for each in own] if chosen else [(e.source_id, e.name) for e in manifest.classes]
    )
    rows = dict[int, str]()
    for key, name in members:
        first = rows.setdefault(int(value), name) if (value := values.get(key, key)).isdigit() else name
        if first != name and int(value) in seen and not earlier.is_audit:
            raise unclear_number(value, [first, name])
    was_guessed = any(guess.statement.startswith(ONLY_TWO_VALUES) for guess in manifest.assumed)
    if was_guessed and not earlier.is_audit and (top := max(rows, default=0)) >= 255 and (more := {*seen} - {*rows}):
        raise DataError(
            f"{top} is a class in the output only because its masks had no other value than 0. The new masks have "
            f"{abridged(map(str, sorted(more)))}, so {top} may mean 'no label' in them.",
            remedy="Give them the old masks' values, or convert everything anew with --overwrite and --ignore.",
        )
    ignored = {values.get(key, key) for each in details for key in each.get("mask_nodata", ())}
    numbers = {int(key) for key in ignored if key.isdigit()}
    rows |= {value: str(value) for value in numbers if str(value) in colours}
    if chosen or all(name == str(value) for value, name in rows.items()):  # With no names, any value is a class.
        rows |= {value: str(value) for value in seen if value not in (*rows, *numbers, 255, 65_535)}
    listed = tuple(Row(value, rows[value], colours.get(str(value))) for value in sorted(rows))
    return Table(listed, "the classes of the output", ignored=frozenset(numbers))
