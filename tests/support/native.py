"""What the C code of the image reader gives, beside what libjpeg-turbo, OpenCV and our Python give."""

import numpy as np

from dataprep.core.hashing import crc32c
from dataprep.core.imaging import crops
from dataprep.formats.features import FeatureCodec
from dataprep.readers.classification.cpu_images import Normaliser, decode_window
from dataprep.readers.classification.recipes import make_recipe
from dataprep.readers.jpegs import plain_jpeg

RECIPE = make_recipe("nvidia", {})


def plain_size(data):
    """As C finds it, once that is known to agree with Python. None where C does not vouch for the file."""
    [size] = crops.plain_sizes(np.frombuffer(data, np.uint8), np.array([[0, len(data)]])).tolist()
    if size == [0, 0] or size[0] * size[1] > 1 << 22:
        return None
    same, header = plain_jpeg(data)
    assert (same, [header.height, header.width]) == (data, size)
    return size


def random_crop(size, rng):
    """A window, and a side at which libjpeg-turbo would not decode it at a smaller scale."""
    height, width = (int(rng.choice([side, rng.integers(1, side + 1)])) for side in size)
    window = [int(rng.integers(size[0] - height + 1)), int(rng.integers(size[1] - width + 1)), height, width]
    least = min(height, width) // 2 + 1
    return window, int(rng.integers(least, 3 * least + 4))


def count_equal_crops(files, rng, dtype="uint8", layout="NHWC"):
    """How many of the files C decodes. Each of those must equal the libraries' result, bit for bit."""
    normaliser, count = Normaliser(RECIPE, dtype, layout), 0
    for data in files:
        if size := plain_size(data):
            (window, side), flip = random_crop(size, rng), bool(rng.integers(2))
            found, expected = normaliser.empty_batch(2, side, side)[:, None]
            job = np.array([[0, len(data), *window, flip]])
            if not crops.fill(np.frombuffer(data, np.uint8), job, normaliser.tables, found, layout == "NCHW"):
                normaliser.write(decode_window(data, window, side), flip, expected[0])
                assert np.array_equal(found, expected), (size, window, side)
                count += 1
    return count


def framed(container, payload):
    return container.header(len(payload)) + payload + container.footer(crc32c(payload))


def parts_in_c(number, frame, path):
    """The `image` and `label` of a record, or None where C does not vouch for it."""
    from dataprep.formats import _labelled

    path.write_bytes(frame)
    version, crc = (len(frame), path.stat().st_mtime_ns, 0), crc32c(frame) if number == 2 else -1
    data, found = np.empty(len(frame), np.uint8), np.zeros((1, 3), np.int64)
    _labelled.read_records(
        [(bytes(path), version)], np.array([[1, 0, len(frame), crc]]), number, b"image", b"label", data, found
    )
    start, size, label = found[0].tolist()
    return (frame[start : start + size], label) if start else None


def parts_in_python(codec: FeatureCodec, payload):
    features = codec.decode(payload, ("image", "label"))
    [image], [label] = features["image"].values, features["label"].values
    return image, label
