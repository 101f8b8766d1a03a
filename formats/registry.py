"""The formats by name."""

import importlib

from dataprep.core.errors import DataError
from dataprep.formats.base import Format

FORMAT_NAMES = ("tfrecord", "ofrecord", "npy")


def get_format(name: str) -> Format:
    if name not in FORMAT_NAMES:
        raise DataError(f"The format {name!r} is not known to this release.", remedy="Upgrade dataprep.")
    container: Format = importlib.import_module(f"dataprep.formats.{name}").FORMAT
    return container
