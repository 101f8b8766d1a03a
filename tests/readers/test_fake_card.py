"""The device stage, and all that follows it, on fake `cuda:1` tensors. They show placement and order, not values."""

import threading

import pytest

from dataprep.converters import convert
from dataprep.readers import CocoReader
from dataprep.readers.outputs.packed import Rounded
from dataprep.readers.outputs.pytorch import TorchOutput
from tests.support.reader_modes import MODES, leaves


def read_on_card(cards, reader):
    """Each batch is checked as it comes, since a later wait would hide a missing one."""
    batches = []
    for batch in reader:
        for leaf in leaves(batch).values():
            if not isinstance(leaf, str | bytes | int):
                cards.assert_ready(leaf, 1)
        batches.append(batch)
    return batches


def forms(batches):
    return {
        place: (tuple(leaf.shape), str(leaf.dtype).removeprefix("torch.")) if hasattr(leaf, "shape") else leaf
        for place, leaf in leaves(list(batches)).items()
    }


@pytest.mark.parametrize("name", MODES)
def test_every_reader_finishes_its_batches_on_the_card_without_waiting(fake_cards, open_mode, name):
    assert forms(read_on_card(fake_cards, open_mode(name, "torch", "cuda:1"))) == forms(open_mode(name))
    assert threading.current_thread() not in {upload.thread for upload in fake_cards.uploads}
    assert max(fake_cards.uploads, key=lambda upload: upload.bytes).dtype == MODES[name].stored


@pytest.mark.parametrize(
    "name", ["imagenet", "coco-train", "coco-plain", "inria", "segmentation", "volumes", "records"]
)
def test_synthetic_batches_are_on_the_card_too(fake_cards, open_mode, name):
    found = read_on_card(fake_cards, open_mode(name, "torch", "cuda:1", synthetic=True))
    assert forms(found) == forms(open_mode(name, synthetic=True))


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_inria_from_worker_processes_in_bfloat16(fake_cards, open_mode):
    batches = read_on_card(fake_cards, open_mode("inria", "torch", "cuda:1", workers=1, dtype="bfloat16"))
    assert [str(batch["image"].dtype) for batch in batches] == ["torch.bfloat16"] * 3


def test_a_transforms_own_tensors_are_uploaded(torch, fake_cards, open_mode):
    reader = open_mode("records", "torch", "cuda:1", transform=lambda *_: {"target": {"boxes": torch.ones(2, 4)}})
    assert read_on_card(fake_cards, reader)[0]["target"][0]["boxes"].shape == (2, 4)


def test_the_next_batch_is_sent_while_the_consumer_holds_this_one(fake_cards, open_mode):
    with open_mode("imagenet", "torch", "cuda:1") as reader:
        next(batches := iter(reader))
        assert [fake_cards.sent.acquire(timeout=60) for _ in range(2)] == [True, True]
        assert len(fake_cards.consumers[1].waited_for) == 1, "The consumer must not wait for the next one yet."
        batches.close()
    assert not fake_cards.sent.acquire(blocking=False), "Only one is ahead, since each takes the card's memory."


def test_all_epochs_and_readers_share_a_stream_per_card(fake_cards, open_mode):
    for name, device in (("records", "cuda:1"), ("records", "cuda:0"), ("volumes", "cuda:1")):
        list(open_mode(name, "torch", device))
    assert [str(stream.device) for stream in fake_cards.streams] == ["cuda:1", "cuda:0"]


def test_dalis_memory_is_taken_on_the_stream_that_reads_it(torch, fake_cards, monkeypatch):
    """DALI frees it in the order of that stream."""

    class Lent:
        __dlpack__ = None

    output, finished = TorchOutput(1), Lent()
    monkeypatch.setattr(torch, "from_dlpack", lambda lent: torch.empty(2, device="cuda:1"))
    sent = output.send({"finished": finished, "rounded": Rounded(Lent(), "float16")})
    assert (sent[0]["finished"], sent[0]["rounded"].dtype) == (finished, torch.float16)
    monkeypatch.setattr(torch, "from_dlpack", lambda lent: sent[0]["rounded"])
    batch = output.receive(sent)
    assert batch["finished"] is sent[0]["rounded"]
    fake_cards.assert_ready(batch["rounded"], 1)


def test_a_coco_image_crosses_in_under_a_quarter_of_its_size_as_float32(fake_cards, samples, out):
    """All that belongs to an image counts: its masks and targets too."""
    convert("coco", samples / "coco", out, workers=1, splits="val")
    reader = CocoReader(out, "val", mode="train", batch_size=4, limit=12, output="torch", device="cuda:1")
    assert {batch["images"].shape for batch in read_on_card(fake_cards, reader)} == {(4, 832, 1344, 3)}
    assert sum(upload.bytes for upload in fake_cards.uploads) / 12 < 832 * 1344 * 3 * 4 / 4


def uploading(move):
    return {"_moved": lambda self, tensor: move(tensor)}


def finishing(look):
    return {"cast": lambda self, values, dtype: (look(values), values.float())[1]}


def receiving(use):
    def receive(self, sent):
        use(self._torch.cuda.current_stream(1), *sent)
        return sent[0]

    return {"receive": receive}


FAULTS = {
    "wrong device": uploading(lambda tensor: tensor.pin_memory().to("cuda:0", non_blocking=True)),
    "on the wrong device": uploading(lambda tensor: tensor),
    "blocking copy": uploading(lambda tensor: tensor.pin_memory().to("cuda:1")),
    "not pinned": uploading(lambda tensor: tensor.to("cuda:1", non_blocking=True)),
    "different devices|same device": {"cast": lambda self, values, dtype: values + self._torch.ones(3)},
    "_local_scalar_dense": finishing(lambda values: values.sum().item()),
    "nonzero": finishing(lambda values: values[values > 0]),
    "waits for the card": finishing(lambda values: values.cpu()),
    "does not wait": receiving(lambda stream, batch, _: [each.record_stream(stream) for each in batch.values()]),
    "allocator does not know": receiving(lambda stream, _, done: stream.wait_event(done)),
}


@pytest.mark.parametrize("words", FAULTS)
def test_the_fake_card_notices_a_planted_fault(fake_cards, open_mode, words, monkeypatch):
    for name, faulty in FAULTS[words].items():
        monkeypatch.setattr(TorchOutput, name, faulty)
    with pytest.raises((AssertionError, RuntimeError), match=words):
        read_on_card(fake_cards, open_mode("imagenet", "torch", "cuda:1"))
