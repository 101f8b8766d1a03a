"""Warnings for symmetries that the data may not have."""

import logging
from collections.abc import Mapping

from dataprep.core.text import counted
from dataprep.readers.volumes.crops import Plan
from dataprep.readers.volumes.symmetries import Symmetries

_log = logging.getLogger("dataprep")
_NERSC_KEYS = ("nbody", "hydro")


def warn_of_spacing(plan: Plan, symmetries: Symmetries) -> None:
    spacings = {name: plan.spacing(number) for number, name in enumerate(plan.names)}
    if unequal := [(name, each) for name, each in spacings.items() if each and symmetries.swap_unequal(each)]:
        name, spacing = unequal[0]
        _log.warning(
            'Training swaps axes of unequal spacing in %s, such as %s with %s. Give symmetries="flips" to only '
            'mirror them, or "all" if you mean to swap them.',
            counted(len(unequal), "volumes"),
            name,
            " x ".join(f"{step:.3g}" for step in spacing),
        )


def warn_of_velocities(keys: Mapping[str, str]) -> None:
    """`keys` has each field's name in its source."""
    if nersc := {field: key for field, key in keys.items() if key.rpartition("/")[2].lower() in _NERSC_KEYS}:
        _log.warning(
            "This is NERSC's %s, whose velocities will not turn with the crops. If they are the channels 1, 2 and 3 "
            "along D, H and W, give vectors=%s. To leave them as they are, give vectors={}.",
            " and ".join(nersc.values()),
            dict.fromkeys(nersc, (1, 2, 3)),
        )
