"""Train on Inria's patches, then write a GeoTIFF per test tile: python examples/segment_inria.py out/ predictions/"""

import sys

import torch

from dataprep.readers import InriaReader, write_predictions


def main(data: str, folder: str) -> None:
    train, test = (InriaReader(data, split, batch_size=4, loss="bce") for split in ("train", "test"))
    model = torch.nn.Conv2d(3, 1, 5, padding=2).to(train.device)
    optimizer = torch.optim.Adam(model.parameters())
    for batch in train:
        losses = torch.nn.functional.binary_cross_entropy_with_logits(
            model(batch["image"]), batch["mask"], reduction="none"
        )
        optimizer.zero_grad()
        losses[batch["valid"]].mean().backward()
        optimizer.step()

    scores = (pair for batch in test for pair in zip(batch["index"], model(batch["image"]).sigmoid(), strict=True))
    print(f"{len(write_predictions(data, 'test', scores, folder))} tiles written")


if __name__ == "__main__":
    main(*sys.argv[1:])
