"""Reading an array whole, with no stage before it."""

import tempfile
from pathlib import Path

from dataprep.converters.sources.volumes.arrays import FlatArray, StoredArray, reading
from dataprep.converters.sources.volumes.label_maps import Painted
from dataprep.core.model.arrays import Array
from dataprep.core.model.ledger import Note
from dataprep.core.storage.paths import AnyPath


def read_all(array: StoredArray, scratch: AnyPath, notes: list[Note] | None = None) -> Array:
    """What must be unpacked first is unpacked on this machine, and kept only for as long as it takes.

    What unpacking has to report is added to `notes`.
    """
    if _is_stream(array) or not (packed := [part for part in array.parts if part.is_packed]):
        return _read(array, scratch)
    with tempfile.TemporaryDirectory(prefix="dataprep-") as folder:
        for part in packed:
            part.unpack(Path(folder))
        values = _read(array, Path(folder))
        if notes is not None:
            notes += [note for part in packed for note in part.notes(Path(folder))]
        return values


def _is_stream(array: StoredArray) -> bool:
    return isinstance(array, FlatArray) and array.is_packed and not isinstance(array, Painted)


def _read(array: StoredArray, scratch: AnyPath) -> Array:
    with (
        reading(array.title, array.path),
        (array.forward_reader if _is_stream(array) else array.reader)(scratch) as read,
    ):
        return read([slice(0, side) for side in array.shape])
