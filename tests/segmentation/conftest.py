import pytest


@pytest.fixture
def raw(tmp_path):
    return tmp_path / "raw"
