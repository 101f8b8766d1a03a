"""Class folders to shuffled tar shards with webdataset's writer. It neither checks nor syncs."""

import random
import sys
from pathlib import Path

import webdataset

raw, out = map(Path, sys.argv[1:])
paths = sorted(raw.glob("train/*/*.JPEG"))
labels = {synset: label for label, synset in enumerate(sorted({path.parent.name for path in paths}))}
random.Random(0).shuffle(paths)
with webdataset.ShardWriter(str(out / "train-%05d.tar"), maxsize=128e6, verbose=0) as writer:
    for path in paths:
        writer.write({"__key__": path.stem, "jpg": path.read_bytes(), "cls": labels[path.parent.name]})
