"""From a Decathlon task as it was downloaded to a NIfTI prediction per test scan, on the scan's own grid:

python examples/segment_decathlon.py Task04_Hippocampus/ out/ predictions/ [STEPS]
"""

import sys

import torch
from torch import nn

from dataprep.converters import convert
from dataprep.readers import VolumeReader

CROP = (24, 32, 24)


def main(raw: str, out: str, folder: str, steps: str = "300") -> None:
    convert("volumes", raw, out, orient="RAS", spacing="median", normalize="zscore")

    train = VolumeReader(
        out,
        "train",
        batch_size=2,
        crop=CROP,
        samples=2 * int(steps),
        draw="case",
        foreground=0.33,
        symmetries="flips",
        pad_mask=True,
    )
    channels = len(train.statistics["data"].mean)
    model = nn.Sequential(
        nn.Conv3d(channels, 8, 3, padding=1),
        nn.ReLU(),
        nn.Conv3d(8, 8, 3, padding=3, dilation=3),
        nn.ReLU(),
        nn.Conv3d(8, train.num_classes, 1),
    ).to(train.device)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for batch in train:
        losses = nn.functional.cross_entropy(model(batch["data"]), batch["label"][:, 0].long(), reduction="none")
        inside = ~batch["padding"][:, 0]
        loss = (losses * inside).sum() / inside.sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"The last loss is {loss.item():.3f}")

    test = VolumeReader(out, "test", batch_size=4, crop=CROP, tile=True, overlap=0.5, pad=True)
    with torch.no_grad():
        pairs = (pair for batch in test.by_volume() for pair in zip(batch["index"], model(batch["data"]), strict=True))
        for file in test.write_predictions(pairs, folder):
            print(file)


if __name__ == "__main__":
    main(*sys.argv[1:])
