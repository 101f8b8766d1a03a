"""The reader that matches a dataset."""

import inspect
from collections.abc import Callable, Mapping

from dataprep.core.errors import UsageError
from dataprep.indexers.split import Split
from dataprep.kinds.registry import dataset_of, kind_of, load
from dataprep.readers.reader import Reader


def reader_for(split: Split) -> type[Reader]:
    reader: type[Reader] = load(kind_of(split).reader)
    return reader


def match_reader(split: Split, options: Mapping[str, object]) -> tuple[Callable[..., Reader], dict[str, object]]:
    """The reader, and those of `options` that are set, with a crop where batches need one."""
    reader, given = reader_for(split), {name: value for name, value in options.items() if value is not None}
    if foreign := [
        name
        for name in ("backend", "crop", "key_map", "label_base")
        if name in given.keys() - inspect.signature(reader).parameters
    ]:
        raise UsageError(f"The reader for {dataset_of(split)} has no {' or '.join(foreign)}.")
    if "crop" not in given and (crop := reader._fitting_crop(split)):
        given["crop"] = crop
    return reader, given
