"""A resume keeps what an unchanged `build` wrote, and nothing that an edited one would write differently."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.files import put

# Every edit touches item 33 alone, which neither the inference nor a resume's spot check builds.
FILES = {
    "helper.py": """
OFFSET, FIX = 0, {}
class Limits:
    low = 0
def fixed(number):
    return FIX.get(number, 0)
def scale(number):
    return 1 * (number == 33)
""",
    "late.py": "VALUE = 0",
    "table.txt": "0",
    "more/a.txt": "",
    "make.py": """
import functools, glob, json, logging, os, sys
import numpy as np
import helper
from dataprep.converters import write_dataset
from dataprep.core import Progress
from dataprep.readers import open_split

CONSTANT, ARRAY, NAMES = 0, np.zeros(9999), {"a", "b", "c"}

class Model:
    weight = 0
    def __call__(self):
        return self.weight + 0

@functools.cache
def table():
    return int(open("table.txt").read())

def maker(cell, model):
    def build(item, default=0):
        import late
        number, extra = item
        parts = [0, cell, default, extra, CONSTANT, ARRAY[5000], model(), table(), late.VALUE, helper.OFFSET]
        if number == 33:
            parts += [os.path.exists("side.txt"), len(glob.glob("more/*.csv"))]
            parts += [helper.Limits.low, helper.fixed(33)]
        return {"value": int(sum(parts) + helper.scale(number) + len(NAMES)) if number == 33 else number}
    return build

class Stop(Progress):
    left = 7
    def advance(self, amount):
        self.left -= 1
        if "stop" in sys.argv and not self.left:
            os._exit(9)

helper.FIX[33], helper.Limits.low = 0 + 0, 0 * 0
table()
logging.basicConfig(level=logging.INFO)
items = [(number, 0 * (number == 33)) for number in range(80)]
write_dataset("out", {"val": items}, maker(0, Model()), shards=8, workers=int(sys.argv[1]), progress=Stop())
print(json.dumps([record["value"] for record in open_split("out", "val")]))
""",
}
EDITS = {
    "its own code": ("make.py", "parts = [0,", "parts = [1,"),
    "a closed-over value": ("make.py", "maker(0,", "maker(1,"),
    "a default": ("make.py", "default=0", "default=1"),
    "an item": ("make.py", "(number, 0 *", "(number, 1 *"),
    "a global": ("make.py", "NAMES = 0,", "NAMES = 1,"),
    "an array": ("make.py", "np.zeros(9999)", "np.eye(1, 9999, 5000)[0]"),
    "a class's attribute": ("make.py", "weight = 0", "weight = 1"),
    "a method": ("make.py", "weight + 0", "weight + 1"),
    "a module's function": ("helper.py", "return 1 *", "return 2 *"),
    "a module's constant": ("helper.py", "FIX = 0", "FIX = 1"),
    "a module imported late": ("late.py", "0", "1"),
    "a value set in a module": ("make.py", "0 + 0,", "1 + 0,"),
    "a value set on a class": ("make.py", "0 * 0\n", "1\n"),
    "a new file that it looks for": ("side.txt", "", ""),
    "a new file in a folder that it lists": ("more/b.csv", "", ""),
    "a file read once": ("table.txt", "0", "1"),
}


def make(folder, *arguments, hash_seed="1"):
    command, environment = [sys.executable, "-B", "make.py", *arguments], os.environ | {"PYTHONHASHSEED": hash_seed}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=100)


def interrupt(folder, workers):
    for name, text in FILES.items():
        put(folder / name, text)
    result = make(folder, workers, "stop", hash_seed="2")
    assert result.returncode == 9, result.stderr


@pytest.mark.parametrize("workers", ["1", "2"])
def test_an_unchanged_build_keeps_its_shards(workers, tmp_path):
    interrupt(tmp_path, workers)
    put(tmp_path / "make.py", "# A comment moves every line.\n" + FILES["make.py"])
    result = make(tmp_path, workers)
    assert "Resumed: kept" in result.stderr
    assert json.loads(result.stdout) == [*range(33), 4, *range(34, 80)]


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["1", "2"])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_is_never_missed(edit, workers, tmp_path):
    interrupt(tmp_path, workers)
    name, old, new = EDITS[edit]
    assert FILES.get(name, "").count(old) == 1
    put(tmp_path / name, FILES.get(name, "").replace(old, new))
    assert json.loads(make(tmp_path, workers).stdout) == [*range(33), 5, *range(34, 80)]
