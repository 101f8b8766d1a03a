"""The targets of volumes that are not packed. They lie in the manifest, since all blocks of a volume share one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from dataprep.converters.pipeline.source import SplitListing
from dataprep.converters.sources.volumes.blocks import Block
from dataprep.converters.sources.volumes.targets import Targets, target_statistics


def with_targets(listing: SplitListing, targets: dict[str, Targets]) -> SplitListing:
    if not targets:
        return listing
    volumes = cast(dict[str, dict[str, Any]], listing.details["volumes"])
    rows = np.concatenate([targets[name].rows for name in volumes])
    for name, row in zip(volumes, rows.tolist(), strict=True):
        volumes[name]["target"] = targets[name].origin | {"dtype": rows.dtype.name, "values": row}
    blocks = cast(Sequence[Block], listing.items)
    listing.items = [replace(block, target=volumes[block.volume]["target"]["values"]) for block in blocks]
    listing.statistics |= target_statistics(rows)
    listing.measure = lambda some: target_statistics(
        np.concatenate([targets[name].rows for name in dict.fromkeys(block.volume for block in some)])
    )
    return listing
