"""Limits on input, far above real data. Past one, the refusal comes before the memory or the time is spent."""

import re

MAX_RECORD_BYTES = 2**31 - 1  # protobuf's own limit
MAX_PIXELS = 178_000_000
MAX_JSON_DEPTH = 100
MAX_FOLDER_DEPTH = 100
MAX_ROUTES_TO_FOLDER = 100
MAX_KEYPOINTS = 2_000
MAX_OUTLINE_PIXELS = 2_000_000  # pycocotools takes about 100 bytes for each.
MAX_EXPANSION = 200
FREE_EXPANSION_BYTES = 256 << 20  # A blank mask packs a thousandfold, and is harmless.
MAX_RASTER_BYTES = 4 << 30

_CHUNK = 16 << 20
_ESCAPE = re.compile(rb"\\.", re.DOTALL)
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def expansion_problem(packed: int, unpacked: int) -> str | None:
    """Why so many bytes may not be unpacked into memory, if they may not."""
    if unpacked <= max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed):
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
