"""`--target-files`: which file holds the target of which volume."""

from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase

from dataprep.converters.pipeline.source import Request
from dataprep.converters.sources.volumes.containers import SUFFIX
from dataprep.converters.sources.volumes.names import bare, case_words
from dataprep.core.errors import DataError, UsageError
from dataprep.core.raw.accounting import accountant
from dataprep.core.text import abridged, storable


def files_matching(request: Request, glob: str) -> list[str]:
    """Once RAW is listed."""
    names = sorted(name for name in accountant().files if fnmatchcase(name, glob))
    if not (arrays := [name for name in names if SUFFIX.search(name)]):
        found = f", only {abridged(map(storable, names), 3)}" if names else ""
        raise UsageError(
            f"--target-files {glob!r} chooses no file of arrays in the folder {request.raw}{found}.",
            remedy="It must match whole paths of npy, npz, HDF5 or zarr files. For a key, give --target-key.",
        )
    return arrays


def partners(volumes: Collection[str], files: Collection[str]) -> dict[str, str]:
    """Each volume's file: the one with the same words and numbers, apart from those that only say what it is."""
    by_volume = {name: case_words(name) for name in volumes}
    by_file = {name: case_words(bare(name)) for name in files}
    own, theirs = _grouped(by_volume, by_file), _grouped(by_file, by_volume)
    shared = [(own[words], theirs[words]) for words in own if words in theirs]
    if clashes := [
        f"{abridged(names, 3)} with {abridged(found, 3)}" for names, found in shared if names[1:] or found[1:]
    ]:
        remedy = "Give each target the name of its volume, or narrow --target-files."
        raise DataError("It is unclear which target belongs to which volume:", map(storable, clashes), remedy)
    return {names[0]: found[0] for names, found in shared}


def _grouped(
    own: Mapping[str, tuple[str, ...]], others: Mapping[str, tuple[str, ...]]
) -> dict[tuple[str, ...], list[str]]:
    """A word such as `params`, which all of one side have and none of the other, tells nothing apart."""
    everywhere = set.intersection(*map(set, own.values())) if own else set[str]()
    idle = {word for word in everywhere if not word.isdigit()}.difference(*others.values())
    groups: dict[tuple[str, ...], list[str]] = {}
    for name, words in own.items():
        groups.setdefault(tuple(word for word in words if word not in idle), []).append(name)
    return groups
