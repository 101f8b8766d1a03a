"""Class folders to TFRecord the customary way: one process, decoding each image to learn its size."""

import random
import sys
from pathlib import Path

import tensorflow as tf

raw, out = map(Path, sys.argv[1:])
paths = sorted(raw.glob("train/*/*.JPEG"))
labels = {synset: label for label, synset in enumerate(sorted({path.parent.name for path in paths}), 1)}
random.Random(0).shuffle(paths)
for shard in range(16):
    with tf.io.TFRecordWriter(str(out / f"train-{shard:05d}-of-00016")) as writer:
        for path in paths[shard::16]:
            data = path.read_bytes()
            height, width, _ = tf.io.decode_jpeg(data, channels=3).shape
            numbers = {"height": height, "width": width, "channels": 3, "class/label": labels[path.parent.name]}
            texts = {"colorspace": "RGB", "format": "JPEG", "class/synset": path.parent.name, "filename": path.name}
            example = tf.train.Example()
            feature = example.features.feature
            for key, number in numbers.items():
                feature[f"image/{key}"].int64_list.value.append(number)
            for key, text in texts.items():
                feature[f"image/{key}"].bytes_list.value.append(text.encode())
            feature["image/encoded"].bytes_list.value.append(data)
            writer.write(example.SerializeToString())
