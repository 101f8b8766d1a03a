"""The operators that NERSC's loader runs, on the CPU. Prints the seconds that the timed steps took.

That loader discards its rotation, so DALI never runs it. With `rotated` it does, by nearest neighbour, which is exact.
"""

import sys
import time
from pathlib import Path

import numpy as np
from nvidia.dali import fn, pipeline_def, types

files = [str(Path(sys.argv[1]) / f"train/{field}-00000.npy") for field in ("data", "label")]
batch_size, threads, warmup, steps = map(int, sys.argv[2:6])
edge, rng = np.load(files[0], "r").shape[0], np.random.default_rng(0)
FACES, CORNERS = np.eye(3).tolist(), [(1, 1, 1), (1, 1, -1), (1, -1, 1), (-1, 1, 1)]
EDGES = [np.roll((0, sign, 1), shift).tolist() for sign in (1, -1) for shift in range(3)]
AXES_AND_ANGLES = ((FACES[:1], [0]), (FACES, [90, 180, 270]), (EDGES, [180]), (CORNERS, [120, 240]))
ROTATIONS = np.float32([(*axis, angle) for axes, angles in AXES_AND_ANGLES for axis in axes for angle in angles])


def rotations():
    chosen = rng.choice(ROTATIONS, batch_size)
    return chosen[:, :3].copy(), chosen[:, 3].copy()


@pipeline_def(batch_size=batch_size, num_threads=threads, device_id=None)
def crops():
    corner = fn.external_source(lambda: rng.integers(0, edge - 64, (batch_size, 3), np.int32))
    flips = {axis: fn.random.coin_flip() for axis in ("depthwise", "vertical", "horizontal")}
    region = {"roi_start": corner, "roi_shape": [64] * 3, "roi_axes": [0, 1, 2], "cache_header_information": True}
    volumes = [fn.readers.numpy(files=[file] * 4096, **region) for file in files]
    if "rotated" in sys.argv:
        axis, angle = fn.external_source(rotations, 2)
        turn = {"axis": axis, "angle": angle, "keep_size": True, "interp_type": types.INTERP_NN}
        volumes = [fn.rotate(fn.reshape(volume, layout="DHWC"), **turn) for volume in volumes]
    return tuple(fn.transpose(fn.flip(volume, **flips), perm=[3, 0, 1, 2]) for volume in volumes)


pipeline = crops()
for _ in range(warmup):
    pipeline.run()
began = time.perf_counter()
for _ in range(steps):
    pipeline.run()
print(time.perf_counter() - began)
