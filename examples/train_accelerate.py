"""A small classifier under accelerate.

accelerate launch examples/train_accelerate.py out/
"""

import sys

import torch
from accelerate import Accelerator
from torch import nn

from dataprep.readers import ImageNetReader

accelerator = Accelerator()
reader = ImageNetReader(sys.argv[1], "train", batch_size=32, recipe="torchvision", size=64)
model = nn.Sequential(
    nn.Conv2d(3, 32, 5, 4), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, reader.num_classes)
)
model, optimizer, reader = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.01), reader)
accelerator.register_for_checkpointing(reader)  # save_state and load_state then include its position.

for epoch in range(reader.epoch, 2):
    reader.set_epoch(epoch)
    seen = 0
    for batch in reader:
        losses = nn.functional.cross_entropy(model(batch["image"]), batch["label"], reduction="none")
        optimizer.zero_grad()
        accelerator.backward((losses * batch["valid"]).mean())
        optimizer.step()
        seen += accelerator.gather(batch["valid"]).sum()
    accelerator.print(f"epoch {epoch}: trained on {seen} samples")
accelerator.end_training()
