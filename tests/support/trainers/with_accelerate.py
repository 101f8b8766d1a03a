"""Run on each rank as: python -m tests.support.trainers.with_accelerate DATA FOLDER"""

import os
import sys

import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader, IterableDataset

from dataprep.core import UsageError
from dataprep.readers import EpochPlan
from tests.support.trainers import BATCH, SIZE, note, open_reader, seen_in

path, folder = sys.argv[1:]
rank = int(os.environ["RANK"])
early = open_reader(path)
torch.distributed.init_process_group("gloo", f"file://{folder}/group", rank=rank, world_size=2)
accelerator = Accelerator(cpu=True)

for name, reader in (("bare", early), ("told", open_reader(path))):
    reader = accelerator.prepare(reader)
    for epoch in range(3):
        if name == "told":
            reader.set_epoch(epoch)
        for batch in reader:
            note(folder, name, rank, [epoch, seen_in(batch)])

for name, place in (("placed", {"rank": rank, "world_size": 2}), ("unplaced", {})):
    for way in ("bare", "plan", "loader"):
        plan = EpochPlan(SIZE, BATCH, **place)
        loader = accelerator.prepare(DataLoader(range(SIZE), batch_sampler=plan))
        for epoch in range(3) if way == "bare" else range(4, 7):
            if way != "bare":
                (plan if way == "plan" else loader).set_epoch(epoch)
            batches = [batch.tolist() for batch in loader]
            assert len(batches) == len(loader)
            note(folder, f"{name}-{way}", rank, batches)

for options in ({}, {"weights": [2] * SIZE}, {"drop_last": True}, {"drop_last": True, "rank": rank, "world_size": 2}):
    loader = accelerator.prepare(DataLoader(range(SIZE), batch_sampler=EpochPlan(SIZE, BATCH, **options)))
    note(
        folder,
        "gathered",
        rank,
        [index for batch in loader for index in accelerator.gather_for_metrics(batch).tolist()],
    )


class Wrapped(IterableDataset):
    def __iter__(self):
        return iter(open_reader(path))


try:
    accelerator.dataloader_config.dispatch_batches = False
    next(iter(accelerator.prepare(DataLoader(Wrapped(), batch_size=1))))
except UsageError as error:
    note(folder, "wrapped", rank, str(error))
try:
    accelerator.dataloader_config.dispatch_batches = True
    loader = accelerator.prepare(DataLoader(range(SIZE), batch_sampler=EpochPlan(SIZE, BATCH, rank=rank, world_size=2)))
    if rank == 0:  # It alone reads, and the other would wait for it.
        next(iter(loader))
except UsageError as error:
    note(folder, "dispatched", rank, str(error))
accelerator.end_training()
