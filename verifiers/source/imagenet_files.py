"""ImageNet's files and validation labels, by tarfile and a few regular expressions."""

import io
import re
import tarfile
from collections.abc import Iterator
from typing import IO

from dataprep.core.errors import DataError
from dataprep.core.extras import import_extra
from dataprep.core.raw.blobs import Blob, MemoryBlob, TarBlob
from dataprep.core.raw.textfiles import read_whole, to_utf8
from dataprep.core.raw.tree import Tree, member_name
from dataprep.core.storage.remote import RemotePath

_LABEL_FILES = (".xml", ".txt", ".mat")


def with_tars_opened(tree: Tree) -> Iterator[Blob]:
    for name, blob in tree.items():
        try:
            if name.lower().endswith(".tar"):
                with blob.open() as file:
                    yield from _in_place(file, blob.path, name, 0)
            elif re.search(r"(?i)(devkit|bbox|annotation)[^/]*\.(tar\.gz|tgz)$", name):
                yield from _unpacked(read_whole(blob), name)
            else:
                yield blob
        except (tarfile.TarError, OSError, EOFError) as error:
            raise DataError(f"{name} cannot be read as a tar ({error}).") from None


def _in_place(file: IO[bytes], path: str | RemotePath, name: str, start: int, depth: int = 0) -> Iterator[Blob]:
    with tarfile.open(fileobj=file, mode="r:") as archive:
        for member in archive:
            if member.isdir() or not (inside := member_name(member.name)):
                continue
            offset = start + member.offset_data
            if (
                inside.lower().endswith(".tar")
                and member.isfile()
                and depth < 3
                and (inner := archive.extractfile(member))
            ):
                yield from _in_place(inner, path, f"{name}/{inside}", offset, depth + 1)
            else:
                yield TarBlob(path, f"{name}/{inside}", member.size, offset)


def _unpacked(data: bytes, name: str) -> Iterator[Blob]:
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:gz") as archive:
        for member in archive:
            inside = member_name(member.name) or ""
            if (
                member.isfile()
                and inside.lower().endswith((*_LABEL_FILES, ".tar.gz"))
                and (file := archive.extractfile(member))
            ):
                content, full = file.read(), f"{name}/{inside}"
                nested = inside.lower().endswith(".tar.gz")
                yield from _unpacked(content, full) if nested else [MemoryBlob("", full, len(content), content)]


def validation_synsets(files: dict[str, Blob], stems: list[str], synsets: set[str]) -> dict[str, str]:
    """By image stem, from the first kind of label file that is there."""
    tables = {name: blob for name, blob in files.items() if name.lower().endswith((".txt", ".csv", ".tsv", ".mat"))}

    def rows(pattern: str) -> list[list[str]]:
        blob = next((tables[name] for name in sorted(tables) if re.search(rf"(?i)({pattern})\.[^/]*$", name)), None)
        lines = to_utf8(read_whole(blob), blob.name).decode().splitlines() if blob else []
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
