"""The `annotations` and `images` options, which replace what would be found under RAW."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from dataprep.core.blobs import Blob
from dataprep.core.errors import DataError
from dataprep.core.progress import Progress
from dataprep.core.splits import canonical_split
from dataprep.core.storage import StrPath, local_path
from dataprep.core.tree import Tree, file_blob, list_tree

Paths = StrPath | Iterable[StrPath] | Mapping[str, StrPath] | None

_WITH_SPLIT = re.compile(r"([A-Za-z][A-Za-z0-9_-]*)=(.+)")


def with_splits(paths: Paths) -> list[tuple[str | None, Path]]:
    """Each `[SPLIT=]PATH`, taken apart."""
    if isinstance(paths, Mapping):
        return [(canonical_split(split), local_path(path)) for split, path in paths.items()]
    parsed: list[tuple[str | None, Path]] = []
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths or ():
        match = _WITH_SPLIT.fullmatch(path) if isinstance(path, str) and not os.path.exists(path) else None
        parsed.append((canonical_split(match[1]), local_path(match[2])) if match else (None, local_path(path)))
    return parsed


def annotation_file(path: Path, raw: Path, tree: Tree) -> Blob:
    name = _name_under(raw, path)
    if name in tree:
        return tree[name]
    if path.is_file():
        return file_blob(path)
    raise DataError(f"The annotation file {path} is neither here nor under {raw}.", remedy="Check --annotations.")


def image_files(path: Path, raw: Path, tree: Tree, progress: Progress) -> list[Blob]:
    name = _name_under(raw, path)
    prefix = "" if name == "." else f"{name}/"
    if inside := [blob for blob in tree.values() if blob.name.startswith(prefix)]:
        return inside
    for folder in (path, raw / path):
        if folder.exists():
            return list(list_tree(folder, progress).values())
    raise DataError(f"The image folder {path} is neither here nor under {raw}.", remedy="Check --images.")


def _name_under(raw: Path, path: Path) -> str:
    """A path that does not exist from the current folder is taken as relative to RAW."""
    absolute = os.path.abspath(path if path.exists() else raw / path)
    return Path(os.path.relpath(absolute, raw)).as_posix()
