"""RAW as one listing, with its zips seen as if they were unpacked."""

import posixpath
import zipfile
from collections.abc import Iterator

from dataprep.core.errors import DataError
from dataprep.core.progress import Progress
from dataprep.core.raw.blobs import Blob, ZipBlob, container_of
from dataprep.core.storage.paths import AnyPath, is_clutter, walk_files

Tree = dict[str, Blob]

_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_ZIP_ENCRYPTED = 1


def list_tree(root: AnyPath, progress: Progress) -> Tree:
    """Every file under a folder or in a zip, by name. An unpacked file hides its zipped twin."""
    if not root.exists():
        raise DataError(f"{root} does not exist.", remedy="Give the folder that holds the raw data.")
    progress.start("Listing", None, "files")
    if is_folder := root.is_dir():
        folder, tree = root, _list_folder(root, progress)
    else:
        folder, tree = root.parent, {root.name: file_blob(root)}
    for name in sorted(name for name in tree if name.lower().endswith(".zip")):
        del tree[name]
        _mount_zip(folder / name, name if is_folder else "", tree)
    progress.finish()
    return tree


def file_blob(path: AnyPath) -> Blob:
    return Blob(container_of(path.parent), path.name, path.stat().st_size)


def member_name(stored: str) -> str | None:
    """An archive member's name as a plain relative path, or None for clutter."""
    parts = [part for part in stored.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    return None if not parts or any(map(is_clutter, parts)) else "/".join(parts)


def _list_folder(root: AnyPath, progress: Progress) -> Tree:
    container = container_of(root)
    tree: Tree = {}
    try:
        for name, size in walk_files(root):
            if size is not None:  # A broken link fails when read, and so is reported.
                tree[name] = Blob(container, name, size)
            if len(tree) % 1024 == 0:
                progress.advance(1024)
    except OSError as error:
        raise DataError(
            f"{error.filename} cannot be listed: {error.strerror}.", remedy="Fix its permissions."
        ) from None
    return tree


def _mount_zip(path: AnyPath, name: str, tree: Tree) -> None:
    members = list(_zip_members(path))
    # Like a desktop unzipper: beside the zip if it has one top entry, else in a folder of its name.
    beside = posixpath.dirname(name)
    one_top_entry = len({member.partition("/")[0] for member, _ in members}) == 1
    unpacked = all(type(tree.get(posixpath.join(beside, member))) is Blob for member, _ in members)
    prefix = beside if one_top_entry or unpacked else name[: -len(".zip")]
    container = container_of(path)
    for member, info in members:
        full = posixpath.join(prefix, member)
        blob = ZipBlob(
            container, full, info.file_size, info.filename,
            info.header_offset, info.compress_size, info.compress_type, info.CRC,
        )  # fmt: skip
        known = tree.setdefault(full, blob)
        if isinstance(known, ZipBlob) and (known.size, known.crc) != (blob.size, blob.crc):
            raise DataError(
                f"{known.container} and {container} hold different files named {full}.",
                remedy="Unpack each into a folder of its own, or move one away.",
            )


def _zip_members(path: AnyPath) -> Iterator[tuple[str, zipfile.ZipInfo]]:
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            infos = archive.infolist()
        archive_size = path.stat().st_size
        if any(not 0 <= info.header_offset <= archive_size - info.compress_size for info in infos):
            raise zipfile.BadZipFile("a member lies outside the file")
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError) as error:
        raise DataError(
            f"{path} is not a readable zip ({error}); its download may have been cut short.",
            remedy="Download it again, or move it away.",
        ) from None
    for info in infos:
        member = member_name(info.filename)
        if member is None or info.filename.endswith(("/", "\\")):
            continue
        if info.flag_bits & _ZIP_ENCRYPTED or info.compress_type not in _ZIP_METHODS:
            raise DataError(
                f"{path}: {member} is encrypted, or packed with a method that Python cannot read.",
                remedy="Unpack the zip, and move it away.",
            )
        yield member, info
