"""Which card and how many cores a rank gets, and what is said to DALI and TensorFlow about the card."""

import ctypes
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

from dataprep.core import UsageError
from dataprep.readers import ImageNetReader, RecordReader
from dataprep.readers.classification import reader as photo_reader
from dataprep.readers.outputs.base import aligned_zeros
from dataprep.readers.outputs.tensorflow import TensorFlowOutput
from dataprep.readers.volumes import dali_backend

SLURM = {"SLURM_PROCID": 3, "SLURM_STEP_NUM_TASKS": 16, "SLURM_LOCALID": 3, "SLURM_STEP_TASKS_PER_NODE": "8(x2)"}
ONE_TASK = {"SLURM_PROCID": 0, "SLURM_STEP_NUM_TASKS": 2, "SLURM_LOCALID": 0, "SLURM_STEP_TASKS_PER_NODE": "1(x2)"}
OPEN_MPI = {
    f"OMPI_COMM_WORLD_{name}": n for name, n in {"RANK": 3, "SIZE": 16, "LOCAL_RANK": 3, "LOCAL_SIZE": 8}.items()
}
MPICH = {"PMI_RANK": 3, "PMI_SIZE": 16, "MPI_LOCALRANKID": 3, "MPI_LOCALNRANKS": 8}
TORCHRUN = {"RANK": 3, "WORLD_SIZE": 16, "LOCAL_RANK": 3, "LOCAL_WORLD_SIZE": 8}
# Eight ranks on a node of 64 cores: the variables, the cores of this process and of its parent, and its workers.
LAUNCHES = {
    "srun, bound": (SLURM | {"SLURM_CPUS_ON_NODE": 64}, 8, 64, 8),
    "srun, not bound": (SLURM | {"SLURM_CPUS_ON_NODE": 64}, 64, 64, 8),
    "srun on half of the node, not bound": (SLURM | {"SLURM_CPUS_ON_NODE": 32}, 32, 32, 4),
    "srun, bound, through a script that sets torch's variables": (SLURM | TORCHRUN, 8, 8, 8),
    "Open MPI, bound to cores": (OPEN_MPI, 8, 64, 8),
    "Open MPI, bound to a socket": (OPEN_MPI, 32, 64, 8),
    "Open MPI, bound to one core": (OPEN_MPI, 1, 64, 1),
    "MPICH, bound": (MPICH, 8, 8, 8),
    "torchrun": (TORCHRUN, 64, 64, 8),
    "torchrun, bound": (TORCHRUN, 8, 64, 8),
    "torchrun in one task of srun": (ONE_TASK | TORCHRUN | {"SLURM_CPUS_ON_NODE": 32}, 32, 32, 4),
    "alone": ({}, 16, 64, 16),
}


def launch(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))


@pytest.fixture
def records(drawn_shards):
    return lambda **options: RecordReader(drawn_shards("records"), **{"batch_size": 1, "output": "torch"} | options)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux binds processes to cores")
@pytest.mark.parametrize("name", LAUNCHES)
def test_cores_that_are_a_ranks_own_are_not_divided_again(name, records, monkeypatch):
    variables, own, parents, workers = LAUNCHES[name]
    reader = records(output="numpy")
    launch(monkeypatch, variables)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(parents if process else own)))
    assert reader.workers == workers


def test_the_card_follows_the_local_rank(fake_cards, records, monkeypatch):
    reader = records()
    assert reader.device == "cuda:0"
    launch(monkeypatch, {"RANK": 2, "WORLD_SIZE": 4, "LOCAL_RANK": 1})
    assert (reader.device, records(device="cuda:0").device, records(device="cpu").device) == ("cuda:1", "cuda:0", "cpu")
    with pytest.raises(UsageError, match=r"cuda:2 was asked for.*sees 2 GPUs"):
        records(device="cuda:2")


def test_the_current_device_counts_even_if_it_is_chosen_later(fake_cards, records):
    reader = records()
    fake_cards.current = 1
    fake_cards.assert_ready(next(iter(reader))["vector"], 1)


@pytest.mark.parametrize(("allocated", "device"), [({}, "cuda:1"), ({0: 9, 1: 9}, "cuda:1"), ({0: 9}, "cuda:0")])
def test_card_0_is_current_by_default_so_it_counts_only_if_the_model_is_there(
    fake_cards, records, allocated, device, monkeypatch
):
    launch(monkeypatch, {"RANK": 1, "WORLD_SIZE": 2, "LOCAL_RANK": 1})
    fake_cards.current, fake_cards.allocated = 0, allocated
    assert records().device == device


def test_a_live_group_gives_the_card(torch, fake_cards, records):
    from torch.testing._internal.distributed.fake_pg import FakeStore

    reader = records()
    torch.distributed.init_process_group("fake", rank=3, world_size=4, store=FakeStore())
    try:
        by_rank = reader.device
        torch.distributed.group.WORLD.bound_device_id = torch.device("cuda:0")  # As `device_id=` does.
        assert (by_rank, reader.device) == ("cuda:1", "cuda:0")
    finally:
        torch.distributed.destroy_process_group()


@pytest.fixture
def third_of_four(tf, monkeypatch):
    """As after `set_visible_devices(cards[2], "GPU")`, which Horovod's recipe has each rank call."""
    cards = [tf.config.PhysicalDevice(f"/physical_device:GPU:{number}", "GPU") for number in range(4)]
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: cards)
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: cards[2:3])


def test_dali_gets_cudas_number_of_the_card_that_tensorflow_sees(dali, third_of_four, shards, monkeypatch):
    asked = []
    monkeypatch.setattr(photo_reader.DaliBackend, "batches", lambda _, steps, gpu: asked.append(gpu) or (n for n in ()))
    reader = ImageNetReader(shards["tfrecord"], batch_size=2, output="tf", backend="dali")
    assert (list(reader), reader.device, asked) == ([], "cuda:2", [2])
    with pytest.raises(UsageError, match="cuda:0 was asked for"):
        ImageNetReader(shards["tfrecord"], batch_size=2, output="tf", device="cuda:0")


class DLTensor(ctypes.Structure):
    """The start of dlpack.h's struct."""

    _fields_ = (("data", ctypes.c_void_p), ("device_type", ctypes.c_int32), ("device_id", ctypes.c_int32))


def inside(capsule):
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return DLTensor.from_address(pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor"))


def test_tensorflow_gets_its_own_number_of_the_card_and_a_copy(tf, dali, third_of_four, monkeypatch):
    values, seen, take = aligned_zeros((1 << 16,), "float32"), [], tf.experimental.dlpack.from_dlpack
    values[:] = np.arange(1 << 16)
    lent = dali.tensors.TensorListCPU(values[None]).as_tensor()

    class OnCard2:
        def __dlpack_device__(self):
            return 2, 2  # kDLCUDA, and CUDA's number.

        def __dlpack__(self, stream=None):
            seen.append(stream)
            inside(capsule := lent.__dlpack__()).device_id = 2
            return capsule

    monkeypatch.setattr(
        tf.experimental.dlpack, "from_dlpack", lambda capsule: seen.append(inside(capsule).device_id) or take(capsule)
    )
    tensor = TensorFlowOutput(2).adopt(OnCard2())
    np.asarray(lent)[...] = -1  # DALI uses its memory again.
    assert seen == [None, 0], "With no stream, DALI waits for its kernels on the host."
    np.testing.assert_array_equal(tensor.numpy()[0], np.arange(1 << 16))


def test_a_host_tensor_that_is_not_aligned_does_not_abort_tensorflow(tf, torch):
    assert (TensorFlowOutput().send(torch.arange(100.0)[1:]) + 1).numpy().tolist() == list(range(2, 101))


def test_tensorflow_works_on_the_card_by_its_visible_number(tf, third_of_four, monkeypatch):
    scopes, scope = [], tf.device
    monkeypatch.setattr(tf, "device", lambda name: scopes.append(name) or scope("CPU"))
    assert TensorFlowOutput(2).send({"label": np.arange(3)})["label"].numpy().tolist() == [0, 1, 2]
    assert scopes[0] == "GPU:0"


WITHOUT_TORCH = """
import sys
sys.modules["torch"] = None
import tensorflow as tf
from dataprep import readers

for name, path in zip(sys.argv[1::2], sys.argv[2::2]):
    options = {"CocoReader": {"image_size": (64, 64)}, "VolumeReader": {"crop": 4}}.get(name, {})
    options |= {"backend": "cpu"} if name == "ImageNetReader" else {}
    reader = getattr(readers, name)(path, batch_size=2, output="tf", **options)
    reader._outputs.rehearses = True
    print(name, [tf.is_tensor(batch["index"]) for batch in reader][-1], len(list(reader.as_dataset().take(1))))
"""


@pytest.mark.slow
def test_tensorflow_needs_no_pytorch(tf, drawn_shards):
    datasets = {"ImageNet": "photos", "Coco": "coco", "Inria": "tiles", "Volume": "flows", "Record": "records"}
    arguments = [each for name, dataset in datasets.items() for each in (f"{name}Reader", drawn_shards(dataset))]
    result = subprocess.run([sys.executable, "-c", WITHOUT_TORCH, *arguments], capture_output=True, text=True)
    assert result.stdout.splitlines() == [f"{name}Reader True 1" for name in datasets], result.stderr


@pytest.mark.parametrize("name", ["imagenet", "volumes"])
def test_tf_data_and_keras_take_batches_on_the_host(tf, keras, dali, fake_cards, open_mode, name, monkeypatch):
    monkeypatch.setattr(dali_backend, "import_dali", lambda: pytest.fail("DALI is the slower backend on the host."))
    reader = open_mode(name, "torch", "cuda:1", **{"backend": None} if name == "volumes" else {})
    assert reader.backend == ("dali" if name == "volumes" else "cpu")
    assert {"CPU" in tensor.device for batch in reader.as_dataset() for tensor in batch.values()} == {True}
    assert {type(part) for batch in reader.as_keras() for part in batch} == {np.ndarray}
    assert fake_cards.uploads == []


def test_the_cards_decoder_gets_its_hints(dali, shards, monkeypatch):
    pending = []

    def define(backend, steps, gpu):
        backend.pipeline(lambda: None, gpu=0)
        return (nothing for nothing in ())

    monkeypatch.setattr(dali.Pipeline, "set_outputs", lambda _, output: pending.append(output))
    monkeypatch.setattr(photo_reader.DaliBackend, "batches", define)
    list(ImageNetReader(shards["tfrecord"], batch_size=2, output="numpy", backend="dali", hw_decoder_load=0.75))
    while (operator := pending.pop().source)._op.device != "mixed":
        pending.append(operator.inputs[0])
    written = repr(operator.spec)
    for argument in ("hw_decoder_load: 0.75", "preallocate_height_hint: 6500", "preallocate_width_hint: 6500"):
        assert argument in written
    with pytest.raises(UsageError, match="hw_decoder_load must lie in 0 to 1"):
        ImageNetReader(shards["tfrecord"], batch_size=2, output="numpy", hw_decoder_load=65)


def test_the_extra_admits_no_dali_from_before_the_tested_one():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    [allowed] = [Requirement(line).specifier for line in project["optional-dependencies"]["dali"]]
    assert list(allowed.filter(["1.50", "1.53", "2.0", "2.4"])) == ["2.4"]
