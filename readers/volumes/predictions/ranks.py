"""Sharing whole volumes among ranks, so that each can blend and write its own without the others."""

import heapq

from dataprep.readers.plan import EpochPlan
from dataprep.readers.volumes.crops import CropPlan


def own_volumes(crops: CropPlan, epoch: EpochPlan) -> list[int]:
    """The largest go first, each to the rank that has the fewest windows so far."""
    counts, own = [len(crops.windows_of(volume)) for volume in range(len(crops.names))], []
    loads = [(0, rank) for rank in range(epoch.world_size)]
    for volume in sorted(range(len(counts)), key=lambda volume: -counts[volume]):
        load, rank = loads[0]
        heapq.heapreplace(loads, (load + counts[volume], rank))
        if rank == epoch.rank:
            own.append(volume)
    return sorted(own)
