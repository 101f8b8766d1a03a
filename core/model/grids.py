"""Covering a length with windows."""


def window_starts(length: int, window: int, stride: int) -> list[int]:
    """Every `stride` from 0, with the last one moved back so that it ends at the edge."""
    last = max(0, length - window)
    return [*range(0, last, stride), last]
