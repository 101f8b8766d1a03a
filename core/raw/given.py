"""The `annotations` and `images` options, which replace what would be found under RAW."""

import os
import re
from collections.abc import Iterable, Mapping

from dataprep.core.errors import DataError
from dataprep.core.model.splits import canonical_split
from dataprep.core.progress import Progress
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.tree import Tree, file_blob, list_tree
from dataprep.core.storage.paths import ONE_PATH, AnyPath, StrPath, as_path, is_within, normalised, relative_name
from dataprep.core.storage.remote import RemotePath

Paths = StrPath | Iterable[StrPath] | Mapping[str, StrPath] | None

_WITH_SPLIT = re.compile(r"([A-Za-z][A-Za-z0-9_-]*)=(.+)")


def with_splits(paths: Paths) -> list[tuple[str | None, AnyPath]]:
    """Each `[SPLIT=]PATH`, taken apart."""
    if isinstance(paths, Mapping):
        return [(canonical_split(split), as_path(path)) for split, path in paths.items()]
    parsed: list[tuple[str | None, AnyPath]] = []
    for path in [paths] if isinstance(paths, ONE_PATH) else paths or ():
        match = _WITH_SPLIT.fullmatch(path) if isinstance(path, str) and not os.path.exists(path) else None
        parsed.append((canonical_split(match[1]), as_path(match[2])) if match else (None, as_path(path)))
    return parsed


def annotation_file(path: AnyPath, raw: AnyPath, tree: Tree) -> Blob:
    name = _name_under(raw, path)
    if name in tree:
        return tree[name]
    if path.is_file():
        return file_blob(path)
    raise DataError(f"The annotation file {path} is neither here nor under {raw}.", remedy="Check --annotations.")


def image_files(path: AnyPath, raw: AnyPath, tree: Tree, progress: Progress) -> list[Blob]:
    name = _name_under(raw, path)
    prefix = "" if name == "." else f"{name}/"
    if inside := [blob for blob in tree.values() if blob.name.startswith(prefix)]:
        return inside
    for folder in (path, _under(raw, path)):
        if folder.exists():
            return list(list_tree(folder, progress).values())
    raise DataError(f"The image folder {path} is neither here nor under {raw}.", remedy="Check --images.")


def _under(raw: AnyPath, path: AnyPath) -> AnyPath:
    return path if isinstance(path, RemotePath) or path.is_absolute() else raw / path.as_posix()


def _name_under(raw: AnyPath, path: AnyPath) -> str:
    """A path that does not exist from the current folder is taken as relative to RAW. `..` is no name there."""
    absolute, raw = normalised(path if path.exists() else _under(raw, path)), normalised(raw)
    return relative_name(absolute, raw) if is_within(absolute, raw) else ".."
