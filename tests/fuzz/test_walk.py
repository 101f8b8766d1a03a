"""The C code under libFuzzer, with the sanitizers for memory errors and undefined behaviour."""

import os
import subprocess
from pathlib import Path

import numpy as np
import simplejpeg

from dataprep.core.imaging.quick_check import is_plainly_whole
from tests.support.pictures import ordinary_jpeg


def test_no_input_breaks_the_walk_or_fools_it(tmp_path):
    flags = ["-O2", "-g", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
    source, fuzzer, corpus = Path(__file__).with_name("target.c"), tmp_path / "fuzzer", tmp_path / "corpus"
    subprocess.run([os.environ.get("CLANG", "clang"), *flags, source, "-o", fuzzer], check=True)
    corpus.mkdir()
    rng = np.random.default_rng(0)
    for number in range(100):
        (corpus / str(number)).write_bytes(ordinary_jpeg(rng))

    limit = f"-max_total_time={os.environ.get('FUZZ_SECONDS', '60')}"
    subprocess.run([fuzzer, corpus, limit, "-seed=1", "-timeout=5", "-use_value_profile=1"], check=True, cwd=tmp_path)

    vouched = [data for path in corpus.iterdir() if is_plainly_whole(data := path.read_bytes())]
    assert len(vouched) > 100
    for data in vouched:
        simplejpeg.decode_jpeg(data, "RGB", strict=True)
