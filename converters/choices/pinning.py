"""Holding out beside a finished output: no item changes sides, and new ones follow those that they are tied to."""

import re
from collections import defaultdict
from collections.abc import Sequence

from dataprep.converters.choices.grouping import identical, joined, matched
from dataprep.converters.pipeline.earlier import Earlier
from dataprep.converters.pipeline.source import Candidate, Request
from dataprep.core.errors import BadItemError, DataError
from dataprep.core.hashing import hexdigest
from dataprep.core.model.ledger import CLASS_NOT_CHOSEN
from dataprep.core.model.splits import match_split
from dataprep.core.raw.blobs import Blob

_LARGEST_PHOTO = 64 << 20  # The ledger's hash is that of the file for photos only.


class Pins:
    def __init__(self, earlier: Earlier) -> None:
        self._by_source = defaultdict[str, dict[str, bool]](dict)
        self._by_hash: dict[str | None, bool] = {}
        for wanted, is_held in (("train", False), ("val", True)):
            for entry in earlier.ledgers.get(match_split(wanted, earlier.ledgers) or "", ()):
                if entry.status != "skipped" or entry.skips[0].reason != CLASS_NOT_CHOSEN:
                    self._by_source[entry.source][entry.id] = is_held
                    self._by_hash[entry.source_hash] = is_held

    def counts(self, are_parts: bool) -> tuple[int, int]:
        """How many were held out before, and of how many."""
        sides = [side for own in self._by_source.values() for side in (own.values() if are_parts else {*own.values()})]
        return sum(sides), len(sides)

    def settle(
        self, request: Request, candidates: Sequence[Candidate], pattern: re.Pattern[str] | None, allows_strays: bool
    ) -> tuple[list[bool | None], list[int], list[bool]]:
        """Each candidate's side, or None if it is free; its group; and whether it is new."""
        sides = list(map(self._side_of, candidates))
        are_new = [side is None for side in sides]
        small = [
            (number, each.blob)
            for number, each in enumerate(candidates)
            if are_new[number] and each.blob and each.blob.size <= _LARGEST_PHOTO
        ]
        hashes = request.map_in_parallel(_hash, [blob for _, blob in small], "Finding copies")
        hints = {number: self._by_hash.get(own) for (number, _), own in zip(small, hashes, strict=True)}

        # Old items that this RAW lacks still tie the new ones of their patient or video.
        paths = {each.path for each in candidates}
        absent = [source for source in self._by_source if source not in paths] if pattern else []
        everyone = [*candidates, *map(Candidate, absent)]
        ties = [*identical(candidates, request), *(matched(everyone, pattern, True) if pattern else ())]
        if pattern and not allows_strays:
            matched(candidates, pattern, False)  # It refuses a name with no match.
        roots, known = joined(len(everyone), ties), defaultdict[int, set[bool]](set)
        for number, root in enumerate(roots):
            own = self._by_source[everyone[number].path].values() if number >= len(candidates) else [sides[number]]
            known[root].update(side for side in (*own, hints.get(number)) if side is not None)
        if torn := [
            each.path
            for each, root, is_new in zip(candidates, roots, are_new, strict=False)
            if is_new and len(known[root]) > 1
        ]:
            raise DataError(
                "These belong with items of both train and val, by --group or as copies:",
                torn,
                "Remove or rename them, or convert everything again.",
            )
        settled = [
            next(iter(known[root]), None) if side is None else side for side, root in zip(sides, roots, strict=False)
        ]
        return settled, roots[: len(candidates)], are_new

    def _side_of(self, candidate: Candidate) -> bool | None:
        own = self._by_source.get(candidate.path, {})
        if not own or not candidate.part:
            return next(iter(own.values()), None)
        stem = next(iter(own)).rpartition("/")[0]  # The samples of one array differ in their ids' last part.
        return own.get(candidate.part, own.get(stem + candidate.part))


def _hash(blob: Blob) -> str:
    try:
        return hexdigest(blob.read())
    except BadItemError:  # Converting it will say what is wrong.
        return ""
