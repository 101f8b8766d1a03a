import importlib
import os
import warnings
from pathlib import Path

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# Most tests convert with one worker, and would wait longer for its process than for the work.
os.environ.setdefault("DATAPREP_IN_PROCESS", "1")
pytest.register_assert_rewrite("tests.support")
pytest_plugins = ["tests.support.references", "tests.support.reader_modes"]

_FRAMEWORK_FIXTURES = {"tf", "dali", "torch", "jax", "keras"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # Only one of the test processes pays for importing the frameworks.
    for item in items:
        if _FRAMEWORK_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group("frameworks"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("DATAPREP_NO_SKIPS") and not item.get_closest_marker("gpu"):
        report.outcome, report.longrepr = "failed", f"Only GPU tests may skip here: {report.longrepr}"
    return report


def pytest_sessionfinish(session):
    """`make test-gpu` must not pass on a machine where every test skips."""
    if not os.environ.get("DATAPREP_NEEDS_GPU") or session.exitstatus != pytest.ExitCode.OK:
        return
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if not any("gpu" in report.keywords for report in reporter.stats.get("passed", ())):
        reporter.write_line("\nNo GPU test ran. Install a CUDA build of a framework, and check nvidia-smi.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def samples():
    folder = os.environ.get("DATAPREP_SAMPLES")
    if not folder:
        pytest.skip("DATAPREP_SAMPLES is not set")
    return Path(folder).resolve()


def _framework(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError:
            pytest.skip(f"{name} is not installed")


@pytest.fixture(scope="session")
def tf():
    return _framework("tensorflow")


@pytest.fixture(scope="session")
def dali():
    _framework("nvidia.dali.tfrecord")
    return _framework("nvidia.dali")


@pytest.fixture(scope="session")
def torch():
    return _framework("torch")


@pytest.fixture(scope="session")
def jax():
    return _framework("jax")


@pytest.fixture(scope="session")
def keras():
    return _framework("keras")


@pytest.fixture(scope="session")
def supervision():
    return _framework("supervision")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """A COCO-style folder that tests share, and must not change."""
    from dataprep.converters.demo import draw_dataset

    raw = tmp_path_factory.mktemp("drawn")
    draw_dataset(raw, train=24, val=9)
    return raw


@pytest.fixture
def fake_cards(torch, monkeypatch):
    from dataprep.readers.outputs import pytorch
    from tests.support.fake_card import FakeCards

    pytorch._stream_of.cache_clear()
    yield FakeCards(monkeypatch)
    pytorch._stream_of.cache_clear()
