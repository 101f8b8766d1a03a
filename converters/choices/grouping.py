"""Which items must stay together: those that `--group` matches alike, and those whose files are identical."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import partial

from dataprep.converters.pipeline.source import Candidate, Request
from dataprep.core.errors import BadItemError, UsageError
from dataprep.core.hashing import Hasher, digest
from dataprep.core.raw.blobs import Blob
from dataprep.core.storage.paths import AnyPath, for_each
from dataprep.core.text import abridged, counted

_HEAD_BYTES, _BLOCK_BYTES = 16 << 10, 16 << 20
_FILES_PER_TASK = 512


def matched(candidates: Sequence[Candidate], pattern: re.Pattern[str], allows_strays: bool) -> list[list[int]]:
    """The pattern is searched for in the files' names, unless it has a slash or is found in more of their paths."""
    paths = [each.path for each in candidates]
    keys = list(map(partial(_key, pattern), paths))
    if "/" not in pattern.pattern:
        by_name = [_key(pattern, path.rpartition("/")[2]) for path in paths]
        keys = by_name if by_name.count(None) <= keys.count(None) else keys
    strays = [path for path, key in zip(paths, keys, strict=True) if key is None]
    if strays and (not allows_strays or len(strays) == len(paths)):
        raise UsageError(
            f"--group '{pattern.pattern}' matches nothing in {counted(len(strays), 'paths')}: {abridged(strays, 3)}.",
            remedy="It must find each item's patient, video or scene in the item's path. "
            "To keep unmatched items ungrouped, add --allow-ungrouped.",
        )
    return _sharing(enumerate(keys))


def _key(pattern: re.Pattern[str], text: str) -> Hashable:
    match = pattern.search(text)
    return match and (match.groups() if any(match.groups()) else match[0] or None)


def identical(candidates: Sequence[Candidate], request: Request) -> list[list[int]]:
    """Only files of one size are opened, and only those that also start alike are read whole."""
    blobs = {number: each.blob for number, each in enumerate(candidates) if each.blob}
    alike = _sharing((number, blob.size) for number, blob in blobs.items())
    for whole in (False, True):
        numbers = sorted(number for members in alike for number in members)
        step = min(_FILES_PER_TASK, len(numbers) // 64 + 1)
        parts = ([blobs[number] for number in numbers[at : at + step]] for at in range(0, len(numbers), step))
        hashes = request.in_parallel([partial(_hashes, request.raw, part, whole) for part in parts], "Finding copies")
        alike = _sharing(zip(numbers, (each for part in hashes for each in part), strict=True))
    return alike


def joined(count: int, ties: Iterable[Sequence[int]]) -> list[int]:
    """For each item, one that stands for all that it is tied to, however indirectly."""
    roots = list(range(count))

    def root(number: int) -> int:
        while roots[number] != number:
            roots[number] = roots[roots[number]]
            number = roots[number]
        return number

    for first, *others in ties:
        for other in others:
            roots[root(other)] = root(first)
    return list(map(root, range(count)))


def _sharing(keys: Iterable[tuple[int, Hashable]]) -> list[list[int]]:
    groups = defaultdict[Hashable, list[int]](list)
    for number, key in keys:
        groups[key].append(number)
    return [members for key, members in groups.items() if key is not None and len(members) > 1]


def _hashes(raw: AnyPath, blobs: list[Blob], whole: bool) -> list[bytes | None]:
    return for_each(raw, partial(_hash, whole), blobs)


def _hash(whole: bool, blob: Blob) -> bytes | None:
    if not whole:
        return digest(b"%d %b" % (blob.size, blob.head(_HEAD_BYTES)))
    try:
        hasher = Hasher()
        with blob.open() as file:
            while block := file.read(_BLOCK_BYTES):
                hasher.update(block)
        return hasher.digest()
    except BadItemError:  # Converting it will say what is wrong.
        return None
