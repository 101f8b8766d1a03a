"""Every pixel of every tile and mask."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dataprep.core.errors import BadItemError
from dataprep.core.imaging.pixels import is_image_name
from dataprep.core.model.splits import split_in_name
from dataprep.core.raw.blobs import Blob
from dataprep.core.text import storable
from dataprep.kinds.segmentation_records import options_of
from dataprep.verifiers.findings import Finding
from dataprep.verifiers.source.audit import Audit, lost
from dataprep.verifiers.source.inria_masks import Meanings, declared_nodata, expected_mask, given_meanings
from dataprep.verifiers.source.tiles import (
    Comparison,
    expected_image,
    leave_reduced,
    lost_pages,
    places_by_source,
    raster_files,
)

_MASK_FOLDERS = {"gt", "masks", "labels"}
_LONGEST_TILE_LIST = 1 << 20


def check(audit: Audit) -> Iterator[Finding]:
    files, aux = raster_files(audit)
    images, masks = _with_role(files, {"images"}), {_tile_key(name): name for name in _with_role(files, _MASK_FOLDERS)}
    yield from audit.unaccounted(images, "tiles")
    paired = {name: masks[key] for name in images if (key := _tile_key(name)) in masks}
    yield from audit.unaccounted(set(_with_role(files, _MASK_FOLDERS)) - set(paired.values()), "masks")
    audit.use([*paired.values(), *_tile_lists(audit, files)])

    options, tasks = options_of(audit.manifest), []
    nodata = {
        float(value) for split in audit.manifest.splits.values() for value in split.details.get("mask_nodata", ())
    }
    meanings = given_meanings(options["mask_values"]) if "mask_values" in options else Meanings(nodata=tuple(nodata))
    if "mask_values" not in options and (numbers := {value for value in nodata if not np.isnan(value)}):
        declared = [declared_nodata(files[name], aux.get(name.lower())) for name in masks.values()]
        for value in numbers:
            if not any(each is not None and np.isclose(each, value) for each in declared):
                yield lost(".", f"{value:g} was taken for nodata, and no mask declares it")
    for split in audit.splits:
        incomplete = {entry.source for entry in audit.ledgers[split] if entry.status == "skipped"}
        for source, records in places_by_source(audit, split).items():
            if source not in files:
                yield lost(source, "this tile was converted, and is not in RAW")
                continue
            audit.compared[split] += len(records)
            whole, mask = source not in incomplete and not options["crop"], files.get(paired.get(source, ""))
            comparison = Comparison(
                source, source.rpartition("/")[2].rpartition(".")[0], records, whole, bool(options["resize"])
            )
            mask_aux = aux.get(paired.get(source, "").lower())
            tasks.append(_TileTask(files[source], mask, mask_aux, comparison, meanings, options.get("bits")))
    marks: dict[float, str] = {}
    results = audit.scanner.run(tasks, [task.image.size for task in tasks], "Comparing", decodes=True)
    for task, (findings, buildings, _) in zip(tasks, results, strict=True):
        yield from findings
        marks = dict.fromkeys(buildings, str(task)) | marks
    if len(marks) > 1 and "mask_values" not in options:
        found = ", ".join(f"{value:g} for {name}" for value, name in sorted(marks.items())[:3])
        problem = f"different values of the masks are all stored as building: {found}"
        yield Finding("source", ".", problem, "Convert it again with --mask-values and --overwrite.")
    leave_reduced(audit, [str(task) for task, (*_, is_reduced) in zip(tasks, results, strict=True) if is_reduced])
    if options["crop"] or options["resize"]:
        audit.leave_unchecked("The pixels that --crop leaves out, or the detail that --resize does.")
    audit.claim("every pixel of every tile and mask in RAW")


def _with_role(files: dict[str, Blob], folders: set[str]) -> list[str]:
    """The innermost folder that says what a picture is counts."""

    def role(path: str) -> str | None:
        return next((part for part in path.lower().split("/")[-2::-1] if part in {"images", *_MASK_FOLDERS}), None)

    return sorted(name for name in files if is_image_name(name) and role(name) in folders)


def _tile_key(path: str) -> tuple[str, str]:
    *folders, name = path.split("/")
    return next(filter(None, map(split_in_name, folders[::-1])), "train"), name.rpartition(".")[0].lower()


def _tile_lists(audit: Audit, files: dict[str, Blob]) -> Iterator[str]:
    """Files that name every tile that was held out, as one given to --val-tiles does."""
    held = {name.lower() for split in audit.manifest.splits.values() for name in split.details.get("held_out", ())}
    for name, blob in files.items():
        if held and blob.size <= _LONGEST_TILE_LIST and re.search(r"(?i)\.(txt|[ct]sv|lst)$", name):
            text = blob.head(blob.size).replace(b"\0", b"").decode(errors="replace").lower()
            if all(tile in text for tile in held):
                yield name


@dataclass(frozen=True)
class _TileTask:
    image: Blob
    mask: Blob | None
    mask_aux: Blob | None
    comparison: Comparison
    meanings: Meanings
    bits: int | None

    def __str__(self) -> str:
        return storable(self.image.name)

    def __call__(self) -> tuple[list[Finding], list[float], bool]:
        """Also the values of the mask that stand for a building, and whether the tile has more than is stored."""
        try:
            mask, buildings = expected_mask(self.mask, self.mask_aux, self.meanings) if self.mask else (None, [])
            image, tolerance, is_reduced = expected_image(data := self.image.read(), self.bits)
            findings = [*self.comparison.findings(image, tolerance, mask), *lost_pages(str(self), data)]
            return findings, buildings, is_reduced
        except BadItemError as error:
            return [lost(str(self), f"it cannot be compared: {error}")], [], False
