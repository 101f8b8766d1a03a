"""The records of one of our outputs, each with its ledger line."""

from collections.abc import Iterator

import numpy as np

from dataprep.converters.pipeline.source import SplitListing
from dataprep.converters.sources.shards.items import Arrays, RecordCopier, StoredItem, VolumeCopier
from dataprep.core.errors import DataError
from dataprep.core.model.ledger import encode_entries, read_ledger
from dataprep.core.model.manifest import Manifest
from dataprep.core.model.schema import Schema
from dataprep.core.storage.paths import AnyPath, for_each, read_range
from dataprep.formats.checksums import decode_checksums
from dataprep.formats.npy_header import HEADER_BYTES, decode_header
from dataprep.formats.registry import RECORD_FORMATS, get_format
from dataprep.formats.webdataset.fields import KEY
from dataprep.indexers.foreground import read_foreground
from dataprep.indexers.opening import open_split
from dataprep.indexers.scanning import REBUILD
from dataprep.indexers.split import OpenShard


def list_own(root: AnyPath, manifest: Manifest, name: str) -> SplitListing:
    split, shards = manifest.splits[name], open_split(root, name).shards
    arrays_only = get_format(manifest.format).conventions.arrays
    if arrays_only:
        arrays = for_each(root, lambda shard: _arrays(shard, split.schema), shards)
        places = (place for each in zip(shards, arrays, strict=True) for place in _rows(*each))
    else:
        places = (place for shard in shards for place in _payloads(shard))
    items, skipped, positions = [], [], {}
    for entry in read_ledger(root, name):
        if entry.status == "skipped":
            skipped.append(entry)
        else:
            if entry.position is not None:
                positions[entry.id], entry.position = entry.position, None
            items.append(StoredItem(entry.id, encode_entries([entry]), *next(places)))
    if positions:
        items.sort(key=lambda item: positions[item.id])

    whole_files = split.schema.record_per_file
    return SplitListing(
        name,
        split.schema,
        VolumeCopier() if whole_files else RecordCopier(manifest.format, keeps_keys=KEY in split.schema.names),
        items,
        split.found,
        details=split.details,
        shard_per_item=whole_files or (arrays_only and None in split.schema.fields[0].shape),
        left_out=skipped,
        statistics=split.statistics,
        foreground=read_foreground(root, manifest, name),
    )


def _payloads(shard: OpenShard) -> Iterator[tuple[AnyPath | Arrays, int, int]]:
    return ((shard.paths[0], *place) for place in RECORD_FORMATS[shard.format].places(shard.sidecars[0]))


def _rows(shard: OpenShard, arrays: Arrays) -> Iterator[tuple[AnyPath | Arrays, int, int]]:
    return ((arrays, number, shard.size // shard.records) for number in range(shard.records))


def _arrays(shard: OpenShard, schema: Schema) -> Arrays:
    arrays = Arrays(dict(zip(schema.names, shard.paths, strict=True)), {}, {}, shard.details or {})
    for field, path, table in zip(schema.fields, shard.paths, shard.sidecars, strict=True):
        header, crcs = decode_header(read_range(path, 0, HEADER_BYTES)), decode_checksums(table)
        if header is None or not header.fits(np.dtype(field.dtype).str, len(crcs), path.stat().st_size):
            raise DataError(f"{path}: its npy header is damaged.", remedy=REBUILD)
        arrays.headers[field.name], arrays.crcs[field.name] = header, crcs if schema.record_per_file else ()
    return arrays
