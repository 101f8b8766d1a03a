"""Carrying to the workers what a script has set in the user's modules, which a worker imports anew."""

import pkgutil
import sys
from contextlib import suppress
from types import ModuleType
from typing import NamedTuple

from dataprep.converters.sources.records.fingerprints import Fingerprinter, NoFingerprintError, Place
from dataprep.converters.sources.records.pickling import packed, unpacked
from dataprep.core.errors import UsageError


class Setting(NamedTuple):
    place: Place
    fingerprint: str
    data: bytes


def packed_settings(found: dict[Place, object]) -> list[Setting]:
    """What cannot be sent, such as a connection, is each worker's own. The script's arguments go along."""
    settings = []
    for place, value in (found | {("sys", "", "argv"): sys.argv}).items():
        if place[0] != "__main__" and "<locals>" not in place[1] and not isinstance(value, ModuleType):
            with suppress(NoFingerprintError, UsageError):
                settings.append(Setting(place, Fingerprinter().of(value), packed(value, "")))
    return settings


def restore(settings: list[Setting]) -> None:
    """Only what differs is replaced, so that a sentinel or a singleton stays the one object."""
    for (module, owner_name, name), fingerprint, data in reversed(settings):  # A function's values come before it.
        try:
            owner = pkgutil.resolve_name(f"{module}:{owner_name}")
        except (ImportError, AttributeError, ValueError):  # It came whole, with build.
            continue
        with suppress(NoFingerprintError, KeyError):
            if Fingerprinter().of(vars(owner)[name]) == fingerprint:
                continue
        with suppress(AttributeError):  # An enum's members cannot be set, here or by a script.
            setattr(owner, name, unpacked(data, f"{module}.{name}"))
