"""RAW as one listing, with its zips seen as if they were unpacked."""

import os
import posixpath
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

from dataprep.core.errors import DataError
from dataprep.core.progress import Progress
from dataprep.core.raw.accounting import Accountant, is_paperwork
from dataprep.core.raw.blobs import Blob, ZipBlob, container_of
from dataprep.core.raw.folders import FolderGuard
from dataprep.core.storage.paths import AnyPath, is_clutter, walk_files

Tree = dict[str, Blob]
_Test = Callable[[str], bool]

_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_ZIP_ENCRYPTED = 1
# A dead link to one of these fails when it is read, as a bad item with a line in the ledger.
_ONE_ITEM = re.compile(r"(?i)\.(jpe?g|png|tiff?|webp|bmp|np[yz]|nii(\.gz)?|h5|hdf5)$")


def list_tree(
    root: AnyPath, progress: Progress, accountant: Accountant | None = None, ignore: _Test = is_clutter
) -> Tree:
    """Every file under a folder or in a zip, by name. An unpacked file hides its zipped twin."""
    accountant = accountant or Accountant()
    tree, is_folder = list_files(root, progress, accountant, ignore=ignore), root.is_dir()
    for name in sorted(name for name in tree if name.lower().endswith(".zip")):
        del tree[name]
        _mount_zip(root / name if is_folder else root, name if is_folder else "", tree, accountant, ignore)
    return tree


def list_files(
    root: AnyPath,
    progress: Progress,
    accountant: Accountant,
    is_one_file: _Test = lambda name: False,
    ignore: _Test = is_clutter,
) -> Tree:
    """With archives left shut. A folder that `is_one_file`, such as a zarr store, is listed and not entered."""
    if not root.exists():
        raise DataError(f"{root} does not exist.", remedy="Give the folder that holds the raw data.")
    progress.start("Listing", None, "files")
    if root.is_dir():
        tree = _list_folder(root, progress, accountant, is_one_file, ignore)
    else:
        tree = {root.name: file_blob(root)}
    accountant.files = tree
    progress.finish()
    return tree


def file_blob(path: AnyPath) -> Blob:
    return Blob(container_of(path.parent), path.name, path.stat().st_size)


def member_name(stored: str, ignore: _Test = is_clutter) -> str | None:
    """An archive member's name as a plain relative path, or None for clutter."""
    parts = [part for part in stored.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    return None if not parts or any(map(ignore, parts)) else "/".join(parts)


def _list_folder(root: AnyPath, progress: Progress, accountant: Accountant, is_one_file: _Test, ignore: _Test) -> Tree:
    container, guard, tree, dead_links = container_of(root), FolderGuard(root, accountant), Tree(), []

    def enter(name: str) -> bool:
        if is_one_file(name):
            tree[name] = Blob(container, name, 0)
        return name not in tree and guard.admits(name)

    try:
        for name, size in walk_files(root, ignore, enter):
            if size is None:
                accountant.leave([name], "Pipes and devices are not read.", "entries")
            elif size or not isinstance(root, Path) or _ONE_ITEM.search(name) or (root / name).exists():
                tree[name] = Blob(container, name, size)
            elif not (is_paperwork(name) or is_clutter(posixpath.basename(name))):
                dead_links.append(name)
            if len(tree) % 1024 == 0:
                progress.advance(1024)
    except OSError as error:
        raise DataError(
            f"{error.filename} cannot be listed: {error.strerror}.", remedy="Fix its permissions."
        ) from None
    _account_for_dead_links(root, sorted(dead_links), accountant)
    return tree


def _account_for_dead_links(root: AnyPath, names: list[str], accountant: Accountant) -> None:
    """Each may stand for a whole class or split, on a disk that is not mounted."""
    if not accountant.skips and (needed := [name for name in names if not accountant.is_of_other_split(name)]):
        raise DataError(
            f"These links in {root} lead nowhere:",
            [f"{name} -> {os.readlink(f'{root}{os.sep}{name}')}" for name in needed],
            "Mount or restore what they lead to, or remove them. With --on-error skip they are listed as not used.",
        )
    accountant.leave(names, "They lead nowhere. If one was a class's folder, later classes have other labels.", "links")


def _mount_zip(path: AnyPath, name: str, tree: Tree, accountant: Accountant, ignore: _Test) -> None:
    entries = list(_zip_members(path, ignore))
    members = [(member, info) for member, info in entries if not _is_folder(info)]
    # Like a desktop unzipper: beside the zip if it has one top entry, else in a folder of its name.
    beside = posixpath.dirname(name)
    proper = [member for member, _ in members if ignore is is_clutter or member_name(member)]
    one_top_entry = len({member.partition("/")[0] for member in proper}) == 1
    unpacked = all(type(tree.get(posixpath.join(beside, member))) is Blob for member in proper)
    prefix = beside if one_top_entry or unpacked else name[: -len(".zip")]
    container = container_of(path)
    accountant.folders.update(posixpath.join(prefix, member) for member, info in entries if _is_folder(info))
    if not members:
        accountant.leave([name or path.name], "Empty.", "archives")
    for member, info in members:
        full = posixpath.join(prefix, member)
        blob = ZipBlob(
            container, full, info.file_size, info.filename,
            info.header_offset, info.compress_size, info.compress_type, info.CRC,
        )  # fmt: skip
        known = tree.setdefault(full, blob)
        if type(known) is Blob and known.size != blob.size:
            accountant.leave([full], "In a zip, and hidden by an unpacked file of another size.", "members")
        if isinstance(known, ZipBlob) and (known.size, known.crc) != (blob.size, blob.crc):
            raise DataError(
                f"{known.container} and {container} hold different files named {full}.",
                remedy="Unpack each into a folder of its own, or move one away.",
            )


def _zip_members(path: AnyPath, ignore: _Test) -> Iterator[tuple[str, zipfile.ZipInfo]]:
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
        member = member_name(info.filename, ignore)
        if member is None:
            continue
        if info.flag_bits & _ZIP_ENCRYPTED or info.compress_type not in _ZIP_METHODS:
            raise DataError(
                f"{path}: {member} is encrypted, or packed with a method that Python cannot read.",
                remedy="Unpack the zip, and move it away.",
            )
        yield member, info


def _is_folder(info: zipfile.ZipInfo) -> bool:
    return info.filename.endswith(("/", "\\"))
