"""Each example runs, and `dataprep bench` picks each dataset's reader."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from dataprep.reports.timing import time_reader
from tests.support.cases import CASES

pytestmark = pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")


@pytest.mark.parametrize(
    ("case", "script", "arguments", "printed", "reader"),
    [
        ("coco-tfrecord", "read_coco", [], "10 images with", "CocoReader"),
        ("inria-npy", "segment_inria", ["{out}-predictions"], "1 tiles written", "InriaReader"),
        ("volumes-npy", "read_volumes", ["3"], "epoch 1: 10 crops of (2, 3, 3, 3)", "VolumeReader"),
    ],
)
def test_example_and_bench(case, script, arguments, printed, reader, tf, torch, tmp_path, out, monkeypatch, capsys):
    CASES[case].draw(tmp_path / "raw")
    CASES[case].convert(tmp_path / "raw", out)
    monkeypatch.setattr(sys, "argv", [script, str(out), *(each.format(out=out) for each in arguments)])
    runpy.run_path(f"examples/{script}.py", run_name="__main__")
    assert printed in capsys.readouterr().out
    timing = time_reader(out, "train", 2, 2, 1, crop=None if reader == "CocoReader" else 3)
    assert (timing.reader, timing.samples_per_second > 0) == (reader, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trainer", "printed"),
    [
        ("lightning", r"epoch 1: \d of 7 are right"),
        ("keras", "7 predictions"),
        ("accelerate", "epoch 1: trained on 23 samples"),
        ("jax", "epoch 1: trained on 23 samples"),
    ],
    ids=lambda value: value.split()[0],
)
def test_each_trainers_example(trainer, printed, tf, torch, jax, shards, tmp_path):
    command = [sys.executable, Path(f"examples/train_{trainer}.py").absolute(), shards["tfrecord"]]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=200)
    assert (result.returncode, bool(re.search(printed, result.stdout))) == (0, True), result.stdout + result.stderr
