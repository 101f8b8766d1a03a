"""Times Mask R-CNN batches: Model Garden's, or ours with or without tf.data. Prints the seconds of the timed steps."""

import importlib
import importlib.util
import sys
import time
from pathlib import Path
from unittest.mock import MagicMock

import tensorflow as tf

BATCH, WARMUP = 4, 5
who, out, steps = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])

if who != "Model Garden":
    from dataprep.readers import CocoReader

    reader = CocoReader(out, batch_size=BATCH, image_size=(1024, 1024), repeat=True, device="cpu")
    dataset = reader.as_dataset() if who == "as_dataset" else reader
else:
    # Stand-ins for the package's __init__ and its configs, which import every model and serve only as type hints here.
    spec = importlib.util.find_spec("official.vision")
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.modules["official.vision.configs"] = MagicMock()
    decoders, parsers = (
        importlib.import_module(f"official.vision.dataloaders.{name}")
        for name in ("tf_example_decoder", "maskrcnn_input")
    )
    decoder = decoders.TfExampleDecoder(include_mask=True)
    parse = parsers.Parser([1024, 1024], 2, 6, 1, [0.5, 1, 2], 8, aug_rand_hflip=True, include_mask=True).parse_fn(True)
    records = tf.data.TFRecordDataset(sorted(map(str, out.glob("train-*")))).repeat().shuffle(256)
    samples = records.map(lambda record: parse(decoder.decode(record)), tf.data.AUTOTUNE, deterministic=False)
    dataset = samples.batch(BATCH, drop_remainder=True).prefetch(tf.data.AUTOTUNE)

batches = iter(dataset)
for _ in range(WARMUP):
    next(batches)
began = time.perf_counter()
for _ in range(steps):
    next(batches)
print(time.perf_counter() - began, flush=True)
