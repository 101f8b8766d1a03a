"""A small classifier under Lightning, on any number of devices.

python examples/train_lightning.py out/ --devices 2
"""

import argparse

import pytorch_lightning as lightning
import torch
from torch import nn

from dataprep.readers import ImageNetReader


class Classifier(lightning.LightningModule):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.net = nn.Sequential(
            nn.Conv2d(3, 32, 5, 4), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, classes)
        )

    def training_step(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        losses = nn.functional.cross_entropy(self.net(batch["image"]), batch["label"], reduction="none")
        return (losses * batch["valid"]).mean()  # The repeats that fill the last batch count for nothing.

    def on_validation_epoch_start(self) -> None:
        self.counts = torch.zeros(2, device=self.device)

    def validation_step(self, batch: dict[str, torch.Tensor]) -> None:
        right = self.net(batch["image"]).argmax(1) == batch["label"]
        self.counts += torch.stack([(right & batch["valid"]).sum(), batch["valid"].sum()])

    def on_validation_epoch_end(self) -> None:
        right, seen = self.trainer.strategy.reduce(self.counts, reduce_op="sum").tolist()
        self.print(f"epoch {self.current_epoch}: {right:.0f} of {seen:.0f} are right")

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.01, momentum=0.9)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--resume", help="a checkpoint")
    arguments = parser.parse_args()

    train, val = (
        ImageNetReader(arguments.data, split, batch_size=32, recipe="torchvision", size=64)
        for split in ("train", "val")
    )
    trainer = lightning.Trainer(
        devices=arguments.devices, max_epochs=arguments.epochs, logger=False, num_sanity_val_steps=0
    )
    trainer.fit(Classifier(train.num_classes), train, val, ckpt_path=arguments.resume)
