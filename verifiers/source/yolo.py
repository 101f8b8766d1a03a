"""Every image and line of a YOLO dataset."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import yaml

from dataprep.core.errors import DataError
from dataprep.core.model.ledger import LedgerEntry
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.given import annotation_file, with_splits
from dataprep.core.raw.textfiles import read_utf8
from dataprep.core.text import storable
from dataprep.verifiers.findings import Finding
from dataprep.verifiers.source.audit import Audit, lost
from dataprep.verifiers.source.sidecars import (
    Class,
    Comparer,
    Expected,
    Labelled,
    by_source,
    check_images,
    check_left_out,
    find_labels,
    lines_of,
    sources_of,
)


def check(audit: Audit) -> Iterator[Finding]:
    files, options = audit.files(), audit.manifest.options
    labels = find_labels(files, ".txt", "images", "labels")
    given = [annotation_file(path, audit.raw, files) for _, path in with_splits(audit.paths.get("annotations"))]
    known = files | {storable(blob.name): blob for blob in given}
    for split, entry in audit.manifest.splits.items():
        described = [name for name in (entry.details["config"], *entry.details["class_lists"]) if name]
        audit.use(described)
        if absent := [name for name in described if name not in known]:
            yield from (lost(name, "the classes were read from this file, which is not in RAW") for name in absent)
            continue
        keys, names = _description([known[name] for name in described], options.get("encoding"))
        shape = options["kpt_shape"] or (keys.get("kpt_shape") if options["task"] == "auto" else None)
        names = names or {number: f"class_{number}" for number in range(len(audit.manifest.classes))}
        classes = _stored_classes(audit, names)
        oriented = any(name.endswith("object/oriented/x") for name in entry.schema.names)
        pose = (int(shape[0]), int(shape[1])) if isinstance(shape, list) else None
        comparer = _YoloComparer(options.get("encoding"), options.get("bits"), classes, pose, oriented)
        yield from check_images(audit, split, files, lambda line: [re.split(r"[/\\]", line)[-1].rpartition(".")[0]])
        yield from check_left_out(audit, split, files, labels, comparer)
        yield from audit.compare_records(split, comparer, sources_of(audit, split, files, labels))
    masks = "mask, " if options["masks"] else ""
    audit.claim(f"every image, box, {masks}keypoint and corner of the label files of {', '.join(audit.splits)}")


def _stored_classes(audit: Audit, names: dict[int, str]) -> dict[int, Class | None]:
    if (chosen := audit.chosen_sources()) is not None:
        return by_source({int(number): each for number, each in chosen.items()}, True)
    return by_source({number: (number + 1, name) for number, name in names.items()}, False)


def _description(files: list[Blob], encoding: str | None) -> tuple[dict[str, Any], dict[int, str]]:
    """The YAML's keys, and the classes' names by number."""
    keys: Any = {}
    for blob in files:
        if blob.name.lower().endswith((".yaml", ".yml")):
            try:
                keys = yaml.load(read_utf8(blob, encoding).decode().rstrip("\x1a\0"), yaml.BaseLoader)
            except yaml.YAMLError as error:
                raise DataError(f"{blob.name} is not YAML: {error}.") from None
            if isinstance(names := keys.get("names"), list | dict) and names:
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                return keys, {int(float(number)): storable(name) for number, name in pairs}
    lists = [lines_of(blob, encoding) for blob in files if not blob.name.lower().endswith((".yaml", ".yml", ".data"))]
    return keys, {line - 1: name for lines in lists for line, name in lines}


@dataclass(frozen=True)
class _YoloComparer(Comparer):
    classes: dict[int, Class | None]
    pose: tuple[int, int] | None
    oriented: bool

    def objects(self, source: Labelled, entry: LedgerEntry, width: int, height: int) -> Iterator[Expected]:
        assert source.labels
        for number, line in lines_of(source.labels, self.encoding):
            if number in source.excused:
                continue
            row = np.array(line.split(), np.float64).astype(np.float32).astype(np.float64)
            fields: dict[str, Any] = {"object/is_crowd": 0}
            if self.pose or len(row) == 5:
                corners, mask = np.concatenate([row[1:3] - row[3:5] / 2, row[1:3] + row[3:5] / 2]), None
            else:
                points = row[1:].reshape(-1, 2)
                corners, mask = (
                    np.concatenate([points.min(0), points.max(0)]),
                    [(points * (width, height)).ravel().tolist()],
                )
                if self.oriented:
                    fields |= {"object/oriented/x": points[:, 0], "object/oriented/y": points[:, 1]}
            if self.pose:
                points = row[5:].reshape(self.pose) if len(row) > 5 else np.zeros((self.pose[0], 3))
                if points.shape[1] == 2:
                    points = np.pad(points, [(0, 0), (0, 1)], constant_values=1) * (points >= 0).all(1, keepdims=True)
                fields |= {f"object/keypoint/{axis}": points[:, k] for k, axis in enumerate(("x", "y", "visibility"))}
            name = f"{source.labels.name}, line {number:,}"
            yield Expected(name, self.classes[row[0]], corners * ((width, height) * 2), mask, fields)
