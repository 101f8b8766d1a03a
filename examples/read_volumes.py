"""Random, turned crops of volumes: python examples/read_volumes.py out/ [CROP]"""

import sys

from dataprep.readers import VolumeReader

crop = int(sys.argv[2]) if sys.argv[2:] else 16
reader = VolumeReader(sys.argv[1], "train", batch_size=4, crop=crop, samples=10)
for epoch in range(2):
    reader.set_epoch(epoch)
    crops = 0
    for batch in reader:
        crops += int(batch["valid"].sum())
    print(f"epoch {epoch}: {crops} crops of {tuple(batch['data'].shape[1:])}")
