"""The commands for a machine with a card, on one that has none."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
pytestmark = pytest.mark.slow


def run(*command, **variables):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""} | variables
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def test_make_test_gpu_fails_when_every_test_skips(torch):
    """`--assume-old` keeps make from installing anything."""
    result = run("make", "--assume-old=.venv/.all", "test-gpu", PYTEST_ADDOPTS="-k pytorch")
    assert (result.returncode, "No GPU test ran" in result.stdout) == (2, True), result.stdout + result.stderr


def test_the_one_command_rehearses_on_the_cpu(torch):
    result = run(sys.executable, "tests/gpu/run.py", "--device=cpu", "--scale=0.02", "--repeats=1")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Tests: passed. Benchmark: passed." in result.stdout
    raced = re.findall(r"\| (\w+) with the device stage +\| times as fast as finishing on the host", result.stdout)
    assert raced == ["ImageNetReader", "CocoReader", "InriaReader", "VolumeReader"]


def test_the_one_command_fails_with_no_card(torch):
    result = run(sys.executable, "tests/gpu/run.py")
    assert (result.returncode, "Tests: FAILED. Benchmark: FAILED." in result.stdout) == (1, True)
