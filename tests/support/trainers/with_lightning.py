"""Run as: python -m tests.support.trainers.with_lightning DATA FOLDER STRATEGY"""

import functools
import sys
from pathlib import Path

import pytorch_lightning as lightning
import torch

from tests.support.trainers import note, open_reader, seen_in


class Model(lightning.LightningModule):
    def __init__(self, path, folder, name, **options):
        super().__init__()
        self.layer, self.path, self.folder, self.name, self.options = torch.nn.Linear(4, 1), path, folder, name, options

    def training_step(self, batch):
        note(self.folder, self.name, self.global_rank, [self.current_epoch, seen_in(batch)])
        return (self.layer(batch["x"])[:, 0] * batch["valid"] * batch["jitter"]).square().mean()

    def validation_step(self, batch):
        if not self.trainer.sanity_checking:
            note(self.folder, f"{self.name}-val", self.global_rank, batch["index"][batch["valid"]].tolist())

    def on_train_end(self):
        note(self.folder, f"{self.name}-weights", self.global_rank, self.layer.weight.tolist())

    def train_dataloader(self):
        return open_reader(self.path, **self.options)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=1e-4, momentum=0.9)


def fit(path, folder, name, *loaders, resume=None, save=None, callbacks=(), trainer=None, **options):
    """`save` has ModelCheckpoint's keywords."""
    torch.manual_seed(0)
    saver = lightning.callbacks.ModelCheckpoint(Path(folder) / name, "{step:03d}", save_top_k=-1, **save or {})
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    settings = {"max_epochs": 3, "accelerator": "cpu", "enable_checkpointing": bool(save)} | quiet | (trainer or {})
    lightning.Trainer(callbacks=[*callbacks, *([saver] if save else [])], **settings).fit(
        Model(path, folder, name, **options), *loaders, ckpt_path=resume
    )


if __name__ in ("__main__", "__mp_main__"):
    path, folder, strategy = sys.argv[1:]
    meet = functools.partial(torch.distributed.init_process_group, init_method=f"file://{folder}/group")
    torch.distributed.init_process_group = meet

if __name__ == "__main__":
    two = {"devices": 2, "strategy": strategy}
    early = open_reader(path), open_reader(path, "val")  # Before there are any ranks.
    fit(path, folder, "given", *early, trainer=two, save={"every_n_train_steps": 1})
    if strategy == "ddp":
        fit(path, folder, "returned", trainer=two)
        for step in (4, 6):
            fit(path, folder, f"from{step}", trainer=two, resume=f"{folder}/given/step={step:03d}.ckpt")
