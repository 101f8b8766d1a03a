"""Class folders to TFRecord by the method of tensorflow/tpu's imagenet_to_gcs.py.

One process reads each file through GFile, and decodes it in a Session to learn its size.
"""

import random
import sys
from pathlib import Path

import tensorflow as tf

tf.compat.v1.disable_eager_execution()
jpeg = tf.compat.v1.placeholder(tf.string)
pixels = tf.io.decode_jpeg(jpeg, channels=3)
session = tf.compat.v1.Session()

raw, out = map(Path, sys.argv[1:])
paths = sorted(raw.glob("train/*/*.JPEG"))
labels = {synset: label for label, synset in enumerate(sorted({path.parent.name for path in paths}), 1)}
random.Random(0).shuffle(paths)
for shard in range(16):
    with tf.io.TFRecordWriter(str(out / f"train-{shard:05d}-of-00016")) as writer:
        for path in paths[shard::16]:
            with tf.io.gfile.GFile(str(path), "rb") as file:
                data = file.read()
            height, width, _ = session.run(pixels, {jpeg: data}).shape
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
