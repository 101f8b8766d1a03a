"""The folders under RAW: which to enter, however links tie them together."""

import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from dataprep.core.errors import DataError
from dataprep.core.limits import MAX_FOLDER_DEPTH, MAX_ROUTES_TO_FOLDER
from dataprep.core.raw.accounting import Accountant
from dataprep.core.storage.paths import AnyPath


class _Route(NamedTuple):
    """A folder's real path, and how many links lie on the way to it."""

    real: str
    links: int


class FolderGuard:
    def __init__(self, root: AnyPath, accountant: Accountant) -> None:
        self._root, self._accountant = root, accountant
        self._routes = {"": _Route(os.path.realpath(root), 0)} if isinstance(root, Path) else {}
        self._first_names: dict[str, str] = {}
        self._visits = Counter[str]()

    def admits(self, name: str) -> bool:
        """Called for each folder, after its parent."""
        if name.count("/") >= MAX_FOLDER_DEPTH:
            raise DataError(
                f"{self._root / name.partition('/')[0]} has folders over the limit of {MAX_FOLDER_DEPTH} levels.",
                remedy="Move it out of the raw data.",
            )
        if self._routes and not self._follow(name):
            return False  # It leads back to a folder above, whose files are listed anyway.
        self._accountant.folders.add(name)
        return True

    def _follow(self, name: str) -> bool:
        above, _, base = name.rpartition("/")
        real, links = os.path.join(self._routes[above].real, base), self._routes[above].links
        if is_link := os.path.islink(real):
            real, links = os.path.realpath(real), links + 1
        parts = name.split("/")
        for ancestor in ("/".join(parts[:depth]) for depth in range(len(parts) if links else 0)):
            if self._routes[ancestor].real == real:
                if links - self._routes[ancestor].links > 1:
                    raise self._tangled(f"{name} leads back to {ancestor or '.'}: folders link to each other")
                return False
        self._routes[name] = _Route(real, links)
        self._visits[real] += 1
        if self._visits[real] > MAX_ROUTES_TO_FOLDER:
            raise self._tangled(f"links give {name} more names than the limit of {MAX_ROUTES_TO_FOLDER}")
        first = self._first_names.setdefault(real, name)
        if first != name and (is_link or os.path.islink(f"{self._root}{os.sep}{first}")):
            self._accountant.aliases.append((first, name))
        return True

    def _tangled(self, problem: str) -> DataError:
        return DataError(f"In {self._root}, {problem}, so files would count many times.", remedy="Remove those links.")
