"""From a Decathlon task as it was downloaded to a NIfTI prediction per test scan, on the scan's own grid:

python examples/segment_decathlon.py Task04_Hippocampus/ out/ predictions/ [STEPS]
"""

import sys

import torch
from torch import nn

from dataprep.converters import convert
from dataprep.readers import VolumeReader

CROP, WIDTH = (24, 32, 24), 16


def layer(channels: int, stride: int = 1, dilation: int = 1) -> list[nn.Module]:
    return [nn.Conv3d(channels, WIDTH, 3, stride, dilation, dilation), nn.GroupNorm(4, WIDTH), nn.ReLU()]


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
        *layer(channels, stride=2),
        *layer(WIDTH),
        *layer(WIDTH, dilation=2),
        *layer(WIDTH, dilation=4),
        nn.ConvTranspose3d(WIDTH, train.num_classes, 2, stride=2),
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
