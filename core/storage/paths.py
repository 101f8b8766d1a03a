"""Local paths and URLs, behind one set of operations."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from dataprep.core.errors import UsageError
from dataprep.core.execution.threads import Given, Made, overlapped
from dataprep.core.storage.connections import REQUESTS_AT_ONCE
from dataprep.core.storage.remote import RemotePath

AnyPath = Path | RemotePath
StrPath = str | os.PathLike[str] | RemotePath
ONE_PATH = (str, os.PathLike, RemotePath)  # For isinstance, where one path or many may be given.

_Test = Callable[[str], bool]
_TRUSTED_SIZE = 4 << 20  # A read allocates all that it is asked for.
_CLUTTER_NAMES = frozenset(
    {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "lost+found", "icon\r"}
    | {"system volume information", "__pycache__"}
)
_CLUTTER_ENDINGS = ("~", ".bak", ".swp", ".aux.xml", ".ovr", ".tfw", "zone.identifier")


def as_path(path: StrPath) -> AnyPath:
    if isinstance(path, RemotePath):
        return path
    text = os.fspath(path).removeprefix("file://")
    return RemotePath.parse(text) if "://" in text and not os.path.exists(text) else Path(text)


def local_path(path: StrPath, option: str) -> Path:
    if isinstance(found := as_path(path), RemotePath):
        raise UsageError(f"{option} must be a local folder, not {found}.")
    return found


def normalised(path: AnyPath) -> AnyPath:
    """Absolute and without `..`, but with its links not followed."""
    return Path(os.path.abspath(path)) if isinstance(path, Path) else path


def is_within(path: AnyPath, folder: AnyPath) -> bool:
    return path == folder or folder in path.parents


def relative_name(path: AnyPath, folder: AnyPath) -> str:
    if isinstance(path, RemotePath):
        return path.key.relative_to(cast(RemotePath, folder).key).as_posix()
    return path.relative_to(cast(Path, folder)).as_posix()


def for_each(where: AnyPath, make: Callable[[Given], Made], inputs: Iterable[Given]) -> list[Made]:
    """`map` for small requests, many at a time if `where` is remote."""
    return list(overlapped(make, inputs, REQUESTS_AT_ONCE if isinstance(where, RemotePath) else 0))


def size_or_zero(path: AnyPath) -> int:
    """For progress bars, where a missing file is reported by other code."""
    try:
        return path.stat().st_size
    except OSError:
        return 0


def is_clutter(name: str) -> bool:
    """Whether a file or folder is hidden, or left by an operating system, an editor or a GIS tool."""
    lower = name.lower()
    return lower.startswith((".", "~$")) or lower in _CLUTTER_NAMES or lower.endswith(_CLUTTER_ENDINGS)


def is_clutter_to_gis(name: str) -> bool:
    """Without the `.aux.xml` and world files, which may say what a raster's values mean and where it lies."""
    return is_clutter(name) and (name.startswith(".") or not name.lower().endswith((".aux.xml", ".tfw")))


def walk_files(root: AnyPath, ignore: _Test = is_clutter, enter: _Test = bool) -> Iterator[tuple[str, int | None]]:
    """Every file under `root` but clutter, with its relative POSIX name and its size, in no set order.

    Links are followed, except into a folder that is already being walked. A broken one has the size 0, and a pipe
    or a device None. `ignore` gets each entry's own name, and `enter` each folder's relative one.
    """
    return _walk_remote(root, ignore, enter) if isinstance(root, RemotePath) else _walk_local(root, ignore, enter)


def _walk_local(root: Path, ignore: _Test, enter: _Test) -> Iterator[tuple[str, int | None]]:
    pending = [("", os.fspath(root), frozenset[str]())]
    while pending:
        prefix, folder, ancestors = pending.pop()
        real = os.path.realpath(folder)
        if real in ancestors:
            continue
        with os.scandir(folder) as entries:
            for entry in entries:
                if ignore(entry.name):
                    continue
                if entry.is_symlink() and not os.path.exists(entry.path):
                    yield prefix + entry.name, 0
                elif not entry.is_dir():
                    yield prefix + entry.name, entry.stat().st_size if entry.is_file() else None
                elif enter(prefix + entry.name):
                    pending.append((f"{prefix}{entry.name}/", entry.path, ancestors | {real}))


def _walk_remote(root: RemotePath, ignore: _Test, enter: _Test) -> Iterator[tuple[str, int]]:
    """Folder by folder, since fsspec would hold a recursive listing whole, at a kilobyte per key."""
    deeper = [""]
    while prefixes := deeper:
        deeper = []
        listings = overlapped(lambda prefix: (root / prefix).entries(), prefixes, 8 if len(prefixes) > 1 else 0)
        for prefix, entries in zip(prefixes, listings, strict=True):
            for name, size, is_dir, _ in entries:
                if ignore(name) or name in ("", ".", ".."):
                    continue
                if not is_dir:
                    yield prefix + name, size
                elif enter(prefix + name):
                    deeper.append(f"{prefix}{name}/")


def remove_tree(folder: AnyPath) -> None:
    if isinstance(folder, Path):
        shutil.rmtree(folder, ignore_errors=True)
    elif folder.is_dir():
        for_each(folder, lambda file: (folder / file[0]).unlink(True), list(walk_files(folder, lambda _: False)))
        folder.rmdir()


def read_range(path: AnyPath | str, offset: int, size: int) -> bytes:
    """Up to `size` bytes. No descriptor is kept, so this is safe across threads, fork and spawn."""
    if isinstance(path, RemotePath):
        return path.read_range(offset, size)
    with open(path, "rb", buffering=0) as file:
        return read_open_range(file, offset, size)


def read_open_range(file: IO[bytes], offset: int, size: int) -> bytes:
    file.seek(offset)
    return read_fully(file, size if size < _TRUSTED_SIZE else min(size, os.fstat(file.fileno()).st_size))


def read_fully(file: IO[bytes], size: int) -> bytes:
    """An unbuffered read may stop early, on network file systems and near 2 GiB."""
    data = file.read(size)
    while len(data) < size and (more := file.read(size - len(data))):
        data += more
    return data


def move(source: AnyPath, target: AnyPath) -> None:
    """Within one folder's tree, over whatever is there."""
    if isinstance(source, RemotePath):
        source.replace(cast(RemotePath, target))
    else:
        source.replace(cast(Path, target))


@contextmanager
def on_disk(path: AnyPath) -> Iterator[Path]:
    """A file or folder where it is or, for libraries that take no URL, a temporary copy."""
    if isinstance(path, Path):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="dataprep-") as folder:

        def download(name: str) -> None:
            (copy := Path(folder, path.name, name)).parent.mkdir(parents=True, exist_ok=True)
            with (path / name).open() as source, copy.open("wb") as target:
                shutil.copyfileobj(source, target, 1 << 20)

        files = walk_files(path, lambda _: False) if path.is_dir() else [("", 0)]
        for_each(path, download, [name for name, _ in files])
        yield Path(folder, path.name)
