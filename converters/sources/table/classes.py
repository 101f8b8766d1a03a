"""The classes' order, and names that look like slips."""

import re
import unicodedata
from collections.abc import Callable, Collection

from dataprep.converters.sources.table.values import MISSING, WHOLE
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.raw.accounting import warn
from dataprep.core.text import abridged


def number_classes(names: Collection[str], first_label: int) -> dict[str, ClassEntry]:
    """Whole numbers in numeric order, and other names as folders of those names would be."""
    ordered = sorted(names)
    if all(map(WHOLE.fullmatch, names)):
        ordered.sort(key=int)
    return {name: ClassEntry(label, name, name) for label, name in enumerate(ordered, first_label)}


def judge_names(names: Collection[str], trained: Collection[str], place: Callable[[str], str]) -> None:
    """`A` and `a` may well be two classes, so nothing is merged. `place` says where a name first stands."""

    def listed(some: Collection[str]) -> str:
        shown = [f"{name!r} ({place(name)})" for name in sorted(some)[:3]]
        return abridged([*shown, *sorted(some)[3:]], 3)

    alike: dict[str, list[str]] = {}
    for name in sorted(names):
        plain = re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).rstrip(".")
        alike.setdefault(str(int(plain)) if WHOLE.fullmatch(plain) else plain, []).append(name)
    if groups := [group for group in alike.values() if len(group) > 1]:
        more = f" So it is for {len(groups) - 1:,} more." if groups[1:] else ""
        warn(f"These look alike, and are classes of their own: {listed(groups[0])}.{more} Spell them one way.")
    if blanks := [name for name in names if name.lower() in MISSING - {"none"}]:
        warn(f"These are taken as classes: {listed(blanks)}. If the label is missing, empty the cell.")
    words = [name for name in names if not WHOLE.fullmatch(name)]
    if words and 2 * len(words) < len(names):
        warn(f"The classes are whole numbers but for {listed(words)}, so they are in the order of text. Correct that.")
    if trained and (untrained := set(names) - set(trained)):
        warn(f"train lacks these classes, and they get labels too: {listed(untrained)}.")
