"""One run of a real reader, for every rank in turn. It happens in a process of its own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dataprep.core.hashing import Hasher
from dataprep.core.model.arrays import Array, bytes_of
from dataprep.core.model.schema import Value
from dataprep.core.storage.paths import AnyPath
from dataprep.formats.spelling import any_spelling, plain_record
from dataprep.indexers.opening import open_split
from dataprep.indexers.split import Split
from dataprep.kinds.kind import Witness
from dataprep.kinds.registry import kind_of
from dataprep.readers.draws import Indexes
from dataprep.readers.reader import Batch, Reader

EPOCHS = (0, 1)


class Seen(NamedTuple):
    """One batch: its indexes, which of them are valid, and a hash of each key's values."""

    indexes: Indexes
    valid: Array
    digests: dict[str, bytes]


@dataclass
class Outcome:
    """`epochs` is by epoch, then rank. `state` was saved in the last epoch, after `saved_after` steps."""

    epochs: list[list[list[Seen]]] = field(default_factory=list)
    resumed: list[list[Seen]] = field(default_factory=list)
    state: dict[str, object] | None = None
    saved_after: int = 0
    weights: Array | None = None  # Of a reader that was given some, or indices.
    mismatches: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Trial:
    """With a `state`, each rank first resumes from it."""

    make_reader: Callable[..., Reader]
    path: AnyPath
    split: str
    world_size: int
    options: dict[str, object]
    state: dict[str, object] | None = None

    def __str__(self) -> str:
        return f"the reader of {self.split}"

    def __call__(self) -> Outcome:
        outcome, records = Outcome([[] for _ in EPOCHS]), open_split(self.path, self.split)
        witness = kind_of(records).witness
        for rank in range(self.world_size):
            place = {"rank": rank, "world_size": self.world_size, "device": "cpu", "output": "numpy"}
            with self.make_reader(self.path, self.split, **place, **self.options) as reader:
                outcome.weights = reader.weights if reader._selection.fingerprint else None
                if self.state:
                    reader.load_state_dict(self.state)
                    outcome.resumed.append([_seen(batch) for batch in reader])
                for epoch in EPOCHS:
                    reader.set_epoch(epoch)
                    outcome.epochs[epoch].append(batches := [])
                    for batch in reader:
                        batches.append(_seen(batch))
                        if witness and not self.state:
                            outcome.mismatches.update(_mismatches(batch, records, witness))
                        if (rank, epoch, len(batches)) == (0, EPOCHS[-1], max(1, len(reader) // 2)):
                            outcome.state, outcome.saved_after = reader.state_dict(), len(batches)
        return outcome


def _seen(batch: Batch) -> Seen:
    digests = {}
    for key, value in batch.items():
        _absorb(value, hasher := Hasher())
        digests[key] = hasher.digest()
    return Seen(np.array(batch["index"]), np.array(batch["valid"]), digests)


def _absorb(value: Value, hasher: Hasher) -> None:
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            _absorb(part, hasher)
    elif isinstance(value, np.ndarray):
        hasher.update(bytes_of(np.ascontiguousarray(value)))
    else:
        hasher.update(value if isinstance(value, bytes) else ascii(value).encode())


def _mismatches(batch: Batch, records: Split, witness: Witness) -> Iterator[tuple[int, str]]:
    """Samples whose label, id or tile is not that of the record that their index names."""
    keys = any_spelling(*witness.fields)
    for index, given in zip(batch["index"].tolist(), batch.get(witness.key, ()), strict=False):
        stored = witness.expected(plain_record(records.read(index, keys)), records.container.conventions)
        if stored not in (None, str(given)):
            yield index, f"the reader gave it with the {witness.key} {given}, and the record has {stored}"
