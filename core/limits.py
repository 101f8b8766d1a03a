"""Limits on input, far above real data. Past one, the refusal comes before the memory or the time is spent."""

import re

MAX_RECORD_BYTES = 2**31 - 1  # protobuf's own limit
MAX_PIXELS = 178_000_000
MAX_JSON_DEPTH = 100
MAX_TABLE_COLUMNS = 10_000
MAX_YAML_BYTES = 1 << 20
MAX_YAML_DEPTH = 100
MAX_YAML_VALUES = 200_000  # With every alias written out.
MAX_LABEL_FILE_BYTES = 16 << 20
MAX_CLASS_NUMBER = 100_000
MAX_FOLDER_DEPTH = 100
MAX_ROUTES_TO_FOLDER = 100
MAX_KEYPOINTS = 2_000
MAX_OUTLINE_PIXELS = 2_000_000  # pycocotools takes about 100 bytes for each.
MAX_EXPANSION = 200
FREE_EXPANSION_BYTES = 256 << 20  # A blank mask packs a thousandfold, and is harmless.
MAX_RASTER_BYTES = 4 << 30
FREE_RASTER_BYTES = 1 << 30  # A tile at the edge of a mosaic is nearly blank.
MAX_STREAMED_BYTES = 1 << 40  # A TIFF that is cut into patches is never in memory as a whole.
FREE_STREAMED_BYTES = 16 << 30
MAX_MASK_COLOURS = 4_096
MAX_VOLUME_BYTES = 16 << 40
MAX_VOLUME_SIDE = 1_000_000
MAX_VOLUME_ROW_BYTES = 128 << 20  # A volume is streamed in whole rows.
MAX_CHANNELS = 10_000
MAX_CHUNK_BYTES = 4 << 30  # HDF5's own limit
MAX_VOLUME_EXPANSION = 2_000  # Deflate reaches 1,032.
FREE_VOLUME_BYTES = 16 << 30
LEAST_CHUNK_COST = 32 << 10  # A smaller chunk takes as long to read, even if it is absent.
MAX_MASK_RUNS = 4_000_000  # A brain of 240 x 240 x 155 voxels has 57,600 rows, with a run or two in each.
MAX_DESCRIPTION_BYTES = 64 << 20  # Of a dataset.json
MAX_VOLUME_HEADER_BYTES = 1 << 20  # Of NRRD and MetaImage
MAX_RESAMPLING_GROWTH = 1_000  # Slices of 10 mm and pixels of 2 mm grow 320 times at 0.5 mm.
MAX_BLOCKS = 1_000_000
MAX_WHOLE_ARRAY_BYTES = 1 << 30  # A packed volume, or an array of targets.
MAX_TARGET_VALUES = 10_000
MAX_TARGET_TABLE_BYTES = 256 << 20

_CHUNK = 16 << 20
_ESCAPE = re.compile(rb"\\.", re.DOTALL)
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def expansion_problem(packed: int, unpacked: int, free: int | None = None) -> str | None:
    """Why so many bytes may not be unpacked into memory, if they may not."""
    if unpacked <= max(free or FREE_EXPANSION_BYTES, MAX_EXPANSION * packed):
        return None
    return f"{packed:,} bytes would unpack to {unpacked:,}, over the limit of {MAX_EXPANSION} times"


def is_nested_too_deep(text: bytes) -> bool:
    """Counts the brackets outside strings. A parser's own limit varies with the Python version."""
    import numpy as np  # verify needs this module's constants, and starts faster without NumPy.

    steps = np.zeros(256, np.int8)
    steps[list(b"[{")], steps[list(b"]}")] = 1, -1
    start, depth, in_string = 0, 0, False
    while start < len(text):
        chunk = text[start : start + _CHUNK]
        start += _CHUNK + (len(chunk) - len(chunk.rstrip(b"\\"))) % 2  # Past an escape that the cut divides.
        marks = np.frombuffer(_ESCAPE.sub(b"", chunk).translate(None, _NOT_STRUCTURE), np.uint8)
        if len(marks):
            quoted = np.logical_xor.accumulate(marks == ord('"')) ^ in_string
            depths = depth + np.cumsum(steps[marks] * ~quoted, dtype=np.int32)
            if depths.max() > MAX_JSON_DEPTH:
                return True
            depth, in_string = int(depths[-1]), bool(quoted[-1])
    return False
