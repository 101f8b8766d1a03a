"""Bugs to plant. The readers are in a module because verify runs them in fresh processes."""

import numpy as np

from dataprep.readers import ImageNetReader
from dataprep.readers.outputs.base import Packed


def tamper(monkeypatch, builder, change):
    """Make a builder hand on `change(record)`, with a ledger that admits nothing."""
    build = builder.build

    def faulty(self, item):
        built = build(self, item)
        return built._replace(record=built.record | change(built.record))

    monkeypatch.setattr(builder, "build", faulty)


class SoundReader(ImageNetReader):
    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords, backend="cpu", size=8)


class RepeatingReader(SoundReader):
    def _steps(self, plan):
        for step in super()._steps(plan):
            step.index[step.index == 3] = 2
            yield step


class UnseededReader(SoundReader):
    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords, transform=_noise)


class ForgetfulReader(SoundReader):
    def load_state_dict(self, state):
        self.set_epoch(state["epoch"])


class MislabellingReader(SoundReader):
    def _load(self, steps, on_host):
        for step, batch in super()._load(steps, on_host):
            yield step, batch | {"label": batch["label"] + (step.index == 4)}


class _Brightened(Packed):
    def __init__(self, pixels):
        self._pixels = pixels

    def unpack(self, output):
        return self._pixels.unpack(output) + 0.01


class DeviceFaultReader(SoundReader):
    """A device goes wrong in another way with each framework."""

    def _load(self, steps, output):
        for step, batch in super()._load(steps, output):
            if output.name == "torch":
                batch["label"] = batch["label"] + (step.index == 4)
                batch["image"] = _Brightened(batch["image"])
            elif output.name == "tf":
                raise RuntimeError("CUDA driver version is insufficient.")
            elif output.name == "jax":
                batch["label"] = batch["label"].astype(np.int16)
            yield step, batch


def _noise(sample, rng):
    return sample | {"image": np.random.default_rng().integers(0, 256, (8, 8, 3), np.uint8)}


class UnweightedReader(ImageNetReader):
    def __init__(self, path, split, weights=None, **options):
        super().__init__(path, split, size=8, **options | {"backend": "cpu"})
