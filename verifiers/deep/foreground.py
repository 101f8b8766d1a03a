"""The voxels that were noted for each class, against the stored labels."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from dataprep.core.model.foreground import ClassVoxels, foreground_path
from dataprep.core.storage.paths import AnyPath
from dataprep.indexers.foreground import read_foreground
from dataprep.indexers.scanning import Scanner
from dataprep.indexers.split import Split
from dataprep.verifiers.findings import Finding, Report

_REMEDY = "Convert again with --overwrite."
_VOXELS_AT_ONCE = 1 << 24


def check_foreground(out: AnyPath, splits: dict[str, Split], scanner: Scanner, report: Report) -> None:
    tasks, findings = [], []
    for name, split in splits.items():
        if split.manifest and (noted := read_foreground(out, split.manifest, name)) is not None:
            for shard, part in zip(split.entry.shards, split.parts(), strict=True):
                volume = shard.details["volume"]
                shape = split.entry.details["volumes"][volume]["shape"]
                tasks.append(_BlockCheck(foreground_path(name), part, shape, noted.get(volume, {})))
    for problems in scanner.run(tasks, [task.block.shards[0].size for task in tasks], "Foreground") if tasks else ():
        findings += problems
    report.add(findings, "Every voxel that is noted as foreground has its class." if tasks else None)


@dataclass(frozen=True)
class _BlockCheck:
    """`shape` and `noted` are the whole volume's."""

    file: str
    block: Split
    shape: list[int]
    noted: dict[int, ClassVoxels]

    def __str__(self) -> str:
        return self.block.shards[0].name

    def __call__(self) -> list[Finding]:
        label, details = self.block.read(0, ["label"])["label"], self.block.shards[0].details or {}
        problems = []
        for value, own in self.noted.items():
            voxels = own.voxels.astype(np.int64) - details["origin"]
            found = label[tuple(voxels[((voxels >= 0) & (voxels < label.shape[:3])).all(1)].T)]
            has_class = found[:, 0] == value if label.shape[3] == 1 else found[:, value - 1 : value].sum(1) > 0
            if not has_class.all() or (own.voxels >= self.shape).any():
                problems.append(f"a voxel that it notes for class {value} of {details['volume']} is not of that class")
        if list(label.shape[:3]) == self.shape and _counts(label) != {
            value: own.count for value, own in self.noted.items()
        }:
            problems.append(f"it counts the classes of {details['volume']} differently from how {self} has them")
        return [Finding("content", self.file, problem, _REMEDY) for problem in problems]


def _counts(label: np.ndarray) -> dict[int, int]:
    counts, voxels = Counter[int](), label.reshape(-1, label.shape[3])
    for start in range(0, len(voxels), step := max(1, _VOXELS_AT_ONCE // label.shape[3])):
        part = voxels[start : start + step]
        values, sizes = np.unique(
            part[part > 0] if label.shape[3] == 1 else np.nonzero(part > 0)[1] + 1, return_counts=True
        )
        counts.update(dict(zip(values.tolist(), sizes.tolist(), strict=True)))
    return dict(counts)
