"""Optional dependencies."""

import importlib.util
from types import ModuleType

from dataprep.core.errors import MissingExtraError


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say in one line which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != module.partition(".")[0]:
            raise
        editable = "" if "-packages" in __file__ else "-e "  # Or pip would replace the checkout with a copy.
        raise MissingExtraError(
            f"{purpose} needs the {extra} extra. In dataprep's checkout, run: pip install {editable}'.[{extra}]'"
        ) from None


def is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False
