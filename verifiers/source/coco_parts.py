"""Several annotation files of one split as a single index, by what the ledger says became of each image."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from dataprep.core.model.ledger import LedgerEntry
from dataprep.verifiers.findings import Finding
from dataprep.verifiers.source.audit import lost
from dataprep.verifiers.source.coco_index import key

_REASONS = ("id-changed", "image-joined")


def new_ids(ledger: list[LedgerEntry]) -> dict[tuple[str, str], LedgerEntry]:
    """By file and original id, for images that did not simply keep theirs."""
    notes = ((note.detail, entry) for entry in ledger for note in entry.repairs if note.reason in _REASONS)
    parted = ((detail.removeprefix("image ").partition(" of "), entry) for detail, entry in notes)
    return {(file, key(image_id)): entry for (image_id, _, file), entry in parted}


def as_one(indexes: dict[str, Any], ledger: list[LedgerEntry]) -> Any:
    """`indexes` is by file. Each annotation gets its `file`, and each category a key that no other file has."""
    moved, whole = new_ids(ledger), SimpleNamespace(imgs={}, cats={}, imgToAnns={})
    for file, index in indexes.items():
        ids = {own: key(moved[file, own].id) if (file, own) in moved else own for own in index.imgs}
        whole.cats |= {f"{file} {own}": category for own, category in index.cats.items()}
        whole.imgs = {ids[own]: image for own, image in index.imgs.items()} | whole.imgs
        for own, annotations in index.imgToAnns.items():
            whole.imgToAnns.setdefault(ids.get(own, f"{file} {own}"), []).extend(
                each | {"file": file, "category_id": f"{file} {each['category_id']}"} for each in annotations
            )
    return whole


def confusions(indexes: dict[str, Any], ledger: list[LedgerEntry]) -> Iterator[Finding]:
    """Images of two files may be one record only if the ledger says so, and their file names agree."""
    moved, kept = new_ids(ledger), dict[str, str]()
    for file, index in indexes.items():
        for own, image in index.imgs.items():
            if (entry := moved.get((file, own))) is None:
                if kept.setdefault(own, file) != file:
                    yield lost(file, f"image {own} is taken for that of {kept[own]}, and the ledger does not say so")
                continue
            name = str(image.get("file_name") or "").replace("\\", "/").rpartition("/")[2]
            if not entry.source.endswith(name) and all(note.reason != "path-resolved" for note in entry.repairs):
                yield lost(file, f"image {own} is {name}, and was joined to {entry.source}")
