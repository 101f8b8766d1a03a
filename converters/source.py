"""What a dataset must provide to be converted. A Source knows nothing of formats or workers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

from dataprep.core.errors import DataError
from dataprep.core.ledger import LedgerEntry, Note
from dataprep.core.manifest import ClassEntry
from dataprep.core.progress import Progress
from dataprep.core.schema import Record, Schema
from dataprep.core.splits import match_split, split_order
from dataprep.formats.base import Conventions


class Item(Protocol):
    """The recipe for one record: cheap to list, and picklable."""

    @property
    def id(self) -> str:
        """Unique within its split."""

    @property
    def source(self) -> str:
        """Its file, relative to RAW."""

    @property
    def size(self) -> int:
        """About how many bytes the record will take."""

    def contents(self) -> dict[str, int]:
        """What is lost if the item is skipped, by unit."""

    def identity(self) -> bytes:
        """All that decides the record, apart from the content of its files and the builder's options."""


class Built(NamedTuple):
    """A record, and its account for the ledger. `dropped` counts parts of the item that were left out."""

    record: Record
    source_hash: str
    repairs: Sequence[Note] = ()
    skips: Sequence[Note] = ()
    dropped: dict[str, int] | None = None


class Builder(Protocol):
    """Turns items into records in a worker. Small, picklable, and with a repr that shows its options."""

    def build(self, item: Any) -> Built:
        """Raises BadItemError."""

    def source_hash(self, item: Any) -> str:
        """The hash that `build` would report, at the cost of reading alone. Raises BadItemError."""


@dataclass
class SplitListing:
    """One split as found.

    `found` is counted from the raw data, not from `items`, so that the ledger's balance can fail.
    `rejected` holds what is known to be unusable before any image is opened.
    """

    name: str
    schema: Schema
    builder: Builder
    items: Sequence[Item]
    found: dict[str, int]
    rejected: list[LedgerEntry] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)


class Listing(NamedTuple):
    classes: tuple[ClassEntry, ...]
    splits: list[SplitListing]


@dataclass(frozen=True)
class Request:
    """What the write loop asks of a Source."""

    raw: Path
    splits: tuple[str, ...]
    conventions: Conventions
    decode: bool
    progress: Progress

    def choose(self, available: Iterable[str]) -> list[str]:
        """The splits to convert, in their customary order."""
        names = sorted(available, key=split_order)
        chosen = {wanted: match_split(wanted, names) for wanted in self.splits}
        if absent := [wanted for wanted, name in chosen.items() if name is None]:
            raise DataError(f"{self.raw} has no split {', '.join(absent)}.", remedy=f"It has: {', '.join(names)}.")
        return [name for name in names if not chosen or name in chosen.values()]


class Source(Protocol):
    """A frozen dataclass whose fields are the dataset's own options."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def formats(self) -> tuple[str, ...]:
        """Those that can be written. The first is the default."""

    def stored_options(self) -> dict[str, Any]:
        """The options that change records, for the manifest. Never a path."""

    def list_items(self, request: Request) -> Listing:
        """In an order that does not depend on how the file system lists files."""
