"""The C code under libFuzzer, with the sanitizers for memory errors and undefined behaviour."""

import math
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import simplejpeg
from pycocotools import mask as coco_mask

from dataprep.converters.sources.coco.runs import decode_counts
from dataprep.core.imaging._flips import flips_by_row
from dataprep.core.imaging.quick_check import is_plainly_whole
from dataprep.core.model.schema import Field, Schema
from dataprep.formats import ofrecord, tfrecord
from dataprep.formats.webdataset import tar
from tests.support.native import count_equal_crops, framed, parts_in_c, parts_in_python
from tests.support.pictures import encoded, noise, ordinary_jpeg


def fuzzed(target, seeds, folder, share):
    """The folder of inputs that the fuzzer found, in its share of the time."""
    flags = ["-O2", "-g", "-march=native", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
    source, fuzzer, corpus = Path(__file__).with_name(target), folder / "fuzzer", folder / "corpus"
    subprocess.run([os.environ.get("CLANG", "clang"), *flags, source, "-o", fuzzer], check=True)
    corpus.mkdir()
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_bytes(seed)
    limit = f"-max_total_time={math.ceil(share * int(os.environ.get('FUZZ_SECONDS', '60')))}"
    subprocess.run([fuzzer, corpus, limit, "-seed=1", "-timeout=5", "-use_value_profile=1"], check=True, cwd=folder)
    return corpus


def test_no_run_lengths_break_the_flips_or_fool_them(tmp_path):
    rng = np.random.default_rng(0)
    masks = (np.asfortranarray(rng.random(rng.integers(1, 40, 2)) < rng.random() ** 4, np.uint8) for _ in range(50))
    corpus = fuzzed("flips.c", (bytes(mask.shape) + coco_mask.encode(mask)["counts"] for mask in masks), tmp_path, 0.25)

    accepted = 0
    for data in filter(re.compile(rb"..[0-o]+", re.DOTALL).fullmatch, map(Path.read_bytes, corpus.iterdir())):
        try:
            flips = np.frombuffer(flips_by_row(data[2:], data[0], data[1], 0), np.int64)
        except ValueError:
            continue
        [runs] = decode_counts([data[2:]])
        rows = np.arange(len(runs)).repeat(runs).reshape(tuple(data[:2]), order="F") % 2
        changes = np.diff(np.pad(rows, ((0, 0), (1, 0))).ravel(), prepend=0, append=0)
        assert flips.tolist() == changes.nonzero()[0].tolist()
        accepted += 1
    assert accepted >= 50


def test_no_input_breaks_the_walk_or_fools_it(tmp_path):
    rng = np.random.default_rng(0)
    corpus = fuzzed("walk.c", (ordinary_jpeg(rng) for _ in range(100)), tmp_path, 0.5)

    vouched = [data for path in corpus.iterdir() if is_plainly_whole(data := path.read_bytes())]
    assert len(vouched) > 100
    for data in vouched:
        simplejpeg.decode_jpeg(data, "RGB", strict=True)


def test_no_input_breaks_the_crop_decoder_or_changes_a_bit(tmp_path):
    rng = np.random.default_rng(0)
    seeds = [*(ordinary_jpeg(rng) for _ in range(100)), encoded(noise(9, 9), orientation=1)]
    corpus = fuzzed("crop.c", seeds, tmp_path, 1)

    assert count_equal_crops([path.read_bytes() for path in sorted(corpus.iterdir())] * 3, rng) > 300


def test_no_record_breaks_the_search_for_its_parts_or_fools_it(tmp_path):
    def members(label):
        files = {b"a/k.image": b"abc", b"a/k.label": b"%d" % abs(label), b"a/k.x.y": b""}
        return b"".join(tar.header(name, len(data)) + data + tar.padding(len(data)) for name, data in files.items())

    def features(container, dtype, label):
        schema = Schema((Field("label", dtype), Field("other", "float32", (None,)), Field("image", "bytes")))
        return container.codec.encode(schema, {"label": label, "other": [1.0], "image": b"abc" * 50})

    containers, seeds = (tfrecord.FORMAT, ofrecord.FORMAT), []
    for label in (0, -1, 300, 2**31 - 1):
        seeds += [b"\0" + features(containers[0], "int64", label), b"\2" + members(label)]
        seeds += [b"\1" + features(containers[1], dtype, label) for dtype in ("int32", "int64")]
    corpus = fuzzed("parts.c", seeds, tmp_path, 0.25)

    vouched = [0, 0, 0]
    for data in filter(None, map(Path.read_bytes, corpus.iterdir())):
        number, payload = data[0] % 3, data[1:]
        if found := parts_in_c(number, framed(containers[number], payload) if number < 2 else payload, tmp_path / "f"):
            if number < 2:
                assert found == parts_in_python(containers[number].codec, payload)
            else:
                files = tar.own_sample(payload).members
                assert found == (files["image"], int(bytes(files["label"])))
            vouched[number] += 1
    assert min(vouched) > 4  # More than the seeds.
