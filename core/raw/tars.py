"""Tar archives as part of a listing. Plain ones are read in place, also when nested.

The headers are parsed here because tarfile takes several times as long per member, and takes a damaged
header for the end of the archive.
"""

import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from dataprep.core.errors import DataError
from dataprep.core.limits import expansion_problem
from dataprep.core.progress import Progress
from dataprep.core.raw.blobs import Blob, MemoryBlob, TarBlob, ZipBlob
from dataprep.core.raw.textfiles import read_whole
from dataprep.core.raw.tree import Tree, member_name
from dataprep.core.storage.paths import as_path

_BLOCK = 512
_END = bytes(_BLOCK)
_FILE_TYPES = b"0\x007"
_LINK_TYPES = b"12"
_MAX_NAME_BYTES = 1 << 20
_MAX_DEPTH = 3
_PAX_RECORD = re.compile(rb"\d+ (path|size)=([^\n]*)\n")


class _Member(NamedTuple):
    name: str
    offset: int
    size: int


def mount_tars(tree: Tree, descend: Callable[[str], bool], progress: Progress) -> None:
    """Replace each `x.tar` by its members, as `x.tar/member`. Inner tars are opened if `descend` says so."""
    outer = [blob for name, blob in tree.items() if name.lower().endswith(".tar")]
    if outer:
        progress.start("Listing archives", None, "files")
    for blob in outer:
        if isinstance(blob, ZipBlob):
            raise DataError(f"{blob.name} lies in a zip, where it cannot be read in place.", remedy="Unpack the zip.")
        del tree[blob.name]
        with as_path(path := blob.path).open("rb", buffering=0) as file:
            pending = [(_Member(blob.name, 0, blob.size), 0)]
            while pending:
                (archive, start, size), depth = pending.pop()
                for name, offset, length in _members(file, archive, start, start + size):
                    full = f"{archive}/{name}"
                    if name.lower().endswith(".tar") and depth < _MAX_DEPTH and descend(full):
                        pending.append((_Member(full, offset, length), depth + 1))
                    else:
                        tree[full] = TarBlob(path, full, length, offset)
                        progress.advance(1)


def unpack_small_files(blob: Blob, suffixes: tuple[str, ...], depth: int = 0) -> Iterator[Blob]:
    """The members of a `.tar.gz` that end in `suffixes`, held in memory, as gzip has no random access."""
    spent = 0  # By inner archives.
    try:
        with gzip.open(io.BytesIO(read_whole(blob))) as file:
            for name, offset, size in _members(file, blob.name, 0, None):
                _refuse_bomb(blob, spent + offset + size)
                nested = name.lower().endswith(".tar.gz") and depth < _MAX_DEPTH
                if not (nested or name.lower().endswith(suffixes)):
                    continue
                member = MemoryBlob("", f"{blob.name}/{name}", size, file.read(size))
                for each in unpack_small_files(member, suffixes, depth + 1) if nested else [member]:
                    spent += each.size * nested
                    _refuse_bomb(blob, spent)
                    yield each
            while file.read(1 << 20):  # gzip's checksum is at its very end.
                _refuse_bomb(blob, file.tell())
    except (OSError, EOFError, zlib.error) as error:
        raise _damaged(blob.name, str(error)) from None


def _refuse_bomb(archive: Blob, unpacked: int) -> None:
    if problem := expansion_problem(archive.size, unpacked):
        raise DataError(f"{archive.name}: its {problem}.", remedy="If that is right, unpack it yourself.")


def _members(file: IO[bytes] | gzip.GzipFile, archive: str, at: int, end: int | None) -> Iterator[_Member]:
    """Each is yielded with `file` at its first byte."""
    overrides: dict[bytes, bytes] = {}
    while True:
        file.seek(at)
        header = file.read(_BLOCK)
        if len(header) < _BLOCK or (end is not None and at + _BLOCK > end):
            raise _damaged(archive, f"it ends at byte {at:,} with no end marker")
        if header == _END:
            if file.read(_BLOCK).strip(b"\0") and (end is None or at + 2 * _BLOCK <= end):
                raise _damaged(archive, f"the header at byte {at:,} is blank")
            return
        try:
            if _number(header[148:156]) != sum(header) - sum(header[148:156]) + 8 * ord(" "):
                raise ValueError
            size = int(overrides[b"size"]) if b"size" in overrides else _number(header[124:136])
        except ValueError:
            raise _damaged(archive, f"there is no tar header at byte {at:,}") from None
        kind, start = header[156:157], at + _BLOCK
        if size < 0 or (end is not None and start + size > end):
            raise _damaged(archive, f"it ends inside {_stored_name(header, overrides)}")
        at = start + -(-size // _BLOCK) * _BLOCK
        if kind in b"Lx":  # GNU's long name, or pax's attributes, for the next member.
            text = file.read(min(size, _MAX_NAME_BYTES))
            overrides |= {b"path": text.rstrip(b"\0")} if kind == b"L" else dict(_PAX_RECORD.findall(text))
        elif kind not in b"Kg":
            stored, overrides = _stored_name(header, overrides), {}
            if kind in _FILE_TYPES + _LINK_TYPES and not stored.endswith("/") and (name := member_name(stored)):
                # A link is never followed. It is listed as the empty file that it is, and so reported.
                yield _Member(name, start, size)


def _stored_name(header: bytes, overrides: dict[bytes, bytes]) -> str:
    name = overrides.get(b"path")
    if name is None:
        name = header[:100].partition(b"\0")[0]
        if header[345] and header[257:263] == b"ustar\0":
            name = header[345:500].partition(b"\0")[0] + b"/" + name
    return name.decode(errors="surrogateescape")


def _number(field: bytes) -> int:
    """Octal text, or GNU's big-endian binary for sizes from 8 GiB."""
    return int.from_bytes(field[1:], "big") if field[0] == 0x80 else int(field.strip(b"\0 ") or b"0", 8)


def _damaged(archive: str, problem: str) -> DataError:
    return DataError(f"{archive} is cut short or damaged: {problem}.", remedy="Download it again.")
