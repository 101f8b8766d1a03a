"""fit, evaluate and predict of a real Keras model."""

import importlib

import numpy as np
import pytest

from dataprep.converters import convert
from dataprep.core import UsageError
from dataprep.readers import CocoReader, InriaReader, RecordReader, VolumeReader
from tests.support import cubes, tiles
from tests.support.files import run_script

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")


@pytest.fixture
def script(keras):
    return importlib.import_module("tests.support.trainers.with_keras")


def test_each_epoch_of_fit_has_its_own_order(script, shards, caplog):
    script.check_fit(shards["tfrecord"])
    assert not [record for record in caplog.records if record.name == "dataprep"]


def test_metrics_and_predictions_are_those_of_the_real_samples(script, shards):
    script.check_evaluate_and_predict(shards["tfrecord"])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["jax", "torch"])
def test_the_other_backends(name, keras, shards):
    printed = run_script("-m", "tests.support.trainers.with_keras", shards["tfrecord"], KERAS_BACKEND=name)
    assert printed.split() == [name]


def test_a_repeating_reader_runs_on_through_fits_epochs(script, shards):
    script.check_repeat(shards["tfrecord"])


def test_uses_that_would_lose_samples_are_pointed_out(script, shards, caplog):
    data, model = script.small(shards["tfrecord"]).as_keras(["image", "index"]), script.compiled(script.Recorder())
    model.fit(data, steps_per_epoch=2, verbose=0)
    assert ("leaves out 4 batches" in caplog.text, "training=False" in caplog.text) == (True, False)
    model.predict(data, verbose=0)
    assert "training=False" in caplog.text
    with pytest.raises(UsageError, match="Give the reader workers"):
        data.workers = 2


def test_every_reader_gives_inputs_and_targets_with_channels_last(keras, drawn, numbers, tmp_path):
    convert("inria", tiles.draw(tmp_path / "raw"), tmp_path / "tiles", workers=1, patch=16)
    reader = InriaReader(tmp_path / "tiles", batch_size=2, workers=0, output="numpy")
    batch = next(iter(reader))
    np.testing.assert_equal(reader.as_keras()[0], tuple(batch[key].transpose(0, 2, 3, 1) for key in ("image", "mask")))

    cubes.save(tmp_path / "x", "npy", cubes.random_volume(0, (9, 10, 11, 4)))
    convert("volumes", tmp_path / "x.npy", tmp_path / "cubes", workers=1)
    [data] = VolumeReader(tmp_path / "cubes", batch_size=2, crop=5).as_keras()[0]
    assert data.shape == (2, 5, 5, 5, 4)

    convert("coco", drawn, tmp_path / "coco", workers=1)
    features, labels = CocoReader(tmp_path / "coco", batch_size=2, image_size=(64, 64)).as_keras()[0]
    assert (features["images"].shape, len(labels["gt_boxes"])) == ((2, 64, 64, 3), 2)

    reader = RecordReader(numbers, "val", batch_size=4)
    vectors, targets = reader.as_keras("vector", "number")[1]
    assert (vectors[:, 0].tolist(), targets.tolist()) == ([104, 105, 106], [104, 105, 106])
    with pytest.raises(UsageError, match="arrays of one shape"):
        reader.as_keras("caption")


def test_fit_on_a_tf_dataset_knows_its_length(keras, script, shards):
    dataset = script.small(shards["tfrecord"]).as_dataset()
    assert dataset.cardinality() == len(dataset) == 6
