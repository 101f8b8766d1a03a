from dataprep.core.model.arrays import Array

def measure(data: Array, spans: Array, sizes: Array, /) -> None:
    """Set the height and width of each JPEG that needs no repair, and zeros for any other. All rows are int64.

    `spans` has the start and size of each in `data`.
    """

def draw(recipe: tuple[object, ...], key: int, indexes: Array, sizes: Array, windows: Array, flips: Array, /) -> None:
    """Set each sample's training window and flip. `recipe` is the area, the aspect, the tries and whether to flip."""

def fill(
    data: Array, jobs: Array, tables: Array, side: int, channels_first: bool, images: Array, done: Array, /
) -> None:
    """Decode, resize, mirror and look up a window of each JPEG, outside the interpreter lock.

    A job is seven int64: the start and size in `data`, the window's top, left, height and width, and whether to
    mirror. `tables` has 256 values for each channel. `done` stays false for a file that is unusual or damaged.
    """
