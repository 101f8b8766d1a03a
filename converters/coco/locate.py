"""Finding the file that a JSON means. Only files in the listing can be found, so none outside RAW."""

import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dataprep.converters.coco.layout import split_of_folder
from dataprep.core.blobs import Blob
from dataprep.core.errors import BadItemError, DataError
from dataprep.core.text import abridged

_NOT_RELATIVE = re.compile(r"^([A-Za-z]:|[A-Za-z]+://[^/]*)")


class Located(NamedTuple):
    """`exact` is false if the name had to be interpreted."""

    blob: Blob
    exact: bool


def path_parts(file_name: str) -> list[str]:
    path = _NOT_RELATIVE.sub("", file_name.replace("\\", "/"))
    return [part for part in path.split("/") if part not in ("", ".", "..")]


def _fold(name: str) -> str:
    """Windows ignores case, and macOS stores accents decomposed."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()


class ImageFinder:
    def __init__(self, files: Iterable[Blob]) -> None:
        self._by_base_name: dict[str, list[Blob]] = {}
        for blob in files:
            self._by_base_name.setdefault(_fold(blob.name.rpartition("/")[2]), []).append(blob)

    def home_folder(self, file_names: Sequence[str], split: str, json_name: str) -> str | None:
        """The folder, with its slash, that a split's names are relative to. None if no name fits as it is."""
        votes = Counter[str]()
        for file_name in file_names:
            relative = "/".join(path_parts(file_name))
            for blob in self._candidates(relative):
                if f"/{blob.name}".endswith(f"/{relative}"):
                    votes[blob.name.removesuffix(relative)] += 1

        def rank(folder: str) -> tuple[bool, int, bool, int]:
            words = re.split(r"[^a-z0-9]+", folder.lower())
            shared = posixpath.commonpath([folder, json_name])
            return (
                split_of_folder(folder) == split or split in words,
                votes[folder],
                "images" in words,
                len(shared),
            )

        ranked = sorted(sorted(votes), key=rank, reverse=True)
        if len(ranked) > 1 and rank(ranked[0]) == rank(ranked[1]):
            raise DataError(
                f"The images of {json_name} could be those in {ranked[0] or './'} or in {ranked[1] or './'}.",
                remedy="Choose with --images.",
            )
        return ranked[0] if ranked else None

    def locate(self, file_name: str, home: str | None, split: str) -> Located:
        parts = path_parts(file_name)
        relative = "/".join(parts)
        candidates = self._candidates(relative)
        for blob in candidates:
            if home is not None and blob.name == home + relative:
                return Located(blob, file_name.removeprefix("./") == relative)
        # Another split's image of the same name is a different picture, unless the path points there.
        allowed = (None, split, split_of_folder("/".join(parts[:-1])), split_of_folder(home or ""))
        fits = {
            blob.name: (_shared_ending(blob.name.split("/"), parts), owner == split, blob)
            for blob in candidates
            if (owner := split_of_folder(posixpath.dirname(blob.name))) in allowed
        }
        if not fits:
            where = f" in {home}" if home else ""
            raise BadItemError("missing-image", f"the image is listed, but there is no such file{where}")
        best = max(fit[:2] for fit in fits.values())
        winners = sorted(name for name, fit in fits.items() if fit[:2] == best)
        if len(winners) > 1:
            raise BadItemError("ambiguous-image", f"it could be {abridged(winners)}; choose with --images")
        return Located(fits[winners[0]][2], False)

    def _candidates(self, relative: str) -> list[Blob]:
        return self._by_base_name.get(_fold(relative.rpartition("/")[2]), [])


def _shared_ending(first: list[str], second: list[str]) -> int:
    pairs = zip(reversed(first), reversed(second), strict=False)
    return next((count for count, (a, b) in enumerate(pairs) if _fold(a) != _fold(b)), min(len(first), len(second)))
