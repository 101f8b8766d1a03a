import json
import os
import subprocess
import sys

import pytest

from dataprep.converters import convert
from tests.support import imagenet, tiles
from tests.support.coco import PICTURES, document, write_raw
from tests.support.files import dataprep, flip_bit, put, snapshot


def test_convert_index_verify(drawn, out):
    plan = dataprep("convert", "coco", drawn, out, "--dry-run", "--shards", "2", "--shards", "train=3")
    assert ("train: 24 records in 3 tfrecord shards" in plan.stdout, out.exists()) == (True, False)
    converted = dataprep("convert", "coco", drawn, out, "--shards", "2")
    assert (converted.returncode, "warning" in converted.stderr) == (0, False)
    assert "24 found = 24 written + 0 skipped" in converted.stdout
    assert dataprep("index", cwd=out).returncode == dataprep("index", out, "--check").returncode == 0
    assert dataprep("verify", cwd=out).stdout.splitlines()[-1].startswith("OK")
    flip_bit(out / "val-00001-of-00002.tfrecord", 500)
    failed = dataprep("verify", out, "--json")
    [finding] = json.loads(failed.stdout)["findings"]
    assert (failed.returncode, finding["file"], finding["record"]) == (1, "val-00001-of-00002.tfrecord", 0)


def test_the_summary_gives_repairs_and_skips_by_reason(tmp_path, out):
    content = document()
    content["annotations"][0]["bbox"] = [-1, 0, 9, 9]
    raw = write_raw(tmp_path / "raw", content, pictures=PICTURES | {"b.jpg": PICTURES["b.jpg"][:900]})
    failed = dataprep("convert", "coco", raw, out)
    assert (failed.returncode, failed.stdout, "val2017/b.jpg" in failed.stderr) == (1, "", True)
    summary = dataprep("convert", "coco", raw, out, "--on-error", "skip").stdout
    for words in ("2 found = 1 written + 1 skipped", "3 found = 2 written + 1", "1 box-clipped", "1 damaged-image"):
        assert words in summary


@pytest.mark.parametrize(
    ("arguments", "code"),
    [(["--shards", "x"], 2), (["--shards", "99"], 2), (["--check", "no"], 2), (["--split", "absent"], 1)],
)
def test_exit_codes(arguments, code, drawn, out):
    assert dataprep("convert", "coco", drawn, out, *arguments).returncode == code


def test_users_text_cannot_drive_the_terminal(tmp_path, out):
    content = document()
    content["images"][0]["file_name"] = "\x1b[2J\n[bold]x.jpg"
    result = dataprep("convert", "coco", write_raw(tmp_path / "raw", content), out)
    assert "\\x1b[2J\\n[bold]x.jpg" in result.stderr


def test_a_terminal_gets_a_bar_with_rate_and_time_left(drawn, out):
    import pty
    import termios

    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    command = [sys.executable, "-m", "dataprep.cli", "convert", "coco", drawn, out]
    subprocess.run(command, stderr=terminal, stdout=subprocess.DEVNULL, check=True)
    shown = os.read(screen, 1 << 16).decode(errors="replace")
    os.close(screen)
    os.close(terminal)
    assert all(words in shown for words in ("Converting", "%|", "B/s", "<"))


def test_demo(tmp_path):
    for _ in range(2):
        result = dataprep("demo", cwd=tmp_path)
        assert (result.returncode, "OK:" in result.stdout, "Try next" in result.stdout) == (0, True, True)
    assert "<figure>" in (tmp_path / "dataprep-demo/preview.html").read_text()
    put(tmp_path / "mine/raw/x", "mine")
    assert dataprep("demo", tmp_path / "mine").returncode == 1
    assert list(snapshot(tmp_path / "mine")) == ["raw/x"]


def test_help_and_verify_load_nothing_heavy():
    script = "import sys, dataprep.cli, dataprep.verifiers; print(*{'numpy', 'PIL', 'rich', 'tqdm'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.strip() == b""


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("convert raw/coco new", "Name the dataset first: coco, imagenet"),
        ("convert coco new raw/coco", "are the two swapped?"),
        ("convert coco raw/coco new --shard-size 128", "a size such as 128MB"),
        ("convert imagenet raw/imagenet shards/inria", "it holds inria, and this is imagenet"),
        ("convert imagenet raw/imagenet/train new --dry-run", "not as in ILSVRC2012"),
        ("verify shards", "Give that whole output"),
        ("verify shards/inria --against nowhere", "there is no such folder"),
    ],
)
def test_natural_slips_are_explained(arguments, words, drawn, tmp_path):
    imagenet.flat(tmp_path / "raw/imagenet")
    (tmp_path / "raw/coco").symlink_to(drawn)
    convert("inria", tiles.draw(tmp_path / "raw/inria"), tmp_path / "shards/inria", workers=1, patch=32, shards=1)
    result = dataprep(*arguments.split(), cwd=tmp_path)
    assert words in result.stdout + result.stderr
