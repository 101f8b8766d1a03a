"""Scans of one person on both sides of a hold-out, where the layout's names show that."""

import re
from collections.abc import Mapping, Sequence

from dataprep.core.raw.accounting import warn
from dataprep.core.text import abridged

_SUBJECTS = ("sub-[A-Za-z0-9]+", "BraTS-[A-Z]+-[0-9]+")


def warn_of_shared_subjects(files: Mapping[str, Sequence[str]]) -> None:
    """`files` has one file of each case, by split."""
    for pattern in _SUBJECTS:
        train, val = (
            {*re.findall(rf"(?m)(?:^|/)({pattern})", "\n".join(files.get(name, ())))} for name in ("train", "val")
        )
        if both := sorted(train & val):
            warn(f"Scans of {abridged(both, 3)} are in both train and val. Add --group '{pattern}'.")
