"""What earlier releases stored still opens whole, and programs written against them still work."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from dataprep import readers
from dataprep.converters import convert, reshard
from dataprep.core import read_ledger, read_manifest
from dataprep.indexers import index
from dataprep.readers import VolumeReader, open_split
from dataprep.verifiers import diff, verify
from tests.support import surface
from tests.support.files import copy_tree, snapshot
from tests.support.stored import convert_all, described, draw, grow_all, stateful_reader

VERSIONS = sorted(Path(__file__).parent.glob("stored/v*"))
OUTPUTS = [manifest.parent for version in VERSIONS for manifest in sorted(version.glob("*/manifest.json"))]
FIRST = VERSIONS[0]
RELEASED = json.loads((FIRST.parent / "surface.json").read_text())


def expected(version):
    return json.loads((version / "expected.json").read_text())


def test_every_format_is_kept():
    assert {json.loads((out / "manifest.json").read_text())["format"] for out in OUTPUTS} == {
        "tfrecord",
        "ofrecord",
        "npy",
        "webdataset",
    }


@pytest.mark.parametrize("stored", OUTPUTS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_stored_output_opens_whole(stored, out):
    assert verify(stored, deep=True).findings == []
    assert index(stored, check=True)
    for split, records in expected(stored.parent)["records"][stored.name].items():
        assert list(map(described, open_split(stored, split))) == records
        assert sum(entry.status != "skipped" for entry in read_ledger(stored, split)) == len(records)
    reshard(stored, out, workers=1)
    assert diff(stored, out).same_content


@pytest.mark.parametrize("version", VERSIONS, ids=lambda path: path.name)
def test_a_stored_state_resumes_with_the_same_samples(version):
    reader = stateful_reader(version)
    reader.load_state_dict(expected(version)["state"])
    assert [batch["index"].tolist() for batch in reader] == expected(version)["rest"]


def test_the_writer_gives_the_stored_bytes(tmp_path):
    draw(tmp_path / "raw")
    convert_all(tmp_path / "now", tmp_path / "raw")
    now, then = snapshot(tmp_path / "now"), snapshot(FIRST)
    assert now.keys() == then.keys() - {"expected.json"}
    for name in now:
        if name.endswith("manifest.json"):  # It names the libraries' versions.
            new, old = (json.loads((folder / name).read_text()) for folder in (tmp_path / "now", FIRST))
            assert new | {"software": 0, "manifest_hash": 0} == old | {"software": 0, "manifest_hash": 0}
        else:
            assert now[name] == then[name], name


def test_appends_and_tars_give_the_stored_bytes(tmp_path):
    grow_all(tmp_path / "now", tmp_path / "raw")
    for stored in VERSIONS[1].glob("*/manifest.json"):
        assert read_manifest(tmp_path / "now" / stored.parent.name).files == read_manifest(stored.parent).files
    assert {out.name for out in OUTPUTS if read_manifest(out).format_version == 2} == {"inria-npy"}


def test_converting_again_leaves_a_stored_output_untouched(tmp_path):
    draw(tmp_path / "raw")
    folder = copy_tree(FIRST, tmp_path / "stored")
    times = {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}
    convert_all(folder, tmp_path / "raw")
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()} == times


def test_a_rerun_would_find_what_the_release_stored(reference):
    if reference.name in RELEASED["reruns"]:
        assert surface.rerun_terms(reference.manifest) == RELEASED["reruns"][reference.name]
    elif not re.search("panoptic|packed|webdataset", reference.name):  # The release had no such flags.
        assert reference.case.dataset not in {terms[0] for terms in RELEASED["reruns"].values()}


def test_public_names_keep_their_parameters():
    now = surface.names()
    now["readers.VolumeReader"]["crop"] = "keyword 64"  # Its None means 64 for all that the release could store.
    for name, parameters in RELEASED["names"].items():
        assert parameters.items() <= now[name].items(), name
        added = [each for each in now[name].keys() - parameters.keys() if now[name][each].endswith(" required")]
        assert added in ([], ["batch_size"]), name  # The readers took it through **keywords.


def test_crops_keep_their_default_size(tmp_path, out):
    np.save(tmp_path / "cube.npy", np.zeros((4, 4, 4), np.uint8))
    convert("volumes", tmp_path / "cube.npy", out, workers=1)
    assert next(iter(VolumeReader(out, batch_size=1, pad=True, output="numpy")))["data"].shape == (1, 1, 64, 64, 64)


def test_commands_keep_their_flags():
    now = surface.flags()
    for command, flags in RELEASED["flags"].items():
        for spelling, then in flags.items():
            flag = now[command][spelling]
            wider = {"choices": [], "repeats": then["repeats"] or flag["repeats"]}
            assert flag | {"choices": []} == then | wider, (command, spelling)
            assert not flag["choices"] or set(then["choices"]) <= set(flag["choices"]), (command, spelling)


EVERY_LAYOUT = {
    "format": None,
    "splits": ["train"],
    "shards": None,
    "shard_size": None,
    "workers": 1,
    "seed": 1,
    "on_error": "skip",
    "check": "header",
    "overwrite": True,
    "engine": "local",
    "ray_address": None,
}
OWN_OPTIONS = {
    "coco": {"masks": False, "renumber": True, "exif": "apply", "annotations": None, "images": None},
    "imagenet": {"size": None, "max_side": None, "quality": None, "exif": "apply"},
    "inria": {"patch": None, "stride": None, "whole": False, "resize": None, "crop": None, "val_tiles": None},
    "volumes": {"block": None, "overlap": 0, "data_key": None, "label_key": None, "axes": None, "dtype": None},
}
EVERY_READER = {
    "batch_size": 2,
    "seed": 1,
    "training": None,
    "shuffle": None,
    "rank": 0,
    "world_size": 1,
    "device": "cpu",
    "workers": 1,
    "dtype": "float32",
    "drop_last": False,
    "limit": None,
    "repeat": False,
    "cache": None,
    "synthetic": False,
    "replicate": False,
    "transform": None,
    "output": "numpy",
}
PARSER = {
    "image_size": (64, 64),
    "min_level": 2,
    "max_level": 3,
    "num_scales": 1,
    "anchor_scale": 8.0,
    "aspect_ratios": ((1, 1),),
    "rpn_positive_overlap": 0.7,
    "rpn_negative_overlap": 0.3,
    "gt_mask_size": 8,
    "rpn_batch_size_per_im": 8,
    "rpn_fg_fraction": 0.5,
    "augment_input_data": True,
    "use_category": True,
    "skip_crowd_during_training": True,
    "include_groundtruth_in_features": False,
    "visualize_images_summary": False,
    "regenerate_source_id": False,
}


def test_convert_and_reshard_keep_their_keywords(reference, tmp_path):
    case = reference.case
    options = EVERY_LAYOUT | OWN_OPTIONS.get(case.dataset, {}) | case.options
    assert list(case.convert(reference.raw, tmp_path / "out", **options).splits) == ["train"]
    common = {name: value for name, value in EVERY_LAYOUT.items() if name != "check"}
    assert reshard(reference.out, tmp_path / "new", subset=1, progress=None, **common).options["seed"] == 1


@pytest.mark.parametrize(
    ("reader", "stored", "own"),
    [
        ("CocoReader", "coco-tfrecord", PARSER | {"split": "val"}),
        ("ImageNetReader", "imagenet-ofrecord", {"backend": "cpu"}),
        ("InriaReader", "inria-npy", {"workers": 0}),
        ("VolumeReader", "volumes-npy", {"crop": 1}),
    ],
)
def test_readers_keep_their_keywords(reader, stored, own, torch):
    batch = next(iter(getattr(readers, reader)(FIRST / stored, **EVERY_READER | own)))
    assert batch["index"].shape == (2,)
