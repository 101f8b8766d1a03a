"""This process's place among the ranks, as its launcher tells it."""

import os
import re
from typing import NamedTuple

from dataprep.core.errors import UsageError

# Rank, world size, rank on the node, ranks on the node.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("HOROVOD_RANK", "HOROVOD_SIZE", "HOROVOD_LOCAL_RANK", "HOROVOD_LOCAL_SIZE"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
    # A batch script has SLURM_PROCID and SLURM_NTASKS too, though it runs alone. Only srun sets the step's.
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"),
)


class Place(NamedTuple):
    rank: int = 0
    world_size: int = 1
    local_rank: int = 0
    local_size: int = 1


def find_place(rank: int | None, world_size: int | None) -> Place:
    """The launcher's word, under what the caller gives."""
    launchers = [names for names in _LAUNCHERS if os.environ.get(names[0]) and os.environ.get(names[1])]
    if not launchers:
        if rank is None and world_size not in (None, 1):
            raise UsageError("world_size was given without rank, and no launcher gives one.")
        return Place(rank or 0, 1 if world_size is None else world_size, rank or 0)
    found = Place(
        *(
            next((_number(names[column]) for names in launchers if os.environ.get(names[column])), default)
            for column, default in enumerate(Place())
        )
    )
    if rank is None:
        rank = 0 if world_size == 1 else found.rank
    return found._replace(rank=rank, world_size=found.world_size if world_size is None else world_size)


def _number(variable: str) -> int:
    match = re.match(r"\d+", os.environ[variable])  # Slurm writes `4(x2),3`.
    if match is None:
        raise UsageError(f"{variable} is {os.environ[variable]!r}, not a number. Give rank and world_size.")
    return int(match[0])
