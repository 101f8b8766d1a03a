"""The formats by name."""

from dataprep.core.errors import DataError
from dataprep.formats import npy, ofrecord, tfrecord
from dataprep.formats.base import Format
from dataprep.formats.framed import FramedFormat
from dataprep.formats.records import RecordFormat
from dataprep.formats.webdataset import container as webdataset

_ALL: tuple[Format, ...] = (tfrecord.FORMAT, ofrecord.FORMAT, npy.FORMAT, webdataset.FORMAT)

FORMATS = {container.name: container for container in _ALL}
RECORD_FORMATS = {container.name: container for container in _ALL if isinstance(container, RecordFormat)}
FRAMED_FORMATS = {container.name: container for container in _ALL if isinstance(container, FramedFormat)}


def get_format(name: str) -> Format:
    if name not in FORMATS:
        raise DataError(f"The format {name!r} is not known to this release.", remedy="Upgrade dataprep.")
    return FORMATS[name]
