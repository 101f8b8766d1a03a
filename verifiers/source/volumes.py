"""Every voxel, as each container's own library gives it."""

import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from dataprep.core.errors import DataprepError
from dataprep.core.raw.accounting import Accountant
from dataprep.core.raw.tree import list_files
from dataprep.core.storage.paths import AnyPath
from dataprep.core.text import storable
from dataprep.indexers.split import Split
from dataprep.kinds.volumes import Origin, VolumeDetails, is_packed, volumes_in
from dataprep.verifiers.findings import Finding
from dataprep.verifiers.source.audit import Audit, lost
from dataprep.verifiers.source.packed_volumes import compare_packed, compare_targets, files_in_ledgers
from dataprep.verifiers.source.preprocessed import PreprocessedTask, check_preprocessed
from dataprep.verifiers.source.volume_files import (
    CONTAINER,
    ITK,
    as_stored,
    compare_affine,
    detached_data,
    files_of,
    is_slices,
    open_source,
    slice_paths,
    stem_of,
)
from dataprep.verifiers.source.volume_leftovers import Leftovers
from dataprep.verifiers.source.volume_names import Volume, check_bids_classes, check_names, read_descriptions
from dataprep.verifiers.source.volume_spacing import compare_spacing, sidecars

_SLAB_BYTES = 64 << 20


def check(audit: Audit) -> Iterator[Finding]:
    tasks, used, preprocessed = [], files_in_ledgers(audit), {}
    single = audit.raw.is_file() or _is_store(audit.raw)
    audit.inventory = set[str]()
    found = {} if single else _take_inventory(audit)

    def path_of(file: str) -> AnyPath:
        return audit.raw if single else audit.raw / found.get(file, file)

    for name, split in audit.splits.items():
        skipped = {entry.source for entry in audit.ledgers[name] if entry.status == "skipped"}
        blocks: dict[str, list[Split]] = {}
        for part in () if is_packed(split.entry) else split.parts():
            blocks.setdefault((part.shards[0].details or {})["volume"], []).append(part)
        for volume, details in volumes_in(split.entry.details).items():
            files = {file for source in details["sources"].values() for file in files_of(source)}
            used.update(files)
            paths = {file: path_of(file) for file in files}
            if volume in blocks:
                audit.compared[name] += len(blocks[volume])
                if "preprocessed" in details:
                    preprocessed[name, volume] = PreprocessedTask(paths, details, blocks[volume])
                elif audit.manifest.options.keys() & {"orient", "spacing", "normalize"}:
                    yield lost(details["sources"]["data"]["file"], "it was not preprocessed, which the options ask for")
                tasks.append(
                    _VolumeTask(paths, details, blocks[volume], details["sources"]["data"]["file"] not in skipped)
                )
    volumes = list(_volumes(audit))
    described = {name: path_of(name) for name in audit.inventory if name.lower().rpartition("/")[2] == "dataset.json"}
    descriptions = read_descriptions(described, audit.manifest.options.get("encoding"))
    yield from check_names(audit, volumes, descriptions)
    tables = {name: path_of(name) for name in audit.inventory if name.endswith("dseg.tsv")}
    yield from check_bids_classes(audit, volumes, tables)
    named = used | {entry.source for ledger in audit.ledgers.values() for entry in ledger}
    unread = found.keys() - _with_companions(named, path_of)
    unread = Leftovers(audit, volumes, descriptions, found, path_of).without_expected(unread)
    partners = _labels_of_skipped(audit, unread, used)
    audit.use(_with_companions(named | partners, path_of) | described.keys() | tables.keys())
    yield from audit.unaccounted(unread - partners, "volumes")
    sizes = [sum(part.shards[0].size for part in task.blocks) for task in tasks]
    for findings in audit.scanner.run(tasks, sizes, "Comparing", decodes=True):
        yield from findings
    if preprocessed:
        yield from check_preprocessed(audit, preprocessed)
    yield from compare_packed(audit, path_of)
    yield from compare_targets(audit, path_of)
    has_targets = any("target" in split.statistics for split in audit.manifest.splits.values())
    state = ", preprocessed as the options say," if preprocessed else ""
    audit.claim(
        f"every {'target and every ' if has_targets else ''}voxel of each volume's data and label in RAW{state}"
    )


def _is_store(folder: AnyPath) -> bool:
    return any((folder / name).exists() for name in ("zarr.json", ".zarray", ".zgroup"))


def _take_inventory(audit: Audit) -> dict[str, str]:
    """Each file or store of volumes: its name as a ledger has it, and as it is."""
    stores = set[str]()

    def is_one_file(folder: str) -> bool:
        if folder.lower().endswith(".zarr") or _is_store(audit.raw / folder):
            stores.add(folder)
        return folder in stores

    files = list_files(audit.raw, audit.scanner.progress, Accountant(), is_one_file)
    audit.inventory = set(map(storable, files))
    return {storable(name): name for name in files if name in stores or CONTAINER.search(name)}


def _volumes(audit: Audit) -> Iterator[Volume]:
    for name, split in audit.splits.items():
        packed = {entry.source: entry.details for entry in audit.ledgers[name] if entry.details}
        for details in (*volumes_in(split.entry.details).values(), *packed.values()):
            yield Volume(name, details["sources"], split.entry.details.get("channels", []))


def _with_companions(files: set[str], path_of: Callable[[str], AnyPath]) -> set[str]:
    """With the slices, the values and the sidecars that belong to them."""
    found = set(files)
    for name in files:
        folder = name[: name.rfind("/") + 1]
        with suppress(OSError, ValueError):  # Comparing it will say what is wrong.
            if is_slices(name):
                found.update(folder + storable(path.name) for path in slice_paths(path_of(name), name))
            elif ITK.search(name) and (values := detached_data(path_of(name))):
                found.add(folder + storable(values))
            else:
                found.update(sidecars(name))
    return found


def _labels_of_skipped(audit: Audit, files: set[str], known: set[str]) -> set[str]:
    """A skipped volume's ledger line names its data. Its label shares its name, its numbers or its folder.

    `known` has the files of the volumes that the manifest describes.
    """
    entries = [entry for ledger in audit.ledgers.values() for entry in ledger]
    skipped = [entry for entry in entries if entry.skips and entry.source not in known]
    if not skipped:
        return set()
    names = "|".join(re.escape(entry.id.rpartition("/")[2]) for entry in skipped)
    named = re.compile(rf"(?<![a-z\d])({names})(?![a-z\d])")
    numbers = {_numbers(re.sub(r"_000\d\.", ".", entry.source)) for entry in skipped} - {()}
    folders = {entry.source.rpartition("/")[0] + "/" for entry in skipped}
    folders -= {entry.source.rpartition("/")[0] + "/" for entry in entries if not entry.skips}
    return {
        file for file in files if named.search(file) or _numbers(file) in numbers or file.startswith(tuple(folders))
    }


def _numbers(file: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\d+", stem_of(file)))


@dataclass(frozen=True)
class _VolumeTask:
    """With `whole`, the blocks must cover the volume. `paths` is by file."""

    paths: dict[str, AnyPath]
    details: VolumeDetails
    blocks: list[Split]
    whole: bool

    def __str__(self) -> str:
        return self.details["sources"]["data"]["file"]

    def __call__(self) -> list[Finding]:
        findings: list[Finding] = []
        for field, source in self.details["sources"].items():
            try:
                if "preprocessed" in self.details:
                    return list(self._check_placement())
                with ExitStack() as stack:
                    findings += self._compare(field, open_source(self.paths, source, stack), source)
                    if field == "data" and "affine" in self.details:
                        findings += compare_affine(self.paths[source["file"]], np.array(self.details["affine"]), source)
                    if field == "data" and "spacing" in self.details:
                        findings += compare_spacing(self.paths, self.details["spacing"], source)
            except DataprepError:
                raise
            except Exception as error:  # Each library has its own types.
                findings.append(lost(source["file"], f"it cannot be compared ({error})"))
        return findings

    def _check_placement(self) -> Iterator[Finding]:
        """Of a preprocessed volume, whose values have a task of their own."""
        source, places = self.details["sources"]["data"], (part.shards[0].details or {} for part in self.blocks)
        boxes = [[(at, at + side) for at, side in zip(own["origin"], own["shape"], strict=True)] for own in places]
        if self.whole and (gap := _first_gap(boxes, self.details["shape"])):
            yield lost(source["file"], f"its stored voxel {gap} is in no block")
        if affine := self.details["preprocessed"].get("affine"):
            yield from compare_affine(self.paths[source["file"]], np.array(affine), source)
        elif spacing := self.details["preprocessed"].get("spacing"):
            yield from compare_spacing(self.paths, spacing, source)

    def _compare(self, field: str, array: Any, source: Origin) -> Iterator[Finding]:
        axes, boxes = source["axes"], []
        moment = (0,) if len(array.shape) == 5 and array.shape[0] == 1 else ()
        for part in self.blocks:
            record = part[0]
            stored, origin = record[field], record["origin"]
            boxes.append([(at, at + side) for at, side in zip(origin, stored.shape, strict=False)])
            step = max(1, _SLAB_BYTES // stored[0].nbytes)
            for start in range(0, len(stored), step):
                slab = stored[start : start + step]
                box = {axis: slice(*span) for axis, span in zip("DHW", boxes[-1], strict=True)}
                box |= {"D": slice(origin[0] + start, origin[0] + start + len(slab)), "C": slice(None)}
                values = np.asarray(array[(*moment, *(box[axis] for axis in axes))])
                expected = as_stored(values, axes, field, stored.dtype)
                if not np.array_equal(slab, expected, equal_nan=stored.dtype.kind == "f"):
                    problem = (
                        f"its {field} is not that of {source['file']}, within planes {start} to {start + len(slab)}"
                    )
                    yield lost(part.shards[0].name, problem, 0)
                    break
        space = [array.shape[len(moment) + axes.index(axis)] for axis in "DHW"]
        if self.whole and (gap := _first_gap(boxes, space)):
            yield lost(source["file"], f"its voxel {gap} is in no block")


def _first_gap(boxes: list[list[tuple[int, int]]], shape: list[int]) -> tuple[int, ...] | None:
    """The borders of all boxes cut the volume into cells, each of which is covered whole or not at all."""
    cuts = [sorted({0, side, *(min(side, at) for box in boxes for at in box[axis])}) for axis, side in enumerate(shape)]
    covered = np.zeros([len(each) - 1 for each in cuts], bool)
    for box in boxes:
        covered[tuple(itertools.starmap(slice, map(np.searchsorted, cuts, box)))] = True
    cell = np.unravel_index(covered.argmin(), covered.shape)
    return None if covered.all() else tuple(each[int(at)] for each, at in zip(cuts, cell, strict=True))
