"""The limit for a converter that checks: read and check each image on all cores, write nothing.

The second argument says whose check: `libjpeg` decodes in grey at 1/8 scale, and `dataprep` walks the codes.
"""

import multiprocessing
import sys
import time
from pathlib import Path

import simplejpeg

from dataprep.core.imaging.quick_check import is_plainly_whole


def check(path):
    data = path.read_bytes()
    if not (sys.argv[2] == "dataprep" and is_plainly_whole(data)):
        simplejpeg.decode_jpeg(data, "GRAY", fastdct=True, min_height=1, min_width=1, min_factor=8)


if __name__ == "__main__":
    paths = sorted(path for path in Path(sys.argv[1]).rglob("*") if path.suffix in (".JPEG", ".jpg"))
    with multiprocessing.Pool() as pool:
        began = time.perf_counter()
        pool.map(check, paths, chunksize=100)
        print(time.perf_counter() - began)
