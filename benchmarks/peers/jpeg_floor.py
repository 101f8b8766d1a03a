"""The limit for any converter that decodes: read and entropy-decode each image on all cores, write nothing."""

import multiprocessing
import sys
import time
from pathlib import Path

import simplejpeg


def check(path):
    simplejpeg.decode_jpeg(path.read_bytes(), "GRAY", fastdct=True, min_height=1, min_width=1, min_factor=8)


if __name__ == "__main__":
    paths = sorted(path for path in Path(sys.argv[1]).rglob("*") if path.suffix in (".JPEG", ".jpg"))
    with multiprocessing.Pool() as pool:
        began = time.perf_counter()
        pool.map(check, paths, chunksize=100)
        print(time.perf_counter() - began)
