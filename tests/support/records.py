"""A user's items and function."""

import numpy as np

from tests.support.pictures import encoded, noise

ITEMS = {"train": range(23), "val": range(100, 107)}


def build(number):
    return {
        "photo": encoded(noise(16, 12, number)),
        "caption": f"photo {number}",
        "vector": np.arange(4, dtype=np.float32) + number,
        "tokens": list(range(number % 5)),
        "number": number,
    }
