"""Every voxel, as each container's own library gives it."""

import itertools
import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dataprep.core.errors import DataprepError
from dataprep.core.extras import import_extra
from dataprep.core.storage.paths import AnyPath, on_disk, walk_files
from dataprep.core.text import storable
from dataprep.indexers.split import Split
from dataprep.kinds.volumes import Origin, volumes_in
from dataprep.verifiers.findings import Finding
from dataprep.verifiers.source.audit import Audit, lost

_CONTAINER = re.compile(r"(?i)(.*?\.(npy|npz|h5|hdf5|hdf|nii|nii\.gz|zarr))(/.*)?")
_SLAB_BYTES = 64 << 20


def check(audit: Audit) -> Iterator[Finding]:
    tasks, used = [], set[str]()
    single = audit.raw.is_file() or any((audit.raw / name).exists() for name in ("zarr.json", ".zarray", ".zgroup"))
    found = {} if single else _containers(audit.raw)
    for name, split in audit.splits.items():
        skipped = {entry.source for entry in audit.ledgers[name] if entry.status == "skipped"}
        blocks: dict[str, list[Split]] = {}
        for part in split.parts():
            blocks.setdefault((part.shards[0].details or {})["volume"], []).append(part)
        for volume, details in volumes_in(split.entry.details).items():
            files = {field: source["file"] for field, source in details["sources"].items()}
            used.update(files.values())
            paths = {field: audit.raw if single else audit.raw / found.get(file, file) for field, file in files.items()}
            if volume in blocks:
                audit.compared[name] += len(blocks[volume])
                tasks.append(_VolumeTask(paths, details["sources"], blocks[volume], files["data"] not in skipped))
    audit.inventory = ()
    # A skipped volume's ledger line names its data; its label is known by the volume's name.
    partners = {entry.id.rpartition("/")[2] for ledger in audit.ledgers.values() for entry in ledger if entry.skips}
    yield from audit.unaccounted(
        (name for name in found.keys() - used if not any(each in name for each in partners)), "volumes"
    )
    sizes = [sum(part.shards[0].size for part in task.blocks) for task in tasks]
    for findings in audit.scanner.run(tasks, sizes, "Comparing", decodes=True):
        yield from findings
    audit.claim("every voxel of each volume's data and label in RAW")


def _containers(raw: AnyPath) -> dict[str, str]:
    """Each file or store: its name as a ledger has it, and as it is."""
    matches = (_CONTAINER.fullmatch(name) for name, _ in walk_files(raw))
    return {storable(match[1]): match[1] for match in matches if match}


@dataclass(frozen=True)
class _VolumeTask:
    """`sources` has each field's file, key and axes. With `whole`, the blocks must cover the volume."""

    paths: dict[str, AnyPath]
    sources: dict[str, Origin]
    blocks: list[Split]
    whole: bool

    def __str__(self) -> str:
        return self.sources["data"]["file"]

    def __call__(self) -> list[Finding]:
        findings: list[Finding] = []
        for field, source in self.sources.items():
            try:
                with ExitStack() as stack:
                    findings += self._compare(
                        field, _open(stack.enter_context(on_disk(self.paths[field])), source["key"], stack), source
                    )
            except DataprepError:
                raise
            except Exception as error:  # Each library has its own types.
                findings.append(lost(source["file"], f"it cannot be compared ({error})"))
        return findings

    def _compare(self, field: str, array: Any, source: Origin) -> Iterator[Finding]:
        axes, boxes = source["axes"], []
        for part in self.blocks:
            record = part[0]
            stored, origin = record[field], record["origin"]
            boxes.append([(at, at + side) for at, side in zip(origin, stored.shape, strict=False)])
            step = max(1, _SLAB_BYTES // stored[0].nbytes)
            for start in range(0, len(stored), step):
                slab = stored[start : start + step]
                box = {axis: slice(*span) for axis, span in zip("DHW", boxes[-1], strict=True)}
                box |= {"D": slice(origin[0] + start, origin[0] + start + len(slab)), "C": slice(None)}
                values = np.asarray(array[tuple(box[axis] for axis in axes)])
                values = values.transpose([axes.index(axis) for axis in "DHWC" if axis in axes])
                with np.errstate(all="ignore"):
                    expected = (values if "C" in axes else values[..., None]).real.astype(stored.dtype)
                if not np.array_equal(slab, expected, equal_nan=stored.dtype.kind == "f"):
                    problem = (
                        f"its {field} is not that of {source['file']}, within planes {start} to {start + len(slab)}"
                    )
                    yield lost(part.shards[0].name, problem, 0)
                    break
        if self.whole and (gap := _first_gap(boxes, [array.shape[axes.index(axis)] for axis in "DHW"])):
            yield lost(source["file"], f"its voxel {gap} is in no block")


def _first_gap(boxes: list[list[tuple[int, int]]], shape: list[int]) -> tuple[int, ...] | None:
    """The borders of all boxes cut the volume into cells, each of which is covered whole or not at all."""
    cuts = [sorted({0, side, *(min(side, at) for box in boxes for at in box[axis])}) for axis, side in enumerate(shape)]
    covered = np.zeros([len(each) - 1 for each in cuts], bool)
    for box in boxes:
        covered[tuple(itertools.starmap(slice, map(np.searchsorted, cuts, box)))] = True
    cell = np.unravel_index(covered.argmin(), covered.shape)
    return None if covered.all() else tuple(each[int(at)] for each, at in zip(cuts, cell, strict=True))


def _open(path: Path, key: str, stack: ExitStack) -> Any:
    name = path.name.lower()
    if path.is_dir():
        import zarr

        return zarr.open_array(path, path=key, mode="r")
    if name.endswith(".npy"):
        return np.load(path, "r", allow_pickle=False)
    if name.endswith(".npz"):
        return stack.enter_context(np.load(path, allow_pickle=False))[key]
    if name.endswith((".nii", ".nii.gz")):
        values = np.asanyarray(import_extra("nibabel", "nifti", f"Reading {path.name}").load(path).dataobj)
        return (
            values.squeeze(tuple(k for k in range(3, values.ndim) if values.shape[k] == 1))
            if values.ndim > 4
            else values
        )
    return stack.enter_context(import_extra("h5py", "hdf5", f"Reading {path.name}").File(path, "r", locking=False))[key]
