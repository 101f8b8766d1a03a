"""A package from outside adds layouts and a kind through an entry point, with no edit to the product."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from dataprep.readers import ImageNetReader, RecordReader
from dataprep.verifiers import verify
from tests.support import extension
from tests.support.files import dataprep, put, run_script

ROOT = Path(__file__).parents[2]

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("extension")]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment of a process that has the package."""
    folder = tmp_path_factory.mktemp("extension")
    source = shutil.copytree(ROOT / "examples/extension", folder / "source")
    run_script("-m", "pip", "install", "--quiet", "--no-deps", "--target", folder / "packages", source)
    return os.environ | {"PYTHONPATH": str(folder / "packages")}


def test_its_layouts_pass_the_contract_suites(installed, tmp_path):
    suites = [f"tests/convert/test_{name}.py" for name in ("contract", "damage", "reshard_contract")]
    options = ("-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path}", "-k", "not kill_at_any_step")
    printed = run_script("-m", "pytest", *suites, *options, **installed, TEST_EXAMPLE_LAYOUTS="1")
    assert int(re.search(r"(\d+) passed", printed)[1]) >= 3 * 27


def test_its_command_and_flags_come_from_its_source(installed, tmp_path, out):
    assert re.search(r"prefixed +Convert images named", dataprep("convert", "--help", env=installed).stdout)
    assert "--separator TEXT" in dataprep("convert", "prefixed", "--help", env=installed).stdout
    raw = extension.draw_prefixed(tmp_path / "raw")
    for path in list(raw.rglob("*.jpg")):
        path.rename(path.with_name(path.name.replace(".", "_", 1)))
    assert dataprep("convert", "prefixed", raw, out, "--separator", "_", env=installed).returncode == 0
    assert dataprep("verify", out, "--against", raw, env=installed).stdout.count("Proved") == 3
    # This process lacks the package, and the records are of a built-in kind.
    [batch] = ImageNetReader(out, "val", batch_size=5, backend="cpu", output="numpy")
    assert batch["label"].tolist() == [0, 0, 1, 1, 1]
    assert "every image decodes" in verify(out, deep=True).proved[0]


def test_its_layouts_get_the_choices(installed, tmp_path, out):
    raw, flags = extension.draw_sounds(tmp_path / "raw"), ("--split", "train", "--val", "2", "--classes", "cat=purr")
    assert "val: 2 records" in dataprep("convert", "sounds", raw, out, *flags, env=installed).stdout
    assert "every sound in RAW" in dataprep("verify", out, "--against", raw, env=installed).stdout


def test_its_kind_checks_records_only_where_it_is_installed(installed, tmp_path, out):
    raw = extension.draw_sounds(tmp_path / "raw")
    put(raw / "train/bark/quiet.wav", extension.wav(np.zeros(9)))
    assert dataprep("convert", "sounds", raw, out, env=installed).returncode == 0
    printed = dataprep("verify", out, "--deep", env=installed).stdout
    assert ("it is silent" in printed, "every sound has a known class" in printed) == (True, True)
    report = verify(out, deep=True)
    assert report.proved == ["Every record fits its schema."]
    assert "nothing installed knows what they mean" in report.unchecked[0]
    [batch] = RecordReader(out, "val", batch_size=5, output="numpy")
    for name, samples in zip(batch["name"], batch["samples"], strict=True):
        np.testing.assert_array_equal(samples, extension.sound(int(Path(name).stem)), strict=True)
