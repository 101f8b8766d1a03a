"""help(), editors and mypy know every keyword."""

import dataclasses
import inspect
import pydoc
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from dataprep import readers
from dataprep.converters import convert, plan_conversion, reshard, write_dataset
from dataprep.converters.pipeline.options import Options
from dataprep.converters.sources.registry import all_options
from dataprep.kinds.registry import BUILT_IN
from dataprep.readers.detection.params import Params
from dataprep.readers.reader import Reader
from tests.support.files import put

ROOT = Path(__file__).parent.parent
READERS = [name for name in readers.__all__ if name.endswith("Reader") and name != "Reader"]
COMMON = {field.name for field in dataclasses.fields(Options)}


def shown(function, keywords):
    text = pydoc.plain(pydoc.render_doc(function))
    return {name for name in keywords if f"{name}: " in text and name in inspect.signature(function).parameters}


@pytest.mark.parametrize("function", [convert, plan_conversion])
def test_help_shows_every_keyword_of_convert(function):
    keywords = COMMON | {option.name for layout in BUILT_IN for option in all_options(layout)}
    assert shown(function, keywords) == keywords


@pytest.mark.parametrize("function", [reshard, write_dataset])
def test_help_shows_every_keyword_of_the_other_writers(function):
    assert shown(function, COMMON) == COMMON - {"check", "strict", *(["append"] if function is reshard else [])}


@pytest.mark.parametrize("name", READERS)
def test_help_shows_every_keyword_of_a_reader(name, torch):
    keywords = inspect.signature(Reader).parameters.keys() - {"unknown"}
    keywords |= {field.name for field in dataclasses.fields(Params)} if name == "CocoReader" else set()
    keywords -= {"indices", "weights", "repeat_threshold"} if name == "VolumeReader" else set()
    assert shown(getattr(readers, name), keywords) == keywords


@pytest.mark.parametrize("target", ["converters/keywords.py", "docs/api.md"])
def test_generated_files_are_current(target, torch):
    text = runpy.run_path(str(ROOT / "docs/generate.py"))["GENERATED"][target]()
    assert text == (ROOT / target).read_text(), "Run make generate."


@pytest.mark.slow
def test_mypy_refuses_a_misspelt_keyword(tmp_path):
    calls = [
        'convert("coco", "raw", "out", shards=4, masks=False, {}=2)',
        'reshard("out", "new", subset=0.5, {}=2)',
        'write_dataset("out", dict(train=[1]), lambda item: dict(n=item + 1), {}=2)',
        *(f'{name}("out", batch_size=2, {{}}=2)' for name in READERS),
    ]
    lines = ["from dataprep.converters import *", "from dataprep.readers import *"]
    lines += [call.format(keyword) for call in calls for keyword in ("workers", "wrokers")]
    subprocess.run(["make", "--silent", "view"], cwd=ROOT, check=True)
    command = [sys.executable, "-m", "mypy", put(tmp_path / "use.py", "\n".join(lines))]
    errors = [
        line
        for line in subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.splitlines()
        if ": error:" in line
    ]
    assert [int(line.split(":")[1]) for line in errors] == list(range(4, len(lines) + 1, 2)), errors
    assert all('Unexpected keyword argument "wrokers"' in line for line in errors)
