"""Every image of ImageNet, with its class and boxes."""

import re
from collections import Counter
from collections.abc import Container, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from dataprep.core.imaging.pixels import is_image_name
from dataprep.core.model.ledger import LedgerEntry
from dataprep.core.model.schema import Record
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.tree import list_tree
from dataprep.core.text import abridged, storable
from dataprep.formats.registry import get_format
from dataprep.kinds.classification import label_of
from dataprep.kinds.keys import CORNERS, UNLABELLED
from dataprep.verifiers.findings import Finding
from dataprep.verifiers.source.audit import Audit, lost, reasons
from dataprep.verifiers.source.imagenet_files import validation_synsets, with_tars_opened
from dataprep.verifiers.source.pictures import picture_problems

_LABEL_FILES = re.compile(
    r"(?i)devkit|ImageSets/CLS-LOC/|(^|/)meta\.mat$"
    r"|(LOC_\w+|synset\w*|wnids|words|imagenet_metadata|map_clsloc|val_annotations|ground_truth)(\.txt|\.csv|\.tsv)+$"
)


class _SourceImage(NamedTuple):
    blob: Blob
    label: int | None
    boxes: Blob | None


def check(audit: Audit) -> Iterator[Finding]:
    files = {storable(blob.name): blob for blob in with_tars_opened(list_tree(audit.raw, audit.scanner.progress))}
    images = [name for name in files if is_image_name(name)]
    # An archive's member may lie unpacked beside it, and is then converted once.
    named = {entry.source for ledger in audit.ledgers.values() for entry in ledger} & files.keys()
    twins = {(_base(name), files[name].size): type(files[name]) for name in named}

    def is_twin(blob: Blob) -> bool:
        kind = twins.get((_base(storable(blob.name)), blob.size))
        return kind is not None and (kind, type(blob)) != (Blob, Blob)

    yield from audit.unaccounted((name for name in images if not is_twin(files[name])), "images")

    audit.inventory = files
    audit.use(name for name in images if is_twin(files[name]))
    audit.use(filter(_LABEL_FILES.search, files.keys() - set(images)))
    conventions = get_format(audit.manifest.format).conventions
    labels = _labels(audit, conventions.first_label)
    encoding = audit.manifest.options.get("encoding")
    box_files, unclear = _box_files(files, [entry.source for ledger in audit.ledgers.values() for entry in ledger])
    audit.use([*unclear, *(storable(blob.name) for blob in box_files.values())])
    for split, ledger in audit.ledgers.items():
        stems = [_stem(entry.source) for entry in ledger]
        listed = validation_synsets(files, stems, set(labels), encoding) if split == "validation" else {}
        for entry in audit.left_by_choice(split):
            if labels.get(_class_on_path(entry.source, labels) or listed.get(_stem(entry.source), "")) is not None:
                yield lost(entry.source, "it was left out, though its class was chosen")
        sources: list[_SourceImage | None] = []
        for entry in audit.written(split):
            blob, stem = files.get(entry.source), _stem(entry.source)
            synset = _class_on_path(entry.source, labels) or listed.get(stem)
            if (label := labels.get(synset or "", UNLABELLED)) is None:
                yield lost(entry.shard or split, f"{entry.source} is of a class that was not chosen", entry.record)
            sources.append(_SourceImage(blob, label, box_files.get(stem)) if blob else None)
            if blob is None:
                yield lost(entry.shard or split, f"{entry.source} is not in RAW", entry.record)
        yield from audit.compare_records(split, partial(_compare, audit.manifest.options.get("bits")), sources)
    if unclear and not conventions.arrays:
        audit.leave_unchecked(f"The boxes in {abridged(unclear, 3)}, since several images or files have those names.")
    with_boxes = (box_files or unclear) and not conventions.arrays
    audit.claim(f"every image in RAW, with its class{' and boxes' if with_boxes else ''},")


def _labels(audit: Audit, first: int) -> dict[str, int | None]:
    """By synset, with None for one that was not chosen."""
    if (chosen := audit.chosen_sources()) is None:
        return {
            synset: label
            for label, synset in enumerate(sorted(each.source_id for each in audit.manifest.classes), first)
        }
    synsets = {entry.id.partition("/")[0] for ledger in audit.ledgers.values() for entry in ledger if "/" in entry.id}
    return {synset: chosen[synset][0] if synset in chosen else None for synset in synsets}


def _base(path: str) -> str:
    return path.rpartition("/")[2]


def _stem(path: str) -> str:
    return _base(path).rpartition(".")[0] or _base(path)


def _class_on_path(path: str, labels: Container[str]) -> str | None:
    """A class may be called `train`, so a split's folder counts only where no other does."""
    folders = [re.sub(r"(?i)\.tar$", "", folder) for folder in path.split("/")[:-1]]
    candidates = [folder for folder in folders if folder in labels] or re.findall(r"^(n\d{8})_\d+\.", _base(path))
    return min(candidates, key=lambda name: name.lower() in ("train", "val", "test"), default=None)


def _box_files(files: dict[str, Blob], sources: list[str]) -> tuple[dict[str, Blob], list[str]]:
    """By stem, where that leaves no doubt about the image, and the names of those where it does."""
    xmls = [name for name in files if name.lower().endswith(".xml")]
    uses, namesakes = Counter(map(_stem, sources)), Counter(map(_stem, xmls))
    clear = {stem: files[name] for name in xmls if uses[stem := _stem(name)] == 1 == namesakes[stem]}
    return clear, sorted(name for name in xmls if uses[_stem(name)] and _stem(name) not in clear)


def _compare(bits: int | None, record: Record, entry: LedgerEntry, source: _SourceImage) -> Iterator[str]:
    yield from picture_problems(record["encoded" if "encoded" in record else "image"], source.blob.read(), entry, bits)
    if label_of(record) != source.label:
        yield f"its label is {label_of(record)}, and its folder or label file gives {source.label}"
    if source.boxes is None or "encoded" not in record or source.label == UNLABELLED:
        return
    text = source.boxes.read().replace(b"\0", b"").decode("latin-1")  # Tags and numbers read so in any encoding.

    def numbers(tag: str) -> list[float]:
        return [float(value) for value in re.findall(rf"<{tag}>\s*([-+.\deE]+)\s*<", text)]

    admitted = reasons(entry)
    if "bad-annotation" in admitted:  # The ledger says that boxes are missing, and a damaged file cannot be counted.
        return
    skipped = admitted.get("box-dropped", 0) + admitted.get("box-of-other-class", 0)
    objects, stored = len(re.findall(r"<object[\s>]", text)), np.array([record[corner] for corner in CORNERS])
    if objects != stored.shape[1] + skipped:
        yield f"{source.boxes.name} has {objects} boxes, the record {stored.shape[1]} and the ledger {skipped}"
    elif objects and not admitted.keys() & {"exif-applied", "box-swapped"}:
        sides = [numbers(side)[0] for side in ("width", "height") * 2]
        given = np.array([numbers(corner[-4:]) for corner in CORNERS]).T / sides
        if not all(np.isclose(given.clip(0, 1), box, atol=1e-6).all(1).any() for box in stored.T):
            yield f"its boxes are not those of {source.boxes.name}"
