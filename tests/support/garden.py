"""Model Garden's own modules, for tests."""

import importlib
import importlib.util
import sys
import warnings

import pytest


def garden(name):
    """The module `official.NAME`. The packages above it stay empty, since their __init__ imports every model."""
    pytest.importorskip("official")
    parts = f"official.{name}".split(".")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for package in (".".join(parts[:depth]) for depth in range(2, len(parts))):
            if package not in sys.modules:
                sys.modules[package] = importlib.util.module_from_spec(importlib.util.find_spec(package))
        return importlib.import_module(".".join(parts))
