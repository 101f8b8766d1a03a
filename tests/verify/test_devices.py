"""`verify --reader --device`. With `cpu` it sends batches through the device stage on the host."""

import re

import numpy as np
import pytest

from dataprep.converters import write_dataset
from dataprep.core import UsageError
from dataprep.verifiers import devices, verify
from tests.support import planted
from tests.support.files import dataprep


@pytest.fixture
def in_process(torch, tf, jax, dali, monkeypatch):
    """Each framework takes seconds to import in a fresh process."""
    monkeypatch.setattr(devices, "run_in_fresh_process", lambda task, hash_seed: task())
    for name in devices._MEMORY_ON_DEMAND:
        monkeypatch.setenv(name, "")
    monkeypatch.setattr(devices, "_WARMUP_STEPS", 1)
    monkeypatch.setattr(devices, "_TIMED_STEPS", 1)


def test_every_framework_and_backend_is_compared(in_process, drawn_shards):
    report = verify(drawn_shards("flows"), reader=True, device="cpu", batch_size=2, crop=4, limit=3)
    assert (report.findings, report.unchecked) == ([], [])
    assert [(run.output, run.backend, run.card, run.samples) for run in report.devices] == [
        (output, backend, "the CPU", 3) for output in ("torch", "tf", "jax") for backend in ("cpu", "dali")
    ]
    assert report.proved == ["On the CPU, 18 samples match NumPy's on the CPU, up to rounding."]


def test_planted_differences_and_a_crash_are_findings(in_process, drawn_shards):
    report = verify(drawn_shards("photos"), reader=planted.DeviceFaultReader, device="cpu", batch_size=4)
    assert (report.ok, report.proved, {each.check for each in report.findings}) == (False, [], {"device"})
    assert [re.sub(r"\d(?= is )", "N", each.problem) for each in report.findings] == [
        "with torch and the backend cpu, image of sample N is 0.01 from the CPU's on average, and 0.01 at most",
        "with torch and the backend cpu, label of sample 4 differs from the CPU's",
        "with tf and the backend cpu, reading failed with RuntimeError: CUDA driver version is insufficient",
        "with jax and the backend cpu, label of sample N is int16, and on the CPU int64",
    ]


def test_no_process_is_forked_beside_jax(in_process, drawn_shards, monkeypatch):
    monkeypatch.setattr(devices, "_FRAMEWORKS", {"jax": "jax"})
    monkeypatch.setattr("os.fork", lambda: pytest.fail("It forked."))
    report = verify(drawn_shards("tiles"), reader=True, device="cpu", batch_size=1, limit=1)
    assert (report.findings, [run.output for run in report.devices]) == ([], ["jax"])


def test_numbers_that_jax_cannot_hold_are_no_fault(in_process, out):
    write_dataset(out, {"train": range(3)}, lambda n: {"id": 2**40 + n, "gap": np.float32([np.nan, np.inf])}, workers=1)
    report = verify(out, reader=True, device="cpu", batch_size=2)
    assert (report.ok, [run.output for run in report.devices]) == (True, ["torch", "tf"])
    assert ["JAX_ENABLE_X64" in sentence for sentence in report.unchecked] == [True]


def test_the_card_is_named_and_a_framework_that_misses_it_is_not_checked(in_process, drawn_shards, monkeypatch):
    from dataprep.readers.outputs.pytorch import TorchOutput

    monkeypatch.setattr(TorchOutput, "gpus", classmethod(lambda _: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]))
    monkeypatch.setattr(TorchOutput, "send", lambda _, batch: (batch, None))
    monkeypatch.setattr("torch.cuda.synchronize", lambda gpu: None)
    monkeypatch.setattr("torch.cuda.get_device_name", lambda gpu: f"Card {gpu}")
    report = verify(drawn_shards("records"), reader=True, device="cuda:9", batch_size=4)
    assert [(run.output, run.card, run.device) for run in report.devices] == [("torch", "Card 9", "cuda:9")]
    assert report.unchecked == [f"{name}, which does not see the device cuda:9." for name in ("tensorflow", "jax")]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"device": "cuda"}, "--device needs --reader"),
        ({"device": "tpu", "reader": True}, 'device must be "cpu", "cuda" or "cuda:N"'),
        ({"device": "cuda:99", "reader": True}, "No installed framework sees the device cuda:99"),
    ],
)
def test_a_device_that_cannot_be_checked_is_an_error(in_process, drawn_shards, options, words):
    with pytest.raises(UsageError, match=words):
        verify(drawn_shards("records"), **options)


@pytest.mark.slow
def test_the_command_prints_the_card_and_the_rates(torch, tf, jax, dali, drawn_shards):
    result = dataprep("verify", drawn_shards("photos"), "--reader", "--device", "cpu", "--batch-size", 2)
    assert result.returncode == 0, result.stdout + result.stderr
    line = (
        r"  (\w+) with the backend (\w+) on the CPU \(cpu\): [1-9][\d,]* samples/s, and [1-9][\d,]* with .*; 7 compared"
    )
    assert re.findall(line, result.stdout) == [(a, b) for a in ("torch", "tf", "jax") for b in ("cpu", "dali")]
    assert "Proved: On the CPU, 42 samples match" in result.stdout


@pytest.mark.slow
def test_the_command_fails_with_no_card(drawn_shards, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = dataprep("verify", drawn_shards("records"), "--reader", "--device", "cuda")
    assert (result.returncode, result.stdout, "Traceback" in result.stderr) == (2, "", False)
    assert "No installed framework sees the device cuda." in result.stderr
