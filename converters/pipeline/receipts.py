"""Receipts: a worker's proof that its files are whole, and all that the commit needs to know of them."""

import msgspec

from dataprep.core.hashing import digest
from dataprep.core.model.foreground_picks import Sample
from dataprep.core.model.ledger import LedgerEntry
from dataprep.core.model.statistics import Measurements
from dataprep.core.storage.paths import AnyPath
from dataprep.formats.base import WrittenFile

_DIGEST_BYTES = 16


class Receipt(msgspec.Struct):
    """`entries` has a line per item. They lack their shard's name, which is known only at the commit.

    `evidence` is whatever else a job needs to tell, on a resume, that it would write the same again.
    """

    files: list[WrittenFile]
    entries: list[LedgerEntry]
    measurements: Measurements = {}
    evidence: bytes = b""
    observed: dict[str, int] = {}
    foreground: Sample | None = None


def save_receipt(path: AnyPath, receipt: Receipt) -> None:
    """Not synced: one that a power cut tears fails its own hash, and its shard is written again."""
    body = msgspec.msgpack.encode(receipt)
    path.write_bytes(digest(body) + body)


def load_receipt(path: AnyPath) -> Receipt | None:
    try:
        data = path.read_bytes()
        body = data[_DIGEST_BYTES:]
        return msgspec.msgpack.decode(body, type=Receipt) if data.startswith(digest(body)) else None
    except (FileNotFoundError, msgspec.DecodeError):
        return None
