"""Tar archives as part of a listing. Plain ones are read in place, also when nested.

The headers are parsed here because tarfile takes three times as long per member, and takes a damaged
header for the end of the archive. It does read the maps of sparse members, which are rare and have four layouts.
"""

import errno
import gzip
import io
import posixpath
import tarfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, NamedTuple, cast

from dataprep.core.errors import BadItemError, DataError
from dataprep.core.limits import expansion_problem
from dataprep.core.progress import Progress
from dataprep.core.raw.accounting import accountant
from dataprep.core.raw.blobs import Blob, MemoryBlob, TarBlob, ZipBlob
from dataprep.core.raw.tar_headers import BLOCK, END, MAX_NAME_BYTES, PAX_RECORD, padded, stored_name, stored_size
from dataprep.core.raw.textfiles import read_whole
from dataprep.core.raw.tree import Tree, member_name
from dataprep.core.storage.paths import as_path, read_range
from dataprep.core.storage.read_ahead import RangeFile

_LISTED_TYPES = b"0\x007S12"  # Files, sparse files, hard links and symbolic links.
_MAX_DEPTH = 3

_File = IO[bytes] | gzip.GzipFile | io.BufferedReader
_Pieces = tuple[tuple[int, int, int], ...]  # Each is a place in the member, a place in the archive, and a length.


class _Member(NamedTuple):
    """A sparse one has `pieces`, and is zero between them."""

    name: str
    offset: int
    size: int
    pieces: _Pieces | None = None


class SparseTarBlob(Blob, frozen=True, gc=False):
    """A member of a plain tar that is stored without its holes, or that lies in a tar that is."""

    pieces: _Pieces

    def _read(self) -> bytes:
        if problem := expansion_problem(sum(length for _, _, length in self.pieces), self.size):
            raise BadItemError("too-large", f"in the tar, its {problem}; if that is right, unpack the tar")
        return _filled(partial(read_range, self.container), self.pieces, 0, self.size)


def mount_tars(tree: Tree, descend: Callable[[str], bool], progress: Progress) -> None:
    """Replace each `x.tar` by its members, as `x.tar/member`. Inner tars are opened if `descend` says so."""
    outer = [blob for name, blob in tree.items() if name.lower().endswith(".tar")]
    folders = accountant().folders
    if outer:
        progress.start("Listing archives", None, "files")
    for blob in outer:
        if isinstance(blob, ZipBlob):
            raise DataError(f"{blob.name} lies in a zip, where it cannot be read in place.", remedy="Unpack the zip.")
        del tree[blob.name]
        with as_path(path := blob.path).open("rb", buffering=0) as file:
            pending = [(_Member(blob.name, 0, blob.size), 0)]
            headers = 0
            while pending:
                _refuse_bomb(blob, headers * BLOCK)  # Links to inner tars multiply their members.
                archive, depth = pending.pop()
                folders.add(archive.name)
                for member in _members_in_place(file, archive):
                    name, offset, size, pieces = member
                    headers += 1
                    full = f"{archive.name}/{name}"
                    if name.endswith("/"):
                        folders.add(full[:-1])
                        continue
                    if name.lower().endswith(".tar") and depth < _MAX_DEPTH and descend(full):
                        pending.append((member._replace(name=full), depth + 1))
                        continue
                    tree[full] = (
                        TarBlob(path, full, size, offset) if pieces is None else SparseTarBlob(path, full, size, pieces)
                    )
                    progress.advance(1)


def unpack_small_files(blob: Blob, suffixes: tuple[str, ...], depth: int = 0) -> Iterator[Blob]:
    """The members of a `.tar.gz` that end in `suffixes`, held in memory, as gzip has no random access."""
    spent = 0  # By inner archives, holes and links.
    held: dict[int, bytes] = {}  # For hard links, since a step back unpacks the archive again from its start.
    try:
        with gzip.open(io.BytesIO(read_whole(blob))) as file:
            for name, offset, size, pieces in _members(file, blob.name, 0, None):
                _refuse_bomb(blob, spent + offset + size)
                nested = name.lower().endswith(".tar.gz") and depth < _MAX_DEPTH
                if not (nested or name.lower().endswith(suffixes)):
                    continue
                spent += size if offset in held or pieces is not None else 0
                if offset not in held:
                    read = partial(_read_at, file)
                    held[offset] = read(offset, size) if pieces is None else _filled(read, pieces, 0, size)
                member = MemoryBlob("", f"{blob.name}/{name}", size, held.pop(offset) if nested else held[offset])
                for each in unpack_small_files(member, suffixes, depth + 1) if nested else [member]:
                    spent += each.size if nested else 0
                    _refuse_bomb(blob, spent)
                    yield each
            while file.read(1 << 20):  # gzip's checksum is at its very end.
                _refuse_bomb(blob, file.tell())
    except (OSError, EOFError, zlib.error) as error:
        raise _damaged(blob.name, str(error)) from None


def _refuse_bomb(archive: Blob, unpacked: int) -> None:
    if problem := expansion_problem(archive.size, unpacked):
        raise DataError(f"{archive.name}: its {problem}.", remedy="If that is right, unpack it yourself.")


def _members_in_place(file: _File, archive: _Member) -> Iterator[_Member]:
    """With their places in `file`."""
    if archive.pieces is None:
        return _members(file, archive.name, archive.offset, archive.offset + archive.size)
    whole = io.BufferedReader(RangeFile(partial(_filled, partial(_read_at, file), archive.pieces), archive.size, True))
    return (
        _Member(name, offset, size, _through(archive.pieces, ((0, offset, size),) if pieces is None else pieces))
        for name, offset, size, pieces in _members(whole, archive.name, 0, archive.size)
    )


def _members(file: _File, archive: str, at: int, end: int | None) -> Iterator[_Member]:
    """A hard link has its target's place. A symbolic link is listed as the empty file that it is, and so reported.

    A folder's name ends in a slash.
    """
    overrides: dict[bytes, bytes] = {}
    earlier: dict[str, _Member] = {}
    first_header = at  # Of the next member, which may have several.
    while True:
        file.seek(at)
        header = file.read(BLOCK)
        if len(header) < BLOCK or (end is not None and at + BLOCK > end):
            raise _damaged(archive, f"it ends at byte {at:,} with no end marker")
        if header == END:
            if file.read(BLOCK).strip(b"\0") and (end is None or at + 2 * BLOCK <= end):
                raise _damaged(archive, f"the header at byte {at:,} is blank")
            return
        try:
            size = stored_size(header, overrides)
        except ValueError:
            raise _damaged(archive, f"there is no tar header at byte {at:,}") from None
        kind, start = header[156:157], at + BLOCK
        size = 0 if kind == b"1" else size  # Some writers give a hard link its target's size.
        if size < 0 or (end is not None and start + size > end):
            raise _damaged(archive, f"it ends inside {stored_name(header, overrides)}")
        at = start + padded(size)
        if kind in b"LK":  # GNU's long name, or long link target, for the next member.
            overrides[b"path" if kind == b"L" else b"linkpath"] = file.read(min(size, MAX_NAME_BYTES)).rstrip(b"\0")
        elif kind == b"x":  # pax's attributes for the next member.
            overrides.update(PAX_RECORD.findall(file.read(min(size, MAX_NAME_BYTES))))
        elif kind != b"g":
            stored, pieces = stored_name(header, overrides), None
            if kind == b"1":
                target = overrides.get(b"linkpath", header[157:257].partition(b"\0")[0]).decode(
                    errors="surrogateescape"
                )
                if (linked := earlier.get(posixpath.normpath(target))) is None:
                    raise _damaged(archive, f"{stored} is a hard link to {target}, which is not in it")
                _, start, size, pieces = linked
            elif kind == b"S" or b"GNU.sparse.size" in overrides or b"GNU.sparse.realsize" in overrides:
                try:
                    size, pieces, stop = _sparse_map(file, first_header, start, size)
                except (tarfile.TarError, ValueError, IndexError):
                    raise _damaged(archive, f"the map of the sparse file {stored} is wrong") from None
                at = start + padded(stop - start)
            overrides, first_header = {}, at
            if kind in _LISTED_TYPES and not stored.endswith("/"):
                member = earlier[posixpath.normpath(stored)] = _Member(member_name(stored) or "", start, size, pieces)
                if member.name:
                    yield member
            elif kind == b"5" and (folder := member_name(stored)):
                yield _Member(f"{folder}/", start, 0)


def _sparse_map(file: _File, first_header: int, start: int, stored: int) -> tuple[int, _Pieces, int]:
    """The size with the holes, the pieces, and where the last piece ends in `file`."""
    file.seek(first_header)
    with tarfile.open(fileobj=file, mode="r:") as archive:
        info = archive.next()
    if info is None or info.sparse is None:
        raise ValueError
    size = int(info.pax_headers.get("GNU.sparse.realsize") or info.pax_headers.get("GNU.sparse.size") or info.size)
    pieces, filled, offset = [], 0, info.offset_data
    for place, length in cast(list[tuple[int, int]], info.sparse):
        if length:
            if not filled <= place < place + length <= size:
                raise ValueError
            pieces.append((place, offset, length))
            filled, offset = place + length, offset + length
    # pax counts the blocks of the map in the stored size, and GNU's own format does not.
    if size < 0 or offset != stored + (info.offset_data if info.type == tarfile.GNUTYPE_SPARSE else start):
        raise ValueError
    return size, tuple(pieces), offset


def _through(outer: _Pieces, inner: _Pieces) -> _Pieces:
    """Where pieces that lie in a sparse file are, in the archive that holds that file."""
    return tuple(
        (place + low - offset, outer_offset + low - outer_place, high - low)
        for place, offset, length in inner
        for outer_place, outer_offset, outer_length in outer
        if (low := max(offset, outer_place)) < (high := min(offset + length, outer_place + outer_length))
    )


def _filled(read: Callable[[int, int], bytes], pieces: _Pieces, start: int, size: int) -> bytes:
    """`size` bytes of a sparse file, from `start` on."""
    data = bytearray(size)
    for place, offset, length in _through(pieces, ((0, start, size),)):
        if len(piece := read(offset, length)) < length:
            raise OSError(errno.EIO, "the archive ends inside it")
        data[place : place + length] = piece
    return bytes(data)


def _read_at(file: _File, offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def _damaged(archive: str, problem: str) -> DataError:
    return DataError(f"{archive} is cut short or damaged: {problem}.", remedy="Download it again.")
