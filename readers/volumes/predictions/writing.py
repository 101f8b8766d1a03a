"""Blending windows into volumes, and writing each on its source's grid as soon as it is complete."""

import itertools
import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path

from dataprep.core.model.arrays import Array
from dataprep.core.storage.files import writing_to
from dataprep.core.storage.paths import AnyPath
from dataprep.indexers.split import Split
from dataprep.kinds.volumes import VolumeDetails, volumes_in
from dataprep.kinds.volumes_restoring import OnSourceGrid
from dataprep.readers.volumes.crops import CropPlan
from dataprep.readers.volumes.predictions.blending import Canvas
from dataprep.readers.volumes.predictions.files import FileFormat, PredictionFile
from dataprep.readers.volumes.predictions.meaning import Content, Meaning
from dataprep.readers.volumes.predictions.scratch import Scratch, ScratchArray
from dataprep.readers.volumes.predictions.windows import Window

_log = logging.getLogger("dataprep")
_BOX = (16, 128, 512)  # Restored at a time, along D, H and W.


def write_volumes(
    windows: Iterable[Window],
    split: Split,
    crops: CropPlan,
    meaning: Meaning,
    folder: AnyPath,
    format: FileFormat | None,
) -> list[AnyPath]:
    details = volumes_in(split.entry.details)
    files = [PredictionFile(folder, name, details[name], format) for name in crops.names]
    if skipped := split.entry.tally.skipped.get("volumes"):
        _log.warning(
            "%d of the volumes of %s were skipped when converting, and get no prediction.", skipped, split.name
        )
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        work = tempfile.TemporaryDirectory(prefix=".dataprep-", dir=folder if isinstance(folder, Path) else None)
    with work:
        scratch, canvases, written = Scratch(Path(work.name)), dict[int, Canvas](), []
        for window in windows:  # Not within `writing_to`, since the caller's own code runs here.
            number, content = window.crop.volume, meaning.content(window)
            with writing_to(folder):
                if number not in canvases:
                    canvases[number] = Canvas(crops.volumes[number], crops.size, window, scratch)
                canvases[number].add(window)
                if window.completes_volume:
                    _write(canvases.pop(number), content, meaning.threshold, files[number], scratch)
                    written.append(number)
    return [files[number].path for number in sorted(written)]


def _write(canvas: Canvas, content: Content, threshold: float, file: PredictionFile, scratch: Scratch) -> None:
    """Box by box into the file's own order, since a slab of the file may cut across the whole canvas."""
    grid = _on_source_grid(canvas.array, file.volume, content)
    channels = grid.channels if content == "scores" else None
    dtype = "uint8" if content == "threshold" else grid.dtype.name
    result = scratch.zeros(file.layout(grid.shape, channels), dtype)
    steps = _box_in_source_order(file.volume)
    for corner in itertools.product(*map(range, (0, 0, 0), grid.shape, steps)):
        box = [slice(at, at + step) for at, step in zip(corner, steps, strict=True)]
        values = _on_source_grid(canvas.array, file.volume, content).read(box)
        file.channels_first(result.view())[:, *box] = values >= threshold if content == "threshold" else values
    file.write(result, grid.affine, scratch.folder)


def _on_source_grid(blended: ScratchArray, volume: VolumeDetails, content: Content) -> OnSourceGrid:
    values: Array = blended.view()
    return OnSourceGrid(values[0] if content == "ids" else values, volume, classes=content == "highest")


def _box_in_source_order(volume: VolumeDetails) -> list[int]:
    """The canvas's rows are read in long runs, however its axes were turned."""
    order = volume["preprocessed"]["order"] if "preprocessed" in volume else [0, 1, 2]
    return [_BOX[order.index("DHW".index(axis))] for axis in volume["sources"]["data"]["axes"] if axis != "C"]
