"""This process's place among the ranks: from a live process group, or else as its launcher tells it."""

import json
import os
import re
import sys
from typing import NamedTuple

from dataprep.core.errors import UsageError
from dataprep.core.execution.engines import worker_count

# Rank, world size, rank on the node, ranks on the node.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("HOROVOD_RANK", "HOROVOD_SIZE", "HOROVOD_LOCAL_RANK", "HOROVOD_LOCAL_SIZE"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
    # A batch script has SLURM_PROCID and SLURM_NTASKS too, though it runs alone. Only srun sets the step's.
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"),
)
_TORCH = _LAUNCHERS[0]


class Place(NamedTuple):
    """What is not known of the node is None."""

    rank: int = 0
    world_size: int = 1
    local_rank: int | None = None
    local_size: int | None = None


class UnknownRankError(UsageError):
    """A process group that is set up later would answer it."""


def find_place(rank: int | None, world_size: int | None) -> Place:
    """What the caller gives goes before what is found."""
    node = _number_in(2), _number_in(3)
    if world_size is not None and (rank is not None or world_size == 1):
        return Place(rank or 0, world_size, *node)
    found = _live_group() or _launched() or _tensorflow_cluster()
    if found is None or found[1] == 1:
        _refuse_signs_of_ranks(is_grouped=_live_group() is not None)
    if found is None and rank is None and world_size is not None:
        raise UnknownRankError("world_size was given without rank, and no launcher gives one.")
    found = found or (0, 1)
    return Place(found[0] if rank is None else rank, found[1] if world_size is None else world_size, *node)


def cores_of_rank(place: Place, gpus: int) -> int:
    """This rank's share of the cores. Where it is bound to cores of its own, those are not divided again."""
    own = shared = worker_count(None)
    # Slurm and MPI bind the ranks that they start. torchrun's ranks share the cores of the process that started them.
    if place.local_size and any(_number(names[3]) == place.local_size for names in _LAUNCHERS[1:]):
        shared = _number("SLURM_CPUS_ON_NODE") or os.cpu_count() or own
    elif sys.platform == "linux" and place.local_size and os.getppid():
        shared = len(os.sched_getaffinity(os.getppid()))
    ranks = place.local_size or max((place.local_rank or 0) + 1, min(place.world_size, gpus))
    return max(1, min(own, max(own, shared) // ranks))


def _live_group() -> tuple[int, int] | None:
    """No framework is imported for this: one that has a group is loaded already."""
    torch, jax = sys.modules.get("torch.distributed"), sys.modules.get("jax")
    if torch and torch.is_available() and torch.is_initialized():
        return torch.get_rank(), torch.get_world_size()
    if jax and jax.distributed.is_initialized():
        return jax.process_index(), jax.process_count()
    return None


def _launched() -> tuple[int, int] | None:
    rank, size, local_rank, local_size = map(_number, _TORCH)
    node = _number("NODE_RANK")
    # Lightning's own launcher sets no RANK.
    if rank is None and size and local_rank is not None and node is not None and (local_size or not node):
        return node * (local_size or 0) + local_rank, size
    for names in _LAUNCHERS:
        if (rank := _number(names[0])) is not None and (size := _number(names[1])) is not None:
            return rank, size
    return None


def _tensorflow_cluster() -> tuple[int, int] | None:
    """The chief comes first, then the workers. An evaluator reads alone."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        counts = [len(config.get("cluster", {}).get(job, ())) for job in ("chief", "worker")]
        if sum(counts) < 2 or config["task"]["type"] not in ("chief", "worker"):
            return None
        return int(config["task"]["index"]) + (counts[0] if config["task"]["type"] == "worker" else 0), sum(counts)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UnknownRankError("TF_CONFIG does not say which task this is. Give rank and world_size.") from None


def _refuse_signs_of_ranks(is_grouped: bool) -> None:
    if is_grouped or (_number(_TORCH[0]), _number(_TORCH[1])) == (0, 1):
        return  # Jobs of one process each, as in a sweep.
    alone = {name: value for names in _LAUNCHERS for name, value in zip(names, (0, 1, 0, 1), strict=True)}
    alone |= {"PMIX_RANK": 0, "NODE_RANK": 0}
    if signs := [f"{name}={os.environ[name]}" for name, value in alone.items() if (_number(name) or 0) > value]:
        raise UnknownRankError(
            f"There are several ranks ({', '.join(signs)}), and nothing says which of how many this one is.",
            remedy="Set up the process group before reading, or give rank and world_size.",
        )


def _number_in(column: int) -> int | None:
    launchers = [_TORCH, *(names for names in _LAUNCHERS[1:] if os.environ.get(names[1]))]
    return next((number for names in launchers if (number := _number(names[column])) is not None), None)


def _number(variable: str) -> int | None:
    text = os.environ.get(variable)
    if not text or text == "-1":  # Hugging Face's scripts write -1 for no rank.
        return None
    match = re.match(r"\d+", text)  # Slurm writes `4(x2),3`.
    if match is None:
        raise UsageError(f"{variable} is {text!r}, not a number. Give rank and world_size.")
    return int(match[0])
