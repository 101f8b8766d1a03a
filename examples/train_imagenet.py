"""A small classifier, on any number of ranks. Stop it at any time, and it resumes, also on other ranks.

torchrun --standalone --nproc-per-node 2 examples/train_imagenet.py out/
"""

import argparse
import os
from pathlib import Path

import torch
from torch import distributed, nn

from dataprep.readers import ImageNetReader

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("--epochs", type=int, default=2)
parser.add_argument("--batch-size", type=int, default=32)
parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint.pt"))
parser.add_argument("--save-every", type=int, default=100, help="steps")
parser.add_argument("--stop-after", type=int, help="steps; as if the job's time ran out")
parser.add_argument("--init-method", default="env://")
arguments = parser.parse_args()

# The reader finds its rank, the world size and its GPU by itself.
reader = ImageNetReader(arguments.data, "train", batch_size=arguments.batch_size, recipe="torchvision", size=64)
rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
if reader.device != "cpu":
    torch.cuda.set_device(reader.device)
backend = "gloo" if reader.device == "cpu" else "nccl"
distributed.init_process_group(backend, arguments.init_method, rank=rank, world_size=world_size)

layers = [nn.Conv2d(3, 32, 5, 4), nn.ReLU(), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(128, reader.num_classes)]
model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers).to(reader.device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
parts = {"model": model, "optimizer": optimizer, "reader": reader}
if arguments.checkpoint.exists():
    for name, state in torch.load(arguments.checkpoint, reader.device, weights_only=True).items():
        parts[name].load_state_dict(state)


def save() -> None:
    if rank == 0:  # The reader's state is the same on every rank.
        torch.save({name: part.state_dict() for name, part in parts.items()}, f"{arguments.checkpoint}.new")
        os.replace(f"{arguments.checkpoint}.new", arguments.checkpoint)


steps = 0
for epoch in range(reader.epoch, arguments.epochs):
    reader.set_epoch(epoch)  # For the restored epoch, this keeps the position.
    seen = 0
    for batch in reader:
        # The last batch is filled with repeats. They must count neither in the loss nor in its divisor.
        real = batch["valid"].sum()
        distributed.all_reduce(real)
        losses = nn.functional.cross_entropy(model(batch["image"]), batch["label"], reduction="none")
        optimizer.zero_grad()
        ((losses * batch["valid"]).sum() * world_size / real).backward()
        optimizer.step()
        steps, seen = steps + 1, seen + int(real)
        if steps % arguments.save_every == 0:
            save()
        if steps == arguments.stop_after:
            break
    save()
    if rank == 0:
        print(f"epoch {epoch}: trained on {seen} samples", flush=True)
    if steps == arguments.stop_after:
        break
distributed.destroy_process_group()
