"""Fixtures that put a test through every case."""

from typing import NamedTuple

import pytest

from tests.support.cases import CASES, Case
from tests.support.files import copy_tree, snapshot


class Reference(NamedTuple):
    """An undisturbed conversion, which tests must not change."""

    name: str
    case: Case
    raw: object
    out: object
    manifest: object
    files: dict


@pytest.fixture(scope="session", params=CASES)
def reference(request, tmp_path_factory):
    case, folder = CASES[request.param], tmp_path_factory.mktemp(request.param)
    case.draw(folder / "raw")
    manifest = case.convert(folder / "raw", folder / "out")
    return Reference(request.param, case, folder / "raw", folder / "out", manifest, snapshot(folder / "out"))


@pytest.fixture
def raw(reference, tmp_path):
    return copy_tree(reference.raw, tmp_path / "raw")


@pytest.fixture
def finished(reference, out):
    return copy_tree(reference.out, out)
