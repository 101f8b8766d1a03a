"""Which TIFFs are the slices of one volume.

A folder of them is named with a final slash. Where a folder has several, each has a star for its slices' numbers.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from dataprep.converters.pipeline.source import Request
from dataprep.core.errors import DataError
from dataprep.core.raw.accounting import assume
from dataprep.core.storage.paths import AnyPath
from dataprep.core.text import abridged, natural_key

TIFF = re.compile(r"(?i)\.tiff?$")
_NUMBER = re.compile(r"(\d+)")
_NAMES_DEPTH = re.compile(r"(?i)(^|[^a-z])(z|slice|plane)[-_]?$")


def find_slices(request: Request, files: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Each volume's slices, from the lowest number to the highest."""
    alike: dict[tuple[str, ...], list[str]] = {}
    per_folder: dict[str, int] = {}
    for file in sorted(filter(TIFF.search, files), key=natural_key):
        folder, _, name = file.rpartition("/")
        alike.setdefault((folder, *_NUMBER.split(name)[::2]), []).append(file)
        per_folder[folder] = per_folder.get(folder, 0) + 1
    series = [own for own in alike.values() if len(own) > 1]
    if not series:
        return {}
    peeks = [partial(are_pictures, [request.raw / own[0], request.raw / own[-1]]) for own in series]
    volumes = {}
    for own in itertools.compress(series, request.in_parallel(peeks, "Reading headers")):
        folder = own[0].rpartition("/")[0]
        for pattern, slices in _volumes(own):
            is_folder = folder and len(slices) == per_folder[folder]
            volumes[f"{folder}/" if is_folder else f"{folder}/{pattern}".lstrip("/")] = slices
    return volumes


def state_slices(names: Iterable[str]) -> None:
    if names := list(names):
        assume("slices", "numbered TIFFs of one page are the slices of a volume", "--data-files", names)


def missing_slice(slices: Sequence[str]) -> tuple[str, str] | None:
    """The two neighbours around the first gap. Every second or tenth slice alone is a series too."""
    columns = zip(*(map(int, _NUMBER.findall(name)) for name in slices), strict=True)
    numbers = max(columns, key=lambda column: len(set(column)))
    steps = [later - earlier for earlier, later in itertools.pairwise(numbers)]
    usual = min(filter(None, steps), default=1)
    return next(((slices[at], slices[at + 1]) for at, step in enumerate(steps) if step != usual), None)


def are_pictures(paths: list[AnyPath]) -> bool:
    from dataprep.converters.sources.volumes.tiff_pages import is_one_picture  # tifffile is slow to import.

    return any(map(is_one_picture, paths))


def _volumes(files: list[str]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The names of these files differ in their numbers alone."""
    parts = [_NUMBER.split(file.rpartition("/")[2]) for file in files]
    varying = [at for at in range(1, len(parts[0]), 2) if len({own[at] for own in parts}) > 1]
    depth = varying if len(varying) == 1 else [at for at in varying if _NAMES_DEPTH.search(parts[0][at - 1])]
    if len(depth) != 1:
        raise DataError(
            f"It is unclear which number counts the slices of {abridged(files, 3)}.",
            remedy="Put each volume's slices in a folder of their own. For 2-D images, use convert segmentation.",
        )
    volumes: dict[str, list[str]] = {}
    for file, own in zip(files, parts, strict=True):
        volumes.setdefault("".join([*own[: depth[0]], "*", *own[depth[0] + 1 :]]), []).append(file)
    return ((pattern, tuple(own)) for pattern, own in volumes.items())
