"""A resume keeps what an unchanged `build` wrote, and nothing that an edited one would write differently."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.support.files import put

# Every edit touches item 33 alone, which neither the inference nor a resume's spot check builds.
FILES = {
    "helper.py": """
import functools
OFFSET, FIX = 0, {}
@functools.singledispatch
def size(value):
    return 100
class Limits:
    low = 0
def fixed(number):
    return FIX.get(number, 0)
def scale(number):
    return 1 * (number == 33)
""",
    "late.py": "VALUE = 0",
    "config.py": "import os; os.environ['elsewhere'] = '0'",
    "table.txt": "0",
    "more/a.txt": "",
    "make.py": """
import functools, glob, json, logging, os, sys
import numpy as np
import config, helper
from dataprep.converters import write_dataset
from dataprep.core import Progress
from dataprep.readers import open_split

CONSTANT, ARRAY, NAMES = 0, np.zeros(9999), {"a", "b", "c"}

class Model:
    weight = 0
    def __call__(self):
        return self.weight + 0
    @functools.cached_property
    def lazy(self):
        return 0 - 0

@functools.singledispatch
def dispatched(value):
    return 0 // 1

@dispatched.register
def _(value: int):
    return dispatched(str(value))

helper.size.register(float, lambda value: 0)
os.environ["SET"] = "0"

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
            parts += [int(os.getenv(name, "0")) for name in ("GIVEN", "SET", "ELSEWHERE".lower())]
            parts += [len(sys.argv[1:]), dispatched(number), model.lazy, helper.size(1.5)]
        return {"value": int(sum(parts) + helper.scale(number) + len(NAMES)) if number == 33 else number}
    return build

class Stop(Progress):
    left = 7
    def advance(self, amount):
        self.left -= 1
        if "STOP" in os.environ and not self.left:
            os._exit(9)

helper.FIX[33], helper.Limits.low = 0 + 0, 0 * 0
table()
logging.basicConfig(level=logging.INFO)
items = [(number, 0 * (number == 33)) for number in range(80)]
write_dataset("out", {"val": items}, maker(0, Model()), shards=8, workers=int(os.environ["WORKERS"]), progress=Stop())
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
    "a cached property": ("make.py", "0 - 0", "1"),
    "a dispatched function": ("make.py", "0 // 1", "1"),
    "a variable that the script sets": ("make.py", '["SET"] = "0"', '["SET"] = "1"'),
    "a module that only the script imports": ("config.py", "0", "1"),
    "a file read once": ("table.txt", "0", "1"),
}


UNCHANGED, EDITED = ([*range(33), value, *range(34, 80)] for value in (4, 5))


def make(folder, workers, *arguments, **variables):
    command = [sys.executable, "-B", "make.py", *arguments]
    environment = os.environ | {"PYTHONHASHSEED": "1", "WORKERS": workers} | variables
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=100)


def interrupt(folder, workers, files=FILES):
    for name, text in files.items():
        put(folder / name, text)
    result = make(folder, workers, STOP="1", PYTHONHASHSEED="2")
    assert result.returncode == 9, result.stderr


@pytest.mark.parametrize("workers", ["1", "2"])
def test_an_unchanged_build_keeps_its_shards(workers, tmp_path):
    interrupt(tmp_path, workers)
    script = FILES["make.py"].replace("shards=8,", 'shards=8, on_error="skip",')
    put(tmp_path / "make.py", f"# A comment moves every line.\n{script}")
    result = make(tmp_path, workers)
    assert re.search(r"WARNING.*Resumed: kept.*To start afresh, delete .*out/\.dataprep", result.stderr)
    assert json.loads(result.stdout) == UNCHANGED


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["1", "2"])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_is_never_missed(edit, workers, tmp_path):
    interrupt(tmp_path, workers)
    name, old, new = EDITS[edit]
    assert FILES.get(name, "").count(old) == 1
    put(tmp_path / name, FILES.get(name, "").replace(old, new))
    assert json.loads(make(tmp_path, workers).stdout) == EDITED


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["1", "2"])
@pytest.mark.parametrize(("arguments", "variables"), [(["more"], {}), ([], {"GIVEN": "1"})])
def test_another_argument_or_variable_is_never_missed(arguments, variables, workers, tmp_path):
    interrupt(tmp_path, workers)
    result = make(tmp_path, workers, *arguments, **variables)
    assert (json.loads(result.stdout), "have changed since the unfinished run" in result.stderr) == (EDITED, True)


def with_part(before, part):
    script = FILES["make.py"].replace("CONSTANT, ARRAY, NAMES =", f"{before}\nCONSTANT, ARRAY, NAMES =")
    return script.replace("parts = [0,", f"parts = [{part},")


LIBRARY = ("from PIL import Image\nImage.MAX_IMAGE_PIXELS = {}", "Image.MAX_IMAGE_PIXELS")
LOOKED_UP = ("me = sys.modules[__name__]\ndef part_a(): return {}", "getattr(me, 'PART_A'.lower())()")


@pytest.mark.slow
@pytest.mark.parametrize(("before", "part"), [LIBRARY, LOOKED_UP])
def test_an_edit_that_no_name_in_build_leads_to(before, part, tmp_path):
    interrupt(tmp_path, "1", FILES | {"make.py": with_part(before.format(0), part)})
    put(tmp_path / "make.py", with_part(before.format(1), part))
    assert json.loads(make(tmp_path, "1").stdout) == EDITED


@pytest.mark.slow
def test_workers_are_not_given_the_script_as_a_module(tmp_path):
    for name, text in (FILES | {"make.py": with_part(LOOKED_UP[0].format(0), LOOKED_UP[1])}).items():
        put(tmp_path / name, text)
    assert "UsageError: build refers to the module __main__" in make(tmp_path, "2").stderr


NOTEBOOK = """
import contextlib, dataclasses, sys
from dataprep.converters import write_dataset
from dataprep.core import DataError

@dataclasses.dataclass
class Row:
    number: int

def build(row):
    return {"value": 1 / (Row(row.number).number - 7)}

rows = {"val": [Row(number) for number in range(8)]}
with contextlib.suppress(DataError):
    write_dataset(sys.argv[1], rows, build, shards=2, workers=1)
write_dataset(sys.argv[1], rows, build, shards=2, workers=1, on_error="skip")
"""


@pytest.mark.slow
def test_a_main_module_with_no_file_keeps_its_shards(out):
    result = subprocess.run([sys.executable, "-c", NOTEBOOK, out], capture_output=True, text=True, timeout=100)
    assert "Resumed: kept 2 of 2" in result.stderr
