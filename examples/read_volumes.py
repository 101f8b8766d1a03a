"""Random, turned crops of volumes: python examples/read_volumes.py out/ 64"""

import sys

from dataprep.readers import VolumeReader

reader = VolumeReader(sys.argv[1], "train", batch_size=4, crop=int(sys.argv[2]), samples=10)
for epoch in range(2):
    reader.set_epoch(epoch)
    crops = 0
    for batch in reader:
        crops += int(batch["valid"].sum())
    print(f"epoch {epoch}: {crops} crops of {tuple(batch['data'].shape[1:])}")
