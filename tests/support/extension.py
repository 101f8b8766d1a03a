"""Raw data for the layouts of examples/extension."""

import io
import wave

import numpy as np

from tests.support.files import put
from tests.support.pictures import encoded, noise


def wav(samples, rate=8000):
    with wave.open(buffer := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, rate, 0, "NONE", ""))
        sound.writeframes(samples.astype("<i2").tobytes())
    return buffer.getvalue()


def sound(number):
    return np.random.default_rng(number).integers(-(2**15), 2**15, 300 + number).astype(np.int16)


def draw_sounds(raw):
    for number in range(18):
        put(
            raw / ("train" if number < 13 else "val") / ("bark", "purr")[number % 2] / f"{number}.wav",
            wav(sound(number)),
        )
    return raw


def draw_prefixed(raw):
    for number in range(18):
        name = f"{'train' if number < 13 else 'val'}/{('cat', 'dog')[number % 2]}.{number}.jpg"
        put(raw / name, encoded(noise(30 + number, 30, number)))
    return raw
