"""What the masks' values meant in a finished output, for new masks that come with no list of classes."""

from collections.abc import Collection

from dataprep.converters.sources.segmentation.class_tables import Row, Table
from dataprep.core.model.manifest import Manifest


def recalled_table(manifest: Manifest, seen: Collection[int]) -> Table:
    """A few masks show only some values, and a guess from those alone could give 255 another meaning."""
    details = [split.details for split in manifest.splits.values()]
    colours = {value: colour for each in details for value, colour in each.get("colours", {}).items()}
    values = {colour: value for value, colour in colours.items()}
    chosen = manifest.options.get("chosen_classes")
    members = (
        [each for _, own in chosen for each in own] if chosen else [(e.source_id, e.name) for e in manifest.classes]
    )
    rows = {int(value): name for key, name in members if (value := values.get(key, key)).isdigit()}
    ignored = {values.get(key, key) for each in details for key in each.get("mask_nodata", ())}
    numbers = {int(key) for key in ignored if key.isdigit()}
    rows |= {value: str(value) for value in numbers if str(value) in colours}
    if chosen or all(name == str(value) for value, name in rows.items()):  # With no names, any value is a class.
        rows |= {value: str(value) for value in seen if value not in (*rows, *numbers, 255, 65_535)}
    listed = tuple(Row(value, rows[value], colours.get(str(value))) for value in sorted(rows))
    return Table(listed, "the classes of the output", ignored=frozenset(numbers))
