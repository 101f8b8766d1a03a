"""ImageNet's files and validation labels, by tarfile and a few regular expressions."""

import io
import posixpath
import re
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO

from dataprep.core.errors import BadItemError, DataError
from dataprep.core.extras import import_extra
from dataprep.core.limits import expansion_problem
from dataprep.core.raw.blobs import Blob, MemoryBlob, TarBlob
from dataprep.core.raw.textfiles import read_utf8, read_whole
from dataprep.core.raw.tree import Tree, member_name
from dataprep.core.storage.paths import as_path
from dataprep.core.storage.remote import RemotePath

_LABEL_FILES = (".xml", ".txt", ".mat")


class _ExtractedBlob(Blob, frozen=True, gc=False):
    """A member that is sparse or lies in a sparse tar. `headers` has its header's place in each tar on the way."""

    headers: tuple[int, ...]

    def _read(self) -> bytes:
        path = as_path(self.container)
        if problem := expansion_problem(path.stat().st_size, self.size):
            raise BadItemError("too-large", f"in the tar, its {problem}")
        try:
            with ExitStack() as stack:
                file: IO[bytes] = stack.enter_context(path.open("rb"))
                for header in self.headers:
                    file.seek(header)
                    archive = stack.enter_context(tarfile.open(fileobj=file, mode="r:"))
                    file = stack.enter_context(_content(archive, next(iter(archive))))
                return file.read()
        except tarfile.TarError as error:
            raise BadItemError("damaged-archive", f"its bytes in the tar are damaged ({error})") from None


def with_tars_opened(tree: Tree) -> Iterator[Blob]:
    for name, blob in tree.items():
        try:
            if name.lower().endswith(".tar"):
                with blob.open() as file:
                    yield from _in_place(file, blob.path, name, 0, ())
            elif re.search(r"(?i)(devkit|bbox|annotation)[^/]*\.(tar\.gz|tgz)$", name):
                yield from _unpacked(read_whole(blob), name)
            else:
                yield blob
        except (tarfile.TarError, OSError, EOFError, ValueError, IndexError) as error:
            raise DataError(f"{name} cannot be read as a tar ({error}).") from None


def _in_place(
    file: IO[bytes], path: str | RemotePath, name: str, start: int | None, headers: tuple[int, ...]
) -> Iterator[Blob]:
    """`start` is where `file` begins in `path`, if it lies there in one piece."""
    with tarfile.open(fileobj=file, mode="r:") as archive:
        for inside, member in _named_members(archive):
            full, way = f"{name}/{inside}", (*headers, member.offset)
            offset = None if start is None or member.issparse() else start + member.offset_data
            if inside.lower().endswith(".tar") and member.isfile() and len(headers) < 3:
                yield from _in_place(_content(archive, member), path, full, offset, way)
            elif offset is None:
                yield _ExtractedBlob(path, full, member.size, way)
            else:
                yield TarBlob(path, full, member.size, offset)


def _unpacked(data: bytes, name: str) -> Iterator[Blob]:
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:gz") as archive:
        for inside, member in _named_members(archive):
            if member.isfile() and inside.lower().endswith((*_LABEL_FILES, ".tar.gz")):
                content, full = _content(archive, member).read(), f"{name}/{inside}"
                nested = inside.lower().endswith(".tar.gz")
                yield from _unpacked(content, full) if nested else [MemoryBlob("", full, len(content), content)]


def _named_members(archive: tarfile.TarFile) -> Iterator[tuple[str, tarfile.TarInfo]]:
    """A hard link's name comes with its target. tarfile's own look-up would search all members for each."""
    earlier: dict[str, tarfile.TarInfo] = {}
    for member in archive:
        stored = member.pax_headers.get("GNU.sparse.name", member.name)  # tarfile may prefer a long stand-in name.
        target = earlier.get(posixpath.normpath(member.linkname)) if member.islnk() else member
        if target is None:
            raise tarfile.ReadError(f"{stored} is a hard link to {member.linkname}, which is not in it")
        earlier[posixpath.normpath(stored)] = target
        if not target.isdir() and (inside := member_name(stored)):
            yield inside, target


def _content(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    """A symbolic link is not followed, and so is empty."""
    return (archive.extractfile(member) if member.isfile() else None) or io.BytesIO()


def validation_synsets(
    files: dict[str, Blob], stems: list[str], synsets: set[str], encoding: str | None
) -> dict[str, str]:
    """By image stem, from the first kind of label file that is there."""
    tables = {name: blob for name, blob in files.items() if name.lower().endswith((".txt", ".csv", ".tsv", ".mat"))}

    def rows(pattern: str) -> list[list[str]]:
        blob = next((tables[name] for name in sorted(tables) if re.search(rf"(?i)({pattern})\.[^/]*$", name)), None)
        lines = read_utf8(blob, encoding).decode().splitlines() if blob else []
        return [words for line in lines if (words := re.findall(r"[\w.-]+", line)) and line.lstrip()[0] != "#"]

    known = {synset.lower(): synset for synset in synsets}
    if named := rows("LOC_val_solution|val_annotations"):
        named = [[row[-1], row[0]] if row[0].lower() in known else row for row in named]
        return {re.sub(r"\.[A-Za-z]+$", "", row[0]): known.get(row[1].lower(), "") for row in named if len(row) > 1}
    lines = [known[text] for row in rows("synset_labels") if (text := " ".join(row).lower()) in known]
    if not lines:
        ids = [int(float(row[0])) for row in rows("validation_ground_truth") if re.fullmatch(r"\d+(\.0*)?", row[0])]
        table = {int(float(row[1])): row[0].lower() for row in rows("map_clsloc") if re.fullmatch(r"[nN]\d{8}", row[0])}
        table = table or (_meta_table(tables) if ids else {})
        lines = [table.get(number, "") for number in ids]
    numbers = [int((re.findall(r"[0-9]+", stem) or [0])[-1]) for stem in stems]
    if len(set(numbers)) < len(numbers) or not all(1 <= number <= len(lines) for number in numbers):
        return dict(zip(sorted(stems), lines, strict=False))
    return {stem: lines[number - 1] for stem, number in zip(stems, numbers, strict=True)}


def _meta_table(tables: dict[str, Blob]) -> dict[int, str]:
    for name, blob in tables.items():
        if name.endswith("meta.mat"):
            content = import_extra("scipy.io", "devkit", f"Reading {name}").loadmat(io.BytesIO(read_whole(blob)))
            return {int(row[0].item()): str(row["WNID"].item()) for row in content["synsets"].flat}
    return {}
