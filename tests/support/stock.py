"""Reading shards with stock TensorFlow and DALI."""

import numpy as np


def example_values(tf, payload):
    """Each key's kind and values, as protobuf parses them."""
    features = tf.train.Example.FromString(payload).features.feature
    kinds = {key: feature.WhichOneof("kind") for key, feature in features.items()}
    return {key: (kind, list(getattr(features[key], kind).value)) for key, kind in kinds.items()}


def tf_records(tf, paths):
    dataset = tf.data.TFRecordDataset([str(path) for path in paths])
    return [example_values(tf, payload) for payload in dataset.as_numpy_iterator()]


def shards_and_indexes(out, split):
    """As NVIDIA's scripts find them: two sorted globs."""
    return [sorted(map(str, folder.glob(f"{split}*"))) for folder in (out, out / "index")]


def run_dali(dali, graph, batch_size=1):
    """One epoch of a CPU pipeline whose reader is named `reader`, as a tuple of arrays per sample."""
    pipeline = dali.pipeline_def(graph, batch_size=batch_size, num_threads=1, device_id=None)()
    pipeline.build()
    total, rows = pipeline.epoch_size("reader"), []
    while len(rows) < total:
        outputs = pipeline.run()
        rows += [tuple(np.array(output[k]) for output in outputs) for k in range(batch_size)]
    return rows[:total]
