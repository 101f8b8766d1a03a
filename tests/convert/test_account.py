"""Every entry under RAW is used, known clutter, or listed as not used, in every layout."""

import itertools
import os
import re
import shutil
import subprocess
import tarfile

import pytest

from dataprep.converters import convert, plan_conversion, reshard
from dataprep.core import DataError
from dataprep.verifiers import verify
from tests.support.coco import write_raw
from tests.support.files import copy_tree, dataprep, put
from tests.support.pictures import encoded, noise

PHOTO = encoded(noise(8, 8))


def classes(raw, *names):
    for name in names:
        put(raw / f"train/{name}/0.jpg", PHOTO)
    return raw


def listed(account):
    return {name: each.reason for each in account.unused for name in each.names}


def test_files_that_no_layout_reads_are_named(reference, tmp_path, out):
    raw = copy_tree(reference.raw, tmp_path / "raw")
    for name in ("README.md", "LICENSE", "extra/notes.bin", "more.csv"):
        put(raw / name, "text")
    (raw / "nothing/inside").mkdir(parents=True)
    with pytest.raises(DataError, match=r"(?s)nothing was written.*more\.csv"):
        reference.case.convert(raw, out, strict=True)
    assert not out.exists()
    manifest = reference.case.convert(raw, out)
    found = {name: reason for name, reason in listed(manifest).items() if name not in listed(reference.manifest)}
    assert (sorted(found), "a table of labels" in found["more.csv"]) == (
        ["extra/notes.bin", "more.csv", "nothing/"],
        True,
    )
    assert manifest.fingerprints == reference.manifest.fingerprints
    assert reshard(out, tmp_path / "new", workers=1).unused == manifest.unused

    put(raw / "late.bin", "text")
    report = verify(out, against=raw, workers=1)
    assert (report.unused, ["late.bin" in each.problem for each in report.findings]) == ([*manifest.unused], [True])
    assert report.proved[-1].startswith("Apart from what this report names")


@pytest.mark.parametrize("dataset", ["coco", "imagenet"])
def test_the_real_samples_need_no_guess(dataset, samples, out):
    manifest = convert(dataset, samples / dataset, out, workers=1, strict=True, check="header")
    assert (manifest.assumed, manifest.unused, manifest.warnings) == ((), (), ())


def test_other_splits_are_listed_and_pass_strict(drawn, out):
    [unused] = convert("coco", drawn, out, workers=1, splits="val", strict=True).unused
    assert (unused.count, unused.asked) == (26, True)
    assert verify(out, against=drawn, workers=1).findings == []


def test_a_link_that_leads_nowhere(tmp_path, out):
    (classes(raw := tmp_path / "raw", "ant", "cat") / "train/bee").symlink_to("/not/mounted")
    with pytest.raises(DataError, match="train/bee -> /not/mounted"):
        convert("imagenet", raw, out, workers=1)
    assert "lead nowhere" in listed(convert("imagenet", raw, out, workers=1, on_error="skip"))["train/bee"]


@pytest.mark.parametrize("container", ["folder", "zip", "tar"])
def test_an_empty_class_folder(container, tmp_path):
    (classes(raw := tmp_path / "raw", "ant", "cat") / "train/bee").mkdir()
    if container == "zip":
        raw = shutil.make_archive(tmp_path / "all", "zip", raw)
    elif container == "tar":
        with tarfile.open(raw := tmp_path / "all.tar", "w") as archive:
            archive.add(tmp_path / "raw/train", "train")
    [warning] = plan_conversion("imagenet", raw, workers=1).warnings
    assert "1 class folder with no image" in warning
    assert "train/bee." in warning


def test_class_folders_that_link_to_each_other(tmp_path):
    raw = classes(tmp_path / "raw", *"abcdefghijkl")
    (raw / "train/a/to_b").symlink_to("../b")
    assert "train/a/to_b and train/b" in " ".join(plan_conversion("imagenet", raw, workers=1).warnings)
    for one, other in itertools.permutations("bcdefghijkl", 2):
        (raw / f"train/{one}/to_{other}").symlink_to(f"../{other}")
    with pytest.raises(DataError, match="folders link to each other"):
        plan_conversion("imagenet", raw, workers=1)


def test_links_that_double_at_every_level(tmp_path):
    raw = classes(tmp_path / "raw", "a", "b")
    for level in range(30):
        (raw / f"d{level}").mkdir()
        for name in "xy" if level else "":
            (raw / f"d{level}/{name}").symlink_to(f"../d{level - 1}")
    with pytest.raises(DataError, match="more names than the limit of 100"):
        plan_conversion("imagenet", raw, workers=1)


def test_folders_nested_past_the_limit(tmp_path):
    os.makedirs(classes(raw := tmp_path / "raw", "a", "b") / ("d/" * 101))
    with pytest.raises(DataError, match="limit of 100 levels"):
        plan_conversion("imagenet", raw, workers=1)


@pytest.mark.parametrize(
    ("dataset", "labels", "words"),
    [
        ("imagenet", "labels.csv", r"table of labels \(labels\.csv\).*convert table"),
        ("imagenet", "Annotations/0.xml", "VOC's labels.*convert voc"),
        ("imagenet", "labels/0.txt", "YOLO's labels.*convert yolo"),
        ("imagenet", "instances_default.json", "Try: dataprep convert coco RAW OUT"),
        ("coco", "gt/0.png", "Try: dataprep convert inria RAW OUT"),
        ("coco", "scan.nii.gz", "Try: dataprep convert volumes RAW OUT"),
    ],
)
def test_the_command_that_fits_is_named(dataset, labels, words, tmp_path, out):
    put(tmp_path / "raw/images/0.jpg", PHOTO)
    put(tmp_path / "raw" / labels, "text")
    with pytest.raises(DataError, match=words):
        convert(dataset, tmp_path / "raw", out, workers=1)


@pytest.mark.parametrize("start", ["", "\u200e", "Classes\n", "Field guide 2024\n", "\ufeff# comment\n"])
def test_a_class_list_keeps_its_first_line(start, tmp_path):
    put(classes(raw := tmp_path / "raw", "bee", "cat", "dog") / "synsets.txt", f"{start}ant\nbee\ncat\ndog\n")
    plan = plan_conversion("imagenet", raw, workers=1)
    assert [entry.name for entry in plan.classes] == ["ant", "bee", "cat", "dog"]
    assert "'ant'" in plan.warnings[0]


def test_a_guess_is_stated_until_its_flag_is_given(tmp_path, out):
    raw, names = classes(tmp_path / "raw", "n00000001", "n00000002"), ["\u043a\u043e\u0442", "\u043f\u0435\u0441"]
    put(raw / "LOC_synset_mapping.txt", "n00000001 {}\nn00000002 {}\n".format(*names).encode("cp1251"))
    for command in (("convert", "imagenet", raw, out, "--dry-run"), ("convert", "imagenet", raw, out), ("verify", out)):
        result = dataprep(*command)
        assert re.search(r"Assumed\n  text .*Windows-1252: LOC_synset_mapping.txt.*--encoding", result.stdout)
        assert (result.returncode, result.stderr.count("warning")) == (0, 0)
    manifest = convert("imagenet", raw, tmp_path / "named", workers=1, encoding="cp1251", strict=True)
    assert [entry.name for entry in manifest.classes] == names


def test_a_long_list_of_problems_is_cut_and_kept_in_a_file(tmp_path, out):
    for number in range(300):
        put(tmp_path / f"raw/{number}.jpg", PHOTO)
    lines = dataprep(
        "convert", "imagenet", tmp_path / "raw", out, env=os.environ | {"TMPDIR": str(tmp_path)}
    ).stderr.splitlines()
    [file] = tmp_path.glob("dataprep-*.txt")
    assert (len(lines), f"288 more; {file}" in lines[-2], len(file.read_text().splitlines())) == (15, True, 300)


def test_the_suggested_command_can_be_pasted(tmp_path):
    out = tmp_path / "my\u00a0out's"
    argument = dataprep("convert", "coco", write_raw(tmp_path / "raw"), out).stdout.rpartition("dataprep verify ")[2]
    assert subprocess.run(["bash", "-c", f"printf %s {argument}"], capture_output=True).stdout == os.fsencode(out)
