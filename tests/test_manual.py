"""The manual's `sh` and `python` examples run, page by page and in order, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from dataprep.converters import convert
from dataprep.converters.demo import draw_dataset
from tests.support import cubes, imagenet, scans, scenes, sidecars, tables, tiles

ROOT = Path(__file__).parent.parent
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))}
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# What a page takes as converted already, and what its reader is expected to bring.
CONVERTED = {
    "verifying.md": {"out": "coco"},
    "readers.md": {"out": "imagenet", "coco": "coco"},
    "sampling.md": {"out": "imagenet"},
    "volume-reading.md": {"out": "volumes"},
    "segmentation-reading.md": {"out": "segmentation"},
    "scaling.md": {"out": "imagenet"},
    "trainers.md": {"out": "imagenet"},
    "migrating.md": {name: name for name in ("coco", "imagenet", "volumes")},
}
USERS_NAMES = {
    "epochs": 1,
    "rank": 0,
    "world_size": 1,
    "collate": list,
    "losses": lambda images, labels: labels,
    "model": lambda image: image[..., 0] / 255,
}


@pytest.fixture(scope="module")
def raw_folders(tmp_path_factory):
    raw = tmp_path_factory.mktemp("raw")
    draw_dataset(raw / "coco")
    sidecars.draw_yolo(raw / "yolo")
    sidecars.draw_voc(raw / "voc")
    for name, draw in (("imagenet", imagenet.official), ("inria", tiles.draw), ("volumes", cubes.draw)):
        draw(raw / name)
    scans.draw(raw / "scans")
    cubes.draw_small(raw / "cubes")
    tables.kaggle(raw / "table")
    scenes.draw_voc(raw / "VOCdevkit")
    scenes.draw_land_cover(raw / "land-cover")
    (raw / "segmentation").symlink_to("VOCdevkit")
    for seed, split in enumerate(["train", "train", "train", "val"]):
        scenes.pair(raw / "camvid", f"{split}/0001TP_{seed:06d}.png", f"{split}annot/0001TP_{seed:06d}.png", seed)
    for seed in range(5):
        scans.save_case(raw / "decathlon", f"case{seed}", *scans.phantom(seed, (16, 14, 9)), scans.affine_of((1, 1, 1)))
    return raw


def run_examples(page, text):
    names = dict(USERS_NAMES)
    for language, code in BLOCK.findall(text):
        if language == "python":
            exec(compile(code, page, "exec"), names)
        else:
            result = subprocess.run(["sh", "-ec", code], capture_output=True, text=True, timeout=120)
            assert result.returncode == 0, code + result.stdout + result.stderr
    return names


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
@pytest.mark.parametrize("page", [name for name, path in PAGES.items() if BLOCK.search(path.read_text())])
def test_examples(page, raw_folders, tmp_path, monkeypatch, tf, torch, dali):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    Path("raw").symlink_to(raw_folders)
    for folder, dataset in CONVERTED.get(page, {}).items():
        convert(dataset, f"raw/{dataset}", folder, workers=1)
    run_examples(page, PAGES[page].read_text())


@pytest.mark.slow
@pytest.mark.parametrize("page", ["yolo.md", "segmentation.md", "volumes.md"])
def test_a_guide_trains_on_real_samples(page, samples, tmp_path, monkeypatch, torch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    Path("raw").symlink_to(samples)
    first_section = PAGES[page].read_text().split("\n## ")[1]
    names = run_examples(page, first_section)
    assert names["loss"].isfinite()
    assert all(weights.grad.any() for weights in names["model"].parameters())


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
