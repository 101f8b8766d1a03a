"""Model Garden's own modules, for tests."""

import importlib
import importlib.util
import sys
import warnings

import pytest

# Their __init__ imports every model and its dependencies.
_LEFT_EMPTY = ("official.core", "official.vision", "official.vision.configs")


def garden(name):
    """The module `official.NAME`."""
    pytest.importorskip("official")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for package in _LEFT_EMPTY:
            if package not in sys.modules:
                sys.modules[package] = importlib.util.module_from_spec(importlib.util.find_spec(package))
        return importlib.import_module(f"official.{name}")
