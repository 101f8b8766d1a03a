"""The time from known labels to the first batch of a class-balanced epoch, at ImageNet's size."""

import time

import numpy as np
import torch

from benchmarks.harness import Bench
from dataprep.readers import EpochPlan
from dataprep.readers.labels import Labels, weights_by_class

BATCH = 256


def main(bench: Bench) -> None:
    count = round(1_281_167 * bench.scale)
    classes = np.random.default_rng(0).zipf(1.3, count) % 1000

    def ours() -> float:
        began = time.perf_counter()
        weights = weights_by_class("balanced", Labels(count, np.arange(count), classes))
        EpochPlan(count, BATCH, weights=weights).step(0)
        return time.perf_counter() - began

    def theirs() -> float:
        began = time.perf_counter()
        sampler = torch.utils.data.WeightedRandomSampler(1 / np.bincount(classes)[classes], count)
        next(iter(torch.utils.data.BatchSampler(sampler, BATCH, drop_last=False)))
        return time.perf_counter() - began

    seconds = bench.race({"dataprep": ours, "WeightedRandomSampler": theirs})
    bench.ratio(f"Balancing {count:,} records", "times as long as WeightedRandomSampler", *seconds.values())
