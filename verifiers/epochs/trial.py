"""One run of a real reader, for every rank in turn. It happens in a process of its own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dataprep.core.hashing import Hasher
from dataprep.indexers.meaning import UNLABELLED, dataset_of, first_label, label_of, text_of, unprefixed
from dataprep.indexers.opening import open_split
from dataprep.indexers.split import Split
from dataprep.readers.draws import Indexes

EPOCHS = (0, 1)
_WITNESS_KEYS = tuple(prefix + key for prefix in ("", "image/") for key in ("class/label", "source_id", "tile"))


class Seen(NamedTuple):
    """One batch: its indexes, which of them are valid, and a hash of each key's values."""

    indexes: Indexes
    valid: Any
    digests: dict[str, bytes]


@dataclass
class Outcome:
    """`epochs` is by epoch, then rank. `state` was saved in the last epoch, after `saved_after` steps."""

    epochs: list[list[list[Seen]]] = field(default_factory=list)
    resumed: list[list[Seen]] = field(default_factory=list)
    state: dict[str, Any] | None = None
    saved_after: int = 0
    impostors: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Trial:
    """With a `state`, each rank first resumes from it."""

    make_reader: Callable[..., Any]
    path: Any
    split: str
    world_size: int
    options: dict[str, Any]
    state: dict[str, Any] | None = None

    def __str__(self) -> str:
        return f"the reader of {self.split}"

    def __call__(self) -> Outcome:
        outcome, records = Outcome([[] for _ in EPOCHS]), open_split(self.path, self.split)
        dataset = dataset_of(records)
        for rank in range(self.world_size):
            place = {"rank": rank, "world_size": self.world_size, "device": "cpu", "output": "numpy"}
            with self.make_reader(self.path, self.split, **place, **self.options) as reader:
                if self.state:
                    reader.load_state_dict(self.state)
                    outcome.resumed.append([_seen(batch) for batch in reader])
                for epoch in EPOCHS:
                    reader.set_epoch(epoch)
                    outcome.epochs[epoch].append(batches := [])
                    for batch in reader:
                        batches.append(_seen(batch))
                        if not self.state:
                            outcome.impostors.update(_impostors(batch, records, dataset))
                        if (rank, epoch, len(batches)) == (0, EPOCHS[-1], max(1, len(reader) // 2)):
                            outcome.state, outcome.saved_after = reader.state_dict(), len(batches)
        return outcome


def _seen(batch: dict[str, Any]) -> Seen:
    digests = {}
    for key, value in batch.items():
        _absorb(value, hasher := Hasher())
        digests[key] = hasher.digest()
    return Seen(np.array(batch["index"]), np.array(batch["valid"]), digests)


def _absorb(value: Any, hasher: Any) -> None:
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            _absorb(part, hasher)
    else:
        hasher.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8))


def _impostors(batch: dict[str, Any], records: Split, dataset: str) -> Iterator[tuple[int, str]]:
    """Samples whose label, id or tile is not that of the record that their index names."""
    key = {"imagenet": "label", "coco": "source_ids", "inria": "tile"}.get(dataset, "")
    for index, given in zip(batch["index"].tolist(), batch.get(key, ()), strict=False):
        record = unprefixed(records.read(index, (*_WITNESS_KEYS, "label")))
        if dataset == "imagenet":
            label = label_of(record)
            stored = str(label if label == UNLABELLED else label - first_label(records.shards[0].format))
        else:
            stored = text_of(record.get("tile" if dataset == "inria" else "source_id", b""))
        if dataset == "coco":  # Other ids reach a batch as hashes.
            stored = str(int(stored)) if stored.isascii() and stored.isdigit() and len(stored) < 19 else str(given)
        if str(given) != stored:
            yield index, f"the reader gave it with the {key} {given}, and the record has {stored}"
