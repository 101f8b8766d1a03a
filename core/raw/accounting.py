"""Accounting for every entry under RAW, and for every guess, while a Source lists it.

As with logging, any code on the way may report here. Outside `accounting()`, as in an audit, only warnings have an
effect. What nobody reports as used, and is no known clutter, ends up as not used: forgetting is never silent.
"""

import heapq
import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from dataprep.core.model.account import Account, Guess, Unused, suffix_of
from dataprep.core.model.splits import canonical_split, split_in_name
from dataprep.core.text import abridged, storable

NAMES_SHOWN = 3
NOT_CHOSEN = "--split leaves them out."

_log = logging.getLogger("dataprep")
_PAPERWORK = re.compile(
    r"(?i)(read_?me|licen[cs]e|copying|citation|change(s|log)|notice|terms|(md5|sha\d*)sums?|checksums?)"
    r"([-_. ][^/]*)?(?<!\.jpg)(?<!\.jpeg)(?<!\.png)(?<!\.csv)(?<!\.json)"
    r"|.*\.(md|rst|bib|md5|sha1|sha256|py|sh|ipynb|prj|jgw|pgw|wld|tifw|qml|torrent)"
)


@dataclass
class Accountant:
    """`splits` are the ones asked for, and `skips` says that the user would rather go on than stop.

    `files` has every file of RAW by name, and `folders` every folder. `aliases` has pairs of names of one folder.
    """

    splits: Sequence[str] = ()
    skips: bool = True
    files: Collection[str] = ()
    folders: set[str] = field(default_factory=set)
    aliases: list[tuple[str, str]] = field(default_factory=list)
    used: set[str] = field(default_factory=set)
    left: dict[tuple[str, str, bool], list[str]] = field(default_factory=dict)
    guesses: dict[Guess, list[str]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def leave(self, names: Iterable[str], reason: str, unit: str = "files", asked: bool = False) -> None:
        self.left.setdefault((unit, reason, asked), []).extend(names)

    def is_of_other_split(self, path: str) -> bool:
        named = next(filter(None, map(split_in_name, path.split("/"))), None)
        return bool(self.splits) and named is not None and named not in map(canonical_split, self.splits)

    def close(self, sources: Iterable[str], explain: Callable[[set[str]], Iterable[tuple[str, list[str]]]]) -> Account:
        """`sources` are the files in the ledgers. `explain` gives reasons for files that nobody gave one for."""
        rest = set(map(storable, self.files))
        empty = set(map(storable, self.folders)) - rest - _with_parents({name.rpartition("/")[0] for name in rest})
        rest.difference_update(sources)
        self._warn_of_aliases(rest)
        rest.difference_update(map(storable, self.used))
        rest = {name for name in rest if not is_paperwork(name)}
        self.leave((f"{name}/" for name in empty if name.rpartition("/")[0] not in empty), "Empty.", "folders")

        unused, others = [], set(filter(self.is_of_other_split, rest))
        others |= rest.intersection(map(storable, self.left.pop(("files", NOT_CHOSEN, True), ())))
        rest -= others
        for (unit, reason, asked), given in self.left.items():
            names = set(map(storable, given))
            if unit == "files":
                names, rest = names & rest, rest - names
            elif unit == "folders":
                names = {name for name in names if not self.is_of_other_split(name)}
            unused.append(_unused(unit, names, reason, asked))
        unused += [_unused("files", names, reason) for reason, names in explain(rest)]
        unused.append(_unused("files", others, NOT_CHOSEN, asked=True))
        guesses = [
            Guess(
                guess.topic, storable(f"{guess.statement}: {abridged(dict.fromkeys(about), NAMES_SHOWN)}"), guess.flag
            )
            if about
            else guess
            for guess, about in self.guesses.items()
        ]
        return Account(tuple(guesses), tuple(each for each in unused if each.count), tuple(self.warnings))

    def _warn_of_aliases(self, rest: set[str]) -> None:
        if self.aliases:
            read = _with_parents({name.rpartition("/")[0] for name in self.files if storable(name) not in rest})
            if twice := sorted(" and ".join(sorted(pair)) for pair in self.aliases if read.issuperset(pair)):
                warn(f"A link makes these one folder, converted twice: {abridged(twice, 3)}. Remove the link.")


_current: ContextVar[Accountant | None] = ContextVar("accountant", default=None)


@contextmanager
def accounting(accountant: Accountant) -> Iterator[Accountant]:
    token = _current.set(accountant)
    try:
        yield accountant
    finally:
        _current.reset(token)


def accountant() -> Accountant:
    return _current.get() or Accountant()


def use(names: Iterable[str]) -> None:
    """These files were read, or are known to hold nothing of the dataset. An item's own source needs no mention."""
    accountant().used.update(names)


def leave(names: Iterable[str], reason: str, unit: str = "files", asked: bool = False) -> None:
    """Say in a sentence why these are not used. For a file, that counts only if nothing uses it after all."""
    accountant().leave(names, reason, unit, asked)


def assume(topic: str, statement: str, flag: str, about: Iterable[str] = ()) -> None:
    """State a guess. Calls that differ only in what they are `about` make one entry."""
    accountant().guesses.setdefault(Guess(topic, storable(statement), flag), []).extend(about)


def warn(message: str) -> None:
    """Of labels that cannot be what was meant, with the way out. It is logged now, and kept in the manifest."""
    if (message := storable(message)) not in (warnings := accountant().warnings):
        warnings.append(message)
        _log.warning("%s", message)


def is_paperwork(name: str) -> bool:
    """Whether a file is a read-me, a licence, a checksum, a script or the like."""
    return bool(_PAPERWORK.fullmatch(name.rpartition("/")[2]))


def _unused(unit: str, names: Collection[str], reason: str, asked: bool = False) -> Unused:
    suffixes = dict(sorted(Counter(map(suffix_of, names)).items())) if unit == "files" else {}
    return Unused(unit, len(names), tuple(heapq.nsmallest(NAMES_SHOWN, names)), storable(reason), asked, suffixes)


def _with_parents(folders: set[str]) -> set[str]:
    found = set[str]()
    for folder in folders:
        while folder not in found:
            found.add(folder)
            folder = folder.rpartition("/")[0]
    return found
