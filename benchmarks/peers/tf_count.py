"""Counts the records that match a glob with TensorFlow. Prints the count, then the seconds after import."""

import glob
import sys
import time

import tensorflow as tf

began = time.perf_counter()
count = sum(1 for _ in tf.data.TFRecordDataset(sorted(glob.glob(sys.argv[1]))))
print(count, time.perf_counter() - began)
