"""What a dataset must provide to be converted. A Source knows nothing of formats or workers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol

from dataprep.core.errors import DataError
from dataprep.core.execution.engines import Engine, Result, run_stage
from dataprep.core.model.ledger import LedgerEntry, Note
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.model.schema import Record, Schema
from dataprep.core.model.splits import match_split, split_order
from dataprep.core.model.statistics import Measurements, Statistics
from dataprep.core.progress import Progress
from dataprep.core.storage.paths import AnyPath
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

    record: Record | bytes
    source_hash: str
    repairs: Sequence[Note] = ()
    skips: Sequence[Note] = ()
    dropped: dict[str, int] | None = None
    measurements: Measurements | None = None


class Builder(Protocol):
    """Turns items into records in a worker. Small, picklable, and with a repr that shows its options."""

    def build(self, item: Any) -> Built:
        """Raises BadItemError."""

    def source_hash(self, item: Any) -> str:
        """The hash that `build` would report, at the cost of reading alone. Raises BadItemError."""


class SlabItem(Item, Protocol):
    """An item whose arrays are too large for memory. Its schema has `record_per_file`."""

    def shapes(self) -> dict[str, tuple[int, ...]]: ...

    def slabs(self) -> list[tuple[int, int]]:
        """The ranges of axis 0 that are built apart."""

    def details(self) -> dict[str, Any]:
        """Where it lies in its source, for the manifest."""


Sink = Callable[[int, Any], None]  # Takes a first plane, and the next rows of the planes from there on.


class SlabBuilder(Protocol):
    def build_slab(self, item: Any, start: int, stop: int, sinks: dict[str, Sink]) -> Built:
        """Pass each field's values to its sink. The record in the result is empty."""

    def slab_hash(self, item: Any, start: int, stop: int) -> str: ...

    def source_hash(self, item: Any, slab_hashes: list[str]) -> str: ...


class Stage(Protocol):
    """Work that many items share, such as decoding a tile. It leaves its results in the scratch folder."""

    @property
    def size(self) -> int: ...

    def __call__(self, hash_only: bool) -> None:
        """With `hash_only`, only source hashes will be asked for. A bad source is left for the builder to report."""


@dataclass
class SplitListing:
    """One split as found.

    `found` is counted from the raw data, not from `items`, so that the ledger's balance can fail.
    `rejected` holds what is known to be unusable before any image is opened, and `left_out` what is not wanted.
    `statistics` are for those that are not measured while building.
    """

    name: str
    schema: Schema
    builder: Builder | SlabBuilder
    items: Sequence[Item]
    found: dict[str, int]
    rejected: list[LedgerEntry] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    stages: Sequence[Stage] = ()
    shard_per_item: bool = False
    left_out: list[LedgerEntry] = field(default_factory=list)
    statistics: dict[str, Statistics] = field(default_factory=dict)

    @property
    def unwritten(self) -> list[LedgerEntry]:
        return self.rejected + self.left_out


class Listing(NamedTuple):
    classes: tuple[ClassEntry, ...]
    splits: list[SplitListing]


@dataclass(frozen=True)
class Request:
    """What the write loop asks of a Source."""

    raw: AnyPath
    splits: tuple[str, ...]
    conventions: Conventions
    decode: bool
    progress: Progress
    engine: Engine
    scratch: AnyPath

    def in_parallel(self, tasks: Sequence[Callable[[], Result]], stage: str) -> list[Result]:
        return run_stage(self.engine, tasks, [1] * len(tasks), self.progress, stage, "files")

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
