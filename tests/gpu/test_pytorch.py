from contextlib import contextmanager

import pytest

from dataprep.readers.outputs.pytorch import TorchOutput
from dataprep.verifiers import devices, verify
from tests.support.reader_modes import MODES, assert_same_batches

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:.*(fork|worker processes|debug mode)")]

READERS = ["imagenet", "coco-train", "coco-plain", "inria", "segmentation", "volumes", "records"]
BUSY_CYCLES = 10**8  # About 50 ms, in which the host gets far ahead of the card.


@pytest.fixture
def device(torch, card_among):
    return torch.device(card_among(torch.cuda.device_count()))


@pytest.fixture
def keep_busy(torch, device):
    """Queues idle work on the current stream. The host has no streams."""
    return lambda cycles: device.type == "cuda" and torch.cuda._sleep(cycles)


@contextmanager
def refusing_waits(torch, device):
    if device.type == "cuda":
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        if device.type == "cuda":
            torch.cuda.set_sync_debug_mode("default")


def copied(torch, value):
    """On the current stream, as a model would read it."""
    if isinstance(value, dict):
        return {key: copied(torch, each) for key, each in value.items()}
    if isinstance(value, list):
        return [copied(torch, each) for each in value]
    return value.clone() if torch.is_tensor(value) else value


def check(found, open_mode, name, device, **options):
    assert_same_batches(found, open_mode(name, **options), MODES[name].gap, lambda tensor: tensor.device == device)


@pytest.mark.parametrize("name", MODES)
def test_batches_equal_the_cpus_and_nothing_waits_for_the_card(torch, device, open_mode, name):
    reader = open_mode(name, "torch", device)
    with refusing_waits(torch, device):
        found = list(reader)
    check(found, open_mode, name, device)


@pytest.mark.parametrize("own_stream", [False, True])
@pytest.mark.parametrize("name", READERS)
def test_a_busy_consumer_reads_its_batch_before_the_memory_is_used_again(
    torch, device, keep_busy, open_mode, name, own_stream
):
    list(open_mode(name, "torch", device, batch_size=1))  # Loading a kernel for the first time waits for the card.
    found, streams = [], torch.get_device_module(device.type)
    with streams.stream(streams.Stream() if own_stream else streams.current_stream()):
        for batch in open_mode(name, "torch", device, batch_size=1):
            keep_busy(BUSY_CYCLES)
            found.append(copied(torch, batch))
    streams.synchronize()
    check(found, open_mode, name, device, batch_size=1)


@pytest.mark.parametrize("name", READERS)
def test_the_consumer_waits_for_a_busy_stage(torch, device, keep_busy, open_mode, name, monkeypatch):
    def late(output, array):
        keep_busy(BUSY_CYCLES // 20)
        return upload(output, array)

    upload = TorchOutput.upload
    list(open_mode(name, "torch", device))  # Memory that is used too early then holds this other seed's values.
    monkeypatch.setattr(TorchOutput, "upload", late)
    found = [copied(torch, batch) for batch in open_mode(name, "torch", device, seed=1)]
    check(found, open_mode, name, device, seed=1)


def test_inria_from_worker_processes_in_bfloat16(torch, device, open_mode):
    reader = open_mode("inria", "torch", device, workers=2, dtype="bfloat16")
    for found, expected in zip(reader, open_mode("inria"), strict=True):
        torch.testing.assert_close(found["image"], torch.from_numpy(expected["image"]).to(device, torch.bfloat16))


def test_more_epochs_take_no_more_of_the_cards_memory(torch, device, open_mode):
    if device.type != "cuda":
        pytest.skip("The host has no caching allocator")
    torch.cuda.empty_cache()
    reader, reserved = open_mode("imagenet", "torch", device, size=512), []
    for epoch in range(12):
        reader.set_epoch(epoch)
        list(reader)
        torch.cuda.synchronize()
        reserved.append(torch.cuda.memory_reserved())
    assert reserved[-1] <= 2 * reserved[1]


@pytest.mark.parametrize("name", READERS)
def test_a_second_card(torch, card_among, open_mode, name):
    second = torch.device(card_among(torch.cuda.device_count(), 1))
    check(open_mode(name, "torch", second), open_mode, name, second)
    assert torch.cuda.current_device() == 0
    with torch.cuda.device(second):
        check(open_mode(name, "torch", None), open_mode, name, second)


def test_verify_names_the_card(torch, device, drawn_shards, monkeypatch):
    monkeypatch.setattr(devices, "_FRAMEWORKS", {"torch": "torch"})
    report = verify(drawn_shards("photos"), reader=True, device=str(device), batch_size=4)
    assert report.findings == []
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"
    assert {(run.card, run.samples) for run in report.devices} == {(name, 7)}
