"""The package as users get it: only the core dependencies, in a clean environment outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FIRST_BATCH = """
import sys
from dataprep import readers
assert "site-packages" in readers.__file__
reader = getattr(readers, sys.argv[1])(sys.argv[2], batch_size=1, **{"crop": 1} if "Volume" in sys.argv[1] else {})
print(next(iter(reader))["valid"])
"""


def run(*command, cwd, fails=False, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    result = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert bool(result.returncode) == fails, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from a copy, so that nothing left in build/ can get into it. The copy is the git repository too."""
    folder = tmp_path_factory.mktemp("wheel")
    shutil.copytree(
        ROOT, folder / "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "*.so")
    )
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@localhost")
    for step in (("init",), ("add", "."), ("commit", "--message=copy")):
        run(*git, *step, cwd=folder / "source")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", folder / "source", cwd=folder)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("python", ["PYTHON311", "PYTHON313"])
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_install_then_convert_index_and_verify(source, python, wheel, samples, tmp_path):
    if not os.environ.get(python):
        pytest.skip(f"{python} is not set")
    run(os.environ[python], "-m", "venv", "venv", cwd=tmp_path)
    pip, dataprep, interpreter = (tmp_path / "venv/bin" / name for name in ("pip", "dataprep", "python"))
    # The wheel was built with a compiler, for every Python. An install from source must do without one.
    url = f"git+{(wheel.parent / 'source').as_uri()}"
    run(pip, "install", wheel if source == "wheel" else url, cwd=tmp_path, CC="no-such-compiler")
    for module in ("quick_check", "crops"):
        probe = f"from dataprep.core.imaging.{module} import IS_COMPILED; print(IS_COMPILED)"
        assert run(interpreter, "-c", probe, cwd=tmp_path).strip() == str(source == "wheel")

    for dataset, raw, reader in (
        ("coco", "coco", "CocoReader"),
        ("imagenet", "imagenet", "ImageNetReader"),
        ("inria", "inria", None),
        ("volumes", "volumes/astronaut.zarr", "VolumeReader"),
    ):
        run(dataprep, "convert", dataset, samples / raw, dataset, cwd=tmp_path)
        run(dataprep, "index", dataset, "--check", cwd=tmp_path)
        assert "OK:" in run(dataprep, "verify", dataset, "--deep", "--against", samples / raw, cwd=tmp_path)
        assert reader is None or "True" in run(interpreter, "-c", FIRST_BATCH, reader, dataset, cwd=tmp_path)

    for arguments, extra in (
        (("convert", "volumes", samples / "volumes/anatomical.nii", "nifti"), "nifti"),
        (("verify", "coco", "--engine", "ray"), "ray"),
        (("verify", "s3://bucket/out"), "s3"),
    ):
        assert f"pip install '.[{extra}]'" in run(dataprep, *arguments, cwd=tmp_path, fails=True)
