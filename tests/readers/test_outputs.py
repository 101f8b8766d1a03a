import gc
import subprocess
import sys

import numpy as np
import pytest

from dataprep.converters import convert
from dataprep.readers.outputs.base import aligned_zeros
from dataprep.readers.outputs.tensorflow import TensorFlowOutput

SHAPE = (4, 1 << 15)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int32", "uint8"])
def test_tensorflow_takes_a_batch_without_a_copy_and_keeps_it_alive(tf, dtype):
    array = aligned_zeros(SHAPE, dtype)
    tensor = TensorFlowOutput().send(array)
    array[1] = 7
    del array
    gc.collect()
    assert tensor.dtype == dtype
    assert tensor.numpy().max(1).tolist() == [0, 7, 0, 0]


@pytest.mark.parametrize("kind", ["unaligned", "strided", "read-only"])
def test_arrays_that_tensorflow_cannot_share_are_copied(tf, kind):
    array = aligned_zeros(SHAPE, "float32")
    array[...] = np.arange(SHAPE[1])
    array = {"unaligned": array.reshape(-1)[1:], "strided": array[:, ::2], "read-only": array}[kind]
    array.flags.writeable = kind != "read-only"
    assert np.array_equal(TensorFlowOutput().send(array) + 1, array + 1)


ENDS_IN_MID_EPOCH = """
import sys, time
from dataprep.readers import CocoReader

def slowly(sample, rng):
    time.sleep(0.05)
    return sample

reader = CocoReader(sys.argv[1], batch_size=2, image_size=(64, 64), repeat=True, transform=slowly)
batches = iter(reader.as_dataset().prefetch(8))
print(len(next(batches)[0]["images"]))
"""


@pytest.mark.slow
def test_a_script_may_end_while_tf_data_reads_ahead(tf, drawn, out):
    convert("coco", drawn, out, workers=1)
    result = subprocess.run([sys.executable, "-c", ENDS_IN_MID_EPOCH, out], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout) == (0, "2\n")
    assert "Traceback" not in result.stderr
