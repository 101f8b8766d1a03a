import subprocess
import sys

import pytest

from tests.support.reader_modes import MODES, assert_same_batches

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("number", [0, 1])
@pytest.mark.parametrize("name", MODES)
def test_batches_equal_the_cpus(tf, card_among, open_mode, name, number):
    device = card_among(len(tf.config.list_physical_devices("GPU")), number)
    place = "CPU:0" if device == "cpu" else f"GPU:{number}"
    found = open_mode(name, "tf", device)
    assert_same_batches(found, open_mode(name), MODES[name].gap, lambda tensor: tensor.device.endswith(place))


def test_tf_data_copies_ahead_to_the_card(tf, card_among, open_mode):
    place = "CPU:0" if card_among(len(tf.config.list_physical_devices("GPU"))) == "cpu" else "GPU:0"
    found = open_mode("imagenet").as_dataset(prefetch_to=f"/{place}")
    assert_same_batches(iter(found), open_mode("imagenet"), 0, lambda tensor: tensor.device.endswith(place))


ON_THE_SECOND_CARD = """
import sys
import tensorflow as tf
from dataprep.readers import VolumeReader

tf.config.set_visible_devices(tf.config.list_physical_devices("GPU")[1], "GPU")
options = {"batch_size": 3, "crop": 6, "samples": 30}
reader = VolumeReader(sys.argv[1], output="tf", backend="dali", **options)
for found, expected in zip(reader, VolumeReader(sys.argv[1], output="numpy", **options), strict=True):
    assert ((found["data"] + 1).numpy() == expected["data"] + 1).all()
print(reader.device, found["data"].device[-5:])
"""


def test_dalis_memory_on_the_only_visible_card(tf, dali, card_among, drawn_shards):
    card_among(len(tf.config.list_physical_devices("GPU")), 1)
    command = [sys.executable, "-c", ON_THE_SECOND_CARD, drawn_shards("flows")]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout == "cuda:1 GPU:0\n", result.stderr
