"""From the user's list of classes to the classes of the data that it names."""

import difflib
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from dataprep.converters.choices.options import ClassList
from dataprep.core.errors import DataError, UsageError
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.raw.accounting import Accountant, accountant, accounting, leave, use, warn
from dataprep.core.raw.textfiles import PADDING, read_utf8, split_cells
from dataprep.core.raw.tree import file_blob
from dataprep.core.storage.paths import ONE_PATH, AnyPath, as_path, is_within, normalised, relative_name
from dataprep.core.text import abridged, counted, folded, storable

_log = logging.getLogger("dataprep")
_HEADING = re.compile(r"(?i)(class|category|label)?[ _]?(names?|list)?|classes|categories|labels|sep=.")


class Chosen(NamedTuple):
    """A class of the output. `members` are the data's classes in it, each as its source id and its name."""

    name: str
    members: list[tuple[str, str]]


class _Wish(NamedTuple):
    """`name` is None where the class keeps its own. `place` is for messages."""

    name: str | None
    words: list[str]
    place: str


class _Names:
    """A word names a class by its name, or else by its id in the raw data, or else in another letter case."""

    def __init__(self, classes: Sequence[ClassEntry]) -> None:
        self.classes = classes
        self._tables: list[dict[str, list[ClassEntry]]] = [{}, {}, {}, {}]
        for entry in classes:
            keys = entry.name, entry.source_id, _folded(entry.name), _folded(entry.name.partition(",")[0])
            for table, key in zip(self._tables, keys, strict=True):
                table.setdefault(key, []).append(entry)

    def find(self, word: str) -> list[ClassEntry]:
        keys = word, word, _folded(word), _folded(word)
        return next(filter(None, map(dict.get, self._tables, keys)), [])

    def nearest(self, word: str, cutoff: float) -> list[str]:
        close = difflib.get_close_matches(_folded(word), self._tables[3], 3, cutoff)
        return [self._tables[3][each][0].name for each in close]


def resolve(given: ClassList, classes: Sequence[ClassEntry], raw: AnyPath, encoding: str | None) -> list[Chosen]:
    names, file = _Names(classes), _file_of(given, raw)
    wishes = list(_wishes_in(file, raw, encoding, names) if file else _wishes(given, names))
    absent = [(word, wish) for wish in wishes for word in wish.words if not names.find(word)]
    if not wishes or (absent and (file is None or len(absent) == sum(len(wish.words) for wish in wishes))):
        raise UsageError(
            f"{file or '--classes'} names {'classes that the data lacks:' if wishes else 'no class.'}",
            [f"{wish.place}{word!r}{_hint(names.nearest(word, 0.5))}" for word, wish in absent],
            f"The data has {abridged(entry.name for entry in classes)}. "
            "Give names with commas between, or an existing file with one on each line.",
        )
    chosen, problems, taken, used_names = list[Chosen](), list[str](), set[ClassEntry](), set[str]()
    for wish in wishes:
        found = [entry for word in wish.words for entry in names.find(word)]
        name = storable(wish.name or (found[0].name if found else wish.words[0]))
        for word in wish.words:
            if len(namesakes := names.find(word)) > 1:
                ids = abridged(entry.source_id for entry in namesakes)
                problems.append(
                    f"{wish.place}{word!r} fits several classes; name one by its id, or merge them with +: {ids}"
                )
        if repeated := [entry.name for entry in found if entry in taken or found.count(entry) > 1]:
            problems.append(f"{wish.place}{repeated[0]!r} is listed twice, by its name or its id")
        elif name in used_names:
            problems.append(f"{wish.place}{name!r} is listed twice; give one of them another name, as in other=ID")
        taken.update(found)
        used_names.add(name)
        chosen.append(Chosen(name, [(entry.source_id, entry.name) for entry in found]))
    if problems:
        raise UsageError(f"{file or '--classes'} is unclear:", problems, "List each class once.")
    _tell_of_absent(absent, wishes[0], names, {entry.name for entry in classes if entry not in taken})
    return chosen


def _tell_of_absent(absent: list[tuple[str, _Wish]], first: _Wish, names: _Names, left_out: set[str]) -> None:
    """A misspelt name would lose a class, and a title would shift them all."""
    for word, wish in absent:
        if close := [name for name in names.nearest(word, 0.7) if name in left_out]:
            warn(f"{wish.place}no item has the class {word!r}, and a similar one is left out{_hint(close)}")
        elif wish is first and not wish.name:
            warn(f"{wish.place}no item has the class {word!r}, which gets the first label. Remove it if it is a title.")
    if absent:
        _log.info("%s with no item yet: %s.", counted(len(absent), "classes"), abridged(word for word, _ in absent))


def _hint(close: list[str]) -> str:
    return f"; did you mean {' or '.join(map(repr, close))}?" if close else ""


def _file_of(given: ClassList, raw: AnyPath) -> AnyPath | None:
    if not isinstance(given, ONE_PATH):
        return None
    if not isinstance(given, str) or "://" in given or os.path.isfile(given):
        if not (path := as_path(given)).is_file():
            raise DataError(f"There is no file {path}.", remedy="Check --classes.")
        return path
    return raw / given if given in accountant().files and (raw / given).is_file() else None


def _wishes_in(file: AnyPath, raw: AnyPath, encoding: str | None, names: _Names) -> Iterator[_Wish]:
    guesses = accountant().guesses
    with accounting(Accountant(guesses=guesses)):  # Its bare name may be another file's under RAW.
        lines = read_utf8(file_blob(file), encoding).decode().splitlines()
    if is_within(normalised(file), normalised(raw)):
        use([relative_name(normalised(file), normalised(raw))])
    is_first = True
    for number, line in enumerate(lines, 1):
        whole = line.strip().strip(PADDING)
        for text in [whole] if names.find(whole) else split_cells(line):
            if (is_first and _HEADING.fullmatch(text) and not names.find(text)) or line.lower().startswith("sep="):
                leave([f"{file.name}: {text!r}"], "Taken for a heading.", "lines")
            elif names.find(text) or not whole.startswith("#"):
                is_first = False
                yield _wish(text, names, f"{file.name}, line {number:,}: ")


def _wishes(given: ClassList, names: _Names) -> Iterator[_Wish]:
    if isinstance(given, Mapping):
        for name, words in given.items():
            yield _Wish(str(name), [words] if isinstance(words, str) else list(map(str, words)), "")
    elif isinstance(given, str):
        texts = [given] if names.find(given) else split_cells(given)
        yield from (_wish(text, names, "") for text in texts)
    elif isinstance(given, Iterable) and not isinstance(given, set | frozenset):
        yield from (_wish(str(text), names, "") for text in given)
    else:
        raise UsageError(f"classes must be a list in the order of the labels, or a file, not {given!r}.")


def _wish(text: str, names: _Names, place: str) -> _Wish:
    """A class of the data may have = or + in its name."""
    name, merges, rest = text.partition("=")
    if names.find(text) or not (merges and name.strip()):
        return _Wish(None, [text], place)
    words = [rest] if names.find(rest.strip()) else rest.split("+")
    return _Wish(name.strip(), [word.strip() for word in words], place)


def _folded(name: str) -> str:
    return " ".join(folded(name).split())
