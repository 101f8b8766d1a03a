"""Two cards for a PyTorch that has none. Tensors have a device and no values, and streams only keep notes.

FakeTensorMode refuses to mix devices, or to read a value. CUDA's other rules are in `_Watch` and `assert_ready`.
"""

import threading
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten


class Upload(NamedTuple):
    dtype: str
    bytes: int
    thread: threading.Thread


class Event(NamedTuple):
    """It is reached once the first `done` operations of its stream are."""

    stream: "Stream"
    done: int


class Stream:
    def __init__(self, device):
        self.device, self.launched, self.waited_for = torch.device("cuda", device), 0, []

    def record_event(self):
        return Event(self, self.launched)

    def wait_event(self, event):
        self.waited_for.append(event)


class FakeCards:
    """Stands in for `torch.cuda`. `current` is the device that the process has chosen, if any."""

    def __init__(self, monkeypatch, count=2):
        self.uploads, self.streams, self.current, self.allocated = [], [], None, {}
        self.consumers = [Stream(number) for number in range(count)]
        self.sent = threading.Semaphore(0)  # Released for each batch that has been through a stream.
        self._local = threading.local()
        replaced = {
            "device_count": lambda: count,
            "is_initialized": lambda: self.current is not None,
            "current_device": lambda: self.current or 0,
            "memory_allocated": lambda device: self.allocated.get(device, 0),
            "current_stream": lambda device=None: self.consumers[(self.current or 0) if device is None else device],
            "Stream": self._new_stream,
            "device": self._on_device,
            "stream": self._on_stream,
            "synchronize": _refuse_to_wait,
        }
        for name, value in replaced.items():
            monkeypatch.setattr(torch.cuda, name, value)
        # PyTorch's own versions of these call CUDA's runtime before a mode sees them.
        monkeypatch.setattr(FakeTensor, "__getitem__", _indexed, raising=False)
        monkeypatch.setattr(FakeTensor, "contiguous", _contiguous, raising=False)
        monkeypatch.setattr(FakeTensor, "record_stream", _record_stream, raising=False)

    def assert_ready(self, tensor, device):
        """The consumer's stream on that card may use it, and nothing overwrites it before that stream is done."""
        assert (type(tensor), tensor.device) == (FakeTensor, torch.device("cuda", device)), "it is on the wrong device"
        consumer, notes = self.consumers[device], _notes(tensor)
        stream, done = notes["written"]
        assert stream is not consumer, "it was made on the consumer's stream"
        is_ordered = any(event.stream is stream and event.done >= done for event in consumer.waited_for)
        assert is_ordered, "the consumer's stream does not wait for it"
        assert consumer in notes.get("users", ()), "the allocator does not know that the consumer's stream uses it"

    def _new_stream(self, device=None):
        self.streams.append(Stream(getattr(self._local, "device", 0) if device is None else device))
        return self.streams[-1]

    @contextmanager
    def _on_device(self, device):
        before, self._local.device = getattr(self._local, "device", 0), device
        try:
            yield
        finally:
            self._local.device = before

    @contextmanager
    def _on_stream(self, stream):
        """Modes belong to a thread. Each batch gets its own, since the consumer still uses the one before."""
        with FakeTensorMode(allow_non_fake_inputs=True), _Watch(self, stream):
            yield
        self.sent.release()


class _Watch(TorchDispatchMode):
    def __init__(self, cards, stream):
        super().__init__()
        self._cards, self._stream = cards, stream

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        keywords = keywords or {}
        if operation is aten.is_pinned.default:
            return "pinned" in _notes(arguments[0])
        if operation is aten._pin_memory.default:
            # A new thread is on card 0, and pinning there would give every rank a context on that card.
            assert getattr(self._cards._local, "device", 0) == self._stream.device.index, "pinned under another card"
            _notes(pinned := arguments[0].clone())["pinned"] = True
            return pinned
        result = operation(*arguments, **keywords)
        given, made = ([each for each in tree_leaves(tree) if torch.is_tensor(each)] for tree in (arguments, result))
        for tensor in made:
            if not tensor.is_cuda:
                assert not any(each.is_cuda for each in given), f"{operation} waits for the card"
                continue
            assert tensor.device == self._stream.device, f"{operation} ran on the wrong device"
            for source in (each for each in given if not each.is_cuda and (each.ndim or "copy" in str(operation))):
                assert keywords.get("non_blocking") or arguments[2:] == (True,), "a blocking copy"
                assert "pinned" in _notes(source), "an upload from memory that is not pinned"
                name = str(source.dtype).removeprefix("torch.")
                self._cards.uploads.append(Upload(name, source.nbytes, threading.current_thread()))
            self._stream.launched += 1
            _notes(tensor)["written"] = self._stream, self._stream.launched
        return result


def _notes(tensor):
    """Views share them, as they share memory."""
    return vars(tensor.untyped_storage()).setdefault("notes", {})


def _refuse_to_wait(*_):
    raise AssertionError("torch.cuda.synchronize waits for the card")


def _record_stream(tensor, stream):
    _notes(tensor).setdefault("users", []).append(stream)


def _contiguous(tensor):
    return tensor if tensor.is_contiguous() else aten.clone(tensor, memory_format=torch.contiguous_format)


def _indexed(tensor, at):
    if isinstance(at, slice):
        return aten.slice(tensor, 0, at.start, at.stop, at.step or 1)
    if isinstance(at, int):
        return aten.select(tensor, 0, at)
    return aten.index_select(tensor, 0, aten.nonzero(at) if at.dtype == torch.bool else at)
