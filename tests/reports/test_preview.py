"""The page as headless Chromium shows it."""

import json
import os
import re
import shutil
import subprocess
from html import unescape

import numpy as np
import pytest
from PIL import Image

from dataprep.converters import convert
from dataprep.core import OutputError
from dataprep.kinds.painting import colour_of
from dataprep.reports import preview
from tests.support.cases import CASES
from tests.support.coco import PICTURES, document, write_raw
from tests.support.files import put

FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--hide-scrollbars", "--window-size=1200,900"),
)
MARKUP = "<img src=x onerror=alert(1)><script>document.body.remove()</script>\"'&amp;"
# The page's own policy forbids scripts, so a copy without that line is measured.
PROBE = """<script>addEventListener("load", () => {
const all = selector => [...document.querySelectorAll(selector)];
const inside = box => { const a = box.getBoundingClientRect(), b = box.parentNode.getBoundingClientRect();
    return [(a.left - b.left) / b.width, (a.top - b.top) / b.height, a.width / b.width, a.height / b.height]; };
document.title = JSON.stringify({scripts: all("script").length, widths: all("img").map(img => img.naturalWidth),
    text: document.body.innerText, boxes: all(".box").map(inside), points: all(".point").length,
    overflows: document.documentElement.scrollWidth > innerWidth});
})</script>"""


@pytest.fixture
def chromium(tmp_path):
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not installed")

    def run(page, action):
        sandbox = ["--no-sandbox"] * (os.geteuid() == 0)  # It does not start as root otherwise.
        command = [program, *FLAGS, *sandbox, f"--user-data-dir={tmp_path / 'profile'}", action, page.as_uri()]
        return subprocess.run(command, capture_output=True, text=True, timeout=90, check=True).stdout

    return run


def measured(chromium, page):
    text, policies = re.subn('<meta http-equiv="Content-Security-Policy"[^>]*>', "", page.read_text())
    assert policies == 1
    dom = chromium(put(page.with_name("probe.html"), text + PROBE), "--dump-dom")
    return json.loads(unescape(re.search("<title>(.*?)</title>", dom)[1]))


def test_boxes_lie_on_their_objects_and_text_stays_text(chromium, tmp_path, out):
    content = document()
    content["categories"][0]["name"] = f"class{MARKUP}"
    content["annotations"][0] |= {"caption": f"caption{MARKUP}", "keypoints": [5, 5, 2, 0, 0, 0, 9, 9, 1]}
    content["images"][0]["file_name"] = name = "<b onmouseover=x>a.jpg"
    raw = write_raw(tmp_path / "raw", content, pictures={name: PICTURES["a.jpg"], "b.jpg": b"<i>no image"})
    convert("coco", raw, out, workers=1, shards=1, on_error="skip")
    page = preview(out, tmp_path / "page.html")

    seen = measured(chromium, page)
    assert (seen["scripts"], seen["widths"], seen["points"], seen["overflows"]) == (1, [48], 2, False)
    for words in (f"class{MARKUP}", f"caption{MARKUP}", name, "not-an-image", "<i>no image", "1 written + 1 skipped"):
        assert words in seen["text"]
    np.testing.assert_allclose(np.array(seen["boxes"]) * [48, 32, 48, 32], [[4, 4, 16, 14], [1, 8, 2, 10]], atol=0.2)

    chromium(page, f"--screenshot={tmp_path / 'page.png'}")
    with Image.open(tmp_path / "page.png") as screenshot:
        colours = {colour for _, colour in screenshot.convert("RGB").getcolors(1 << 24)}
    assert {colour_of(1), colour_of(3)} <= colours


@pytest.mark.parametrize(("name", "pictures"), [("imagenet-npy", 2), ("inria-tfrecord", 2), ("volumes-npy", 6)])
def test_every_picture_loads(name, pictures, chromium, tmp_path, out):
    CASES[name].draw(tmp_path / "raw")
    CASES[name].convert(tmp_path / "raw", out, splits="train")
    seen = measured(chromium, preview(out, tmp_path / "page.html", samples=2))
    assert (len(seen["widths"]), min(seen["widths"]) > 0, seen["overflows"]) == (pictures, True, False)
    assert "by class" in seen["text"]


def test_only_an_earlier_preview_is_replaced(drawn, out, tmp_path):
    convert("coco", drawn, out, workers=1, splits="val")
    first = preview(out, tmp_path / "page.html").read_bytes()
    assert preview(out, tmp_path / "page.html").read_bytes() == first
    with pytest.raises(OutputError, match="is not a preview"):
        preview(out, put(tmp_path / "mine.html", "<p>mine"))
