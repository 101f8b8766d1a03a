"""Scripts that train as users do, and note what each rank saw. Their ranks meet through files or on loopback."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from dataprep.readers import RecordReader

SIZE, BATCH = 23, 3
QUIET = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0", "CUDA_VISIBLE_DEVICES": ""}


def jittered(record, rng):
    return {"x": record["vector"], "jitter": rng.random()}


def open_reader(path, split="train", **options):
    return RecordReader(path, split, **{"batch_size": BATCH, "workers": 1, "transform": jittered} | options)


def seen_in(batch):
    """The valid samples, with their draws."""
    return [
        [int(index), round(float(jitter), 5)]
        for index, jitter, ok in zip(*(batch[key] for key in ("index", "jitter", "valid")), strict=True)
        if ok
    ]


def by_hand(path, epochs, rank=0, world_size=1, **options):
    """What a hand-written loop sees: the epoch and the samples of each step."""
    reader, steps = open_reader(path, rank=rank, world_size=world_size, output="numpy", **options), []
    for epoch in range(epochs):
        reader.set_epoch(epoch)
        steps += [[epoch, seen_in(batch)] for batch in reader]
    return steps


def note(folder, name, rank, value):
    with open(Path(folder) / f"{name}.{rank}.notes", "a") as file:
        print(json.dumps(value), file=file)


def notes(folder):
    """By name, then by rank."""
    found = defaultdict(dict)
    for path in Path(folder).glob("*.notes"):
        name, rank, _ = path.name.split(".")
        found[name][int(rank)] = [json.loads(line) for line in path.read_text().splitlines()]
    return found


def run_together(arguments, environments):
    processes = [
        subprocess.Popen(
            [sys.executable, *map(str, arguments)], env=os.environ | QUIET | own, stderr=subprocess.PIPE, text=True
        )
        for own in environments
    ]
    try:
        for process in processes:
            errors = process.communicate(timeout=300)[1]
            assert process.returncode == 0, errors
    finally:
        for process in processes:
            process.kill()
            process.communicate()
