"""Reading an array whole, with no stage before it."""

import tempfile
from pathlib import Path

from dataprep.converters.sources.volumes.arrays import FlatArray, StoredArray, reading
from dataprep.core.model.arrays import Array
from dataprep.core.storage.paths import AnyPath


def read_all(array: StoredArray, scratch: AnyPath) -> Array:
    """What must be unpacked first is unpacked on this machine, and kept only for as long as it takes."""
    if isinstance(array, FlatArray) or not (packed := [part for part in array.parts if part.is_packed]):
        return _read(array, scratch)
    with tempfile.TemporaryDirectory(prefix="dataprep-") as folder:
        for part in packed:
            part.unpack(Path(folder))
        return _read(array, Path(folder))


def _read(array: StoredArray, scratch: AnyPath) -> Array:
    is_stream = isinstance(array, FlatArray) and array.is_packed
    with reading(array.title, array.path), (array.forward_reader if is_stream else array.reader)(scratch) as read:
        return read([slice(0, side) for side in array.shape])
