"""VOC to segmentation records as DeepLab's scripts do it: palettes are stripped, and TensorFlow decodes and writes."""

import io
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

raw, out = map(Path, sys.argv[1:])
with tf.io.TFRecordWriter(str(out / "train.tfrecord")) as writer:
    for name in (raw / "ImageSets/Segmentation/train.txt").read_text().split():
        image, mask = (raw / f"JPEGImages/{name}.jpg").read_bytes(), io.BytesIO()
        Image.fromarray(np.asarray(Image.open(raw / f"SegmentationClass/{name}.png"))).save(mask, "PNG")
        height, width, _ = tf.io.decode_jpeg(image, 3).shape
        example = tf.train.Example()
        for key, value in (("image/encoded", image), ("image/segmentation/class/encoded", mask.getvalue())):
            example.features.feature[key].bytes_list.value.append(value)
        for key, side in (("image/height", height), ("image/width", width)):
            example.features.feature[key].int64_list.value.append(side)
        writer.write(example.SerializeToString())
