"""Mask R-CNN batches under tf.distribute: python examples/read_coco.py out/"""

import sys

import tensorflow as tf

from dataprep.readers import CocoReader

strategy = tf.distribute.get_strategy()
reader = CocoReader(sys.argv[1], "train", batch_size=2, image_size=(256, 256))
dataset = strategy.distribute_datasets_from_function(reader.as_dataset)

images = objects = 0
for features, labels in dataset:
    valid = features["valid"]  # False for the repeats that fill the last batch.
    images += int(tf.math.count_nonzero(valid))
    objects += int(tf.math.count_nonzero(labels["gt_classes"][valid] >= 0))
print(f"{images} images with {objects} objects")
