"""What a layout must provide to be converted. A Source knows nothing of formats or workers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Protocol, TypeVar, get_type_hints

import msgspec

from dataprep.converters.pipeline.earlier import Earlier
from dataprep.core.errors import DataError, require_whole
from dataprep.core.execution.engines import Engine, Result, run_stage
from dataprep.core.model.arrays import Array
from dataprep.core.model.foreground import Foreground
from dataprep.core.model.foreground_picks import Sample
from dataprep.core.model.ledger import LedgerEntry, Note
from dataprep.core.model.manifest import ClassEntry, Manifest
from dataprep.core.model.schema import Record, Schema
from dataprep.core.model.splits import match_split, split_order
from dataprep.core.model.statistics import Measurements, Statistics
from dataprep.core.progress import Progress
from dataprep.core.raw.accounting import accountant
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.textfiles import codec_name
from dataprep.core.raw.tree import Tree, list_tree
from dataprep.core.storage.paths import AnyPath
from dataprep.core.text import storable
from dataprep.formats.base import Encoded
from dataprep.formats.spelling import Conventions

Taken = TypeVar("Taken", contravariant=True)
Unit = TypeVar("Unit")
ChosenClass = tuple[str, list[tuple[str, str]]]  # Its name, and the source id and name of each class in it.

_MOST_PER_TASK, _LEAST_TASKS = 512, 64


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


@dataclass(frozen=True)
class FileItem:
    """An item that is one file and its class. It counts as one of `unit`. `position` is its place in the listing."""

    id: str
    blob: Blob
    entry: ClassEntry
    unit: str
    position: int = 0

    @property
    def source(self) -> str:
        return storable(self.blob.name)

    @property
    def size(self) -> int:
        return self.blob.size

    def contents(self) -> dict[str, int]:
        return {self.unit: 1}

    def identity(self) -> bytes:
        return msgspec.json.encode((self.id, self.source, self.entry, self.position))


class Built(NamedTuple):
    """A record with its kind's plain keys, and its account for the ledger.

    `source_hash` is a hash of all that was read for it. `dropped` counts parts of the item that were left out.
    A skip whose reason starts with `bad-` is a fault in such a part: it stops the run, unless bad items are skipped.
    `observed` adds to what the kind's `observe` counts. `details` go into the item's line of the ledger.
    `foreground` has some voxels of each class of a volume.
    """

    record: Record | Encoded
    source_hash: str
    repairs: Sequence[Note] = ()
    skips: Sequence[Note] = ()
    dropped: dict[str, int] | None = None
    measurements: Measurements | None = None
    observed: Mapping[str, int] | None = None
    details: dict[str, Any] | None = None
    foreground: Sample | None = None


class Builder(Protocol[Taken]):
    """Turns items into records in a worker. Small, picklable, and with a repr that shows its options."""

    def build(self, item: Taken) -> Built:
        """Raises BadItemError."""

    def source_hash(self, item: Taken) -> str:
        """The hash that `build` would report, at the cost of reading alone. Raises BadItemError."""


class SlabItem(Item, Protocol):
    """An item whose arrays are too large for memory. Its schema has `record_per_file`."""

    def shapes(self) -> dict[str, tuple[int, ...]]: ...

    def slabs(self) -> list[tuple[int, int]]:
        """The ranges of axis 0 that are built apart."""

    def details(self) -> dict[str, object]:
        """Where it lies in its source, for the manifest."""


Sink = Callable[[int, Array], None]  # Takes a first plane, and the next rows of the planes from there on.


class SlabBuilder(Protocol[Taken]):
    def build_slab(self, item: Taken, start: int, stop: int, sinks: dict[str, Sink]) -> Built:
        """Pass each field's values to its sink. The record in the result is empty."""

    def slab_hash(self, item: Taken, start: int, stop: int) -> str: ...

    def source_hash(self, item: Taken, slab_hashes: list[str]) -> str: ...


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
    `statistics` and `foreground` are for those that are not measured while building. `earlier_details` are the details
    without what was added after a release, by which a rerun knows that release's output. `measure` gives
    those statistics for only some of the items.
    """

    name: str
    schema: Schema
    builder: Builder[Any] | SlabBuilder[Any]
    items: Sequence[Item]
    found: dict[str, int]
    rejected: list[LedgerEntry] = field(default_factory=list)
    details: dict[str, object] = field(default_factory=dict)
    stages: Sequence[Stage] = ()
    shard_per_item: bool = False
    left_out: list[LedgerEntry] = field(default_factory=list)
    statistics: dict[str, Statistics] = field(default_factory=dict)
    foreground: Foreground | None = None
    earlier_details: dict[str, object] | None = None
    measure: Callable[[Sequence[Any]], dict[str, Statistics]] | None = None

    @property
    def unwritten(self) -> list[LedgerEntry]:
        return self.rejected + self.left_out


class Listing(NamedTuple):
    """All that a Source found: the classes, which every split shares, and the splits that were asked for."""

    classes: tuple[ClassEntry, ...]
    splits: list[SplitListing]


class Candidate(NamedTuple):
    """What `--val` may hold out: its `path` under RAW, its file if it is one, and the names of its classes.

    `part` tells apart those that share a path.
    """

    path: str
    blob: Blob | None = None
    classes: frozenset[str] = frozenset()
    part: str = ""


class Divider(Protocol):
    def divide(
        self, request: "Request", splits: Mapping[str, Sequence[Unit]], describe: Callable[[Unit], Candidate]
    ) -> dict[str, list[Unit]]: ...


@dataclass(frozen=True)
class Request:
    """What the write loop asks of a Source: these `splits` of `raw`, or all if none is named.

    `conventions` are the container's. `decode` says that every image is to be decoded, and not only its header read.
    `is_part` says that classes will be left out or items held out, so a split will not be written as it is listed.
    `choose_classes` and `drops_empty` are `--classes` and `--drop-empty`, for a Source that `applies_choices`.
    With `--append`, `earlier` is the finished output. Such a Source must then store the labels that `join_classes`
    gives for its classes.
    """

    raw: AnyPath
    splits: tuple[str, ...]
    conventions: Conventions
    decode: bool
    progress: Progress
    engine: Engine
    scratch: AnyPath
    hold_out: Divider | None = None
    is_part: bool = False
    choose_classes: Callable[[Sequence[ClassEntry]], Sequence[ChosenClass]] | None = None
    drops_empty: bool = False
    earlier: Earlier | None = None
    join_classes: Callable[[Sequence[ClassEntry]], Mapping[ClassEntry, ClassEntry]] | None = None

    def divide(
        self, splits: Mapping[str, Sequence[Unit]], describe: Callable[[Unit], Candidate]
    ) -> dict[str, list[Unit]]:
        """The chosen splits, with val cut from train if `--val` or `--fold` asks for that.

        Only a Source whose items must stay together, as a tile's patches do, needs to call this, with its whole units.
        """
        if self.hold_out is None:
            return {name: list(units) for name, units in splits.items()}
        return self.hold_out.divide(self, splits, describe)

    def files(self) -> Tree:
        """Every file of RAW but clutter, by name and in no set order, with zips seen as if they were unpacked.

        A file that is no item's source, and that is not passed to `dataprep.core.use`, is reported as not used.
        """
        return list_tree(self.raw, self.progress, accountant())

    def in_parallel(self, tasks: Sequence[Callable[[], Result]], stage: str) -> list[Result]:
        """Each picklable task's result, from the workers. `stage` names the progress bar."""
        return run_stage(self.engine, tasks, [1] * len(tasks), self.progress, stage, "files")

    def map_in_parallel(self, work: Callable[[Unit], Result], units: Sequence[Unit], stage: str) -> list[Result]:
        """`map` in the workers, for small jobs: where there are many, a task takes several."""
        step = min(_MOST_PER_TASK, len(units) // _LEAST_TASKS + 1)
        parts = [units[at : at + step] for at in range(0, len(units), step)]
        tasks = [partial(_mapped, work, part) for part in parts]
        results = run_stage(self.engine, tasks, list(map(len, parts)), self.progress, stage, "files")
        return [result for part in results for result in part]

    def choose(self, available: Iterable[str]) -> list[str]:
        """The splits to convert, in their customary order."""
        names = sorted(available, key=split_order)
        chosen = {wanted: match_split(wanted, names) for wanted in self.splits}
        absent = [wanted for wanted, name in chosen.items() if name is None]
        if absent and not (self.earlier and self.earlier.is_audit and len(absent) < len(chosen)):
            raise DataError(f"{self.raw} has no split {', '.join(absent)}.", remedy=f"It has: {', '.join(names)}.")
        return [name for name in names if not chosen or name in chosen.values()]


def _mapped(work: Callable[[Unit], Result], units: Sequence[Unit]) -> list[Result]:
    return list(map(work, units))


@dataclass(frozen=True)
class Flag:
    """Describes an option of a Source, as in `size: Annotated[int, Flag("The side.", "N")] = 64`.

    On the command line, a bool, int, float or Literal keeps its type, and anything else is text: a list of it if the
    flag `repeats`. An option that is a path must not be `stored`, since a manifest holds none.
    """

    help: str = ""
    metavar: str | None = None
    repeats: bool = False
    stored: bool = True


class Option(NamedTuple):
    name: str
    type: object
    default: object
    flag: Flag


def options_of(cls: type) -> list[Option]:
    plain, full = get_type_hints(cls), get_type_hints(cls, include_extras=True)
    marks = {name: getattr(hint, "__metadata__", ()) for name, hint in full.items()}
    flags = {name: mark for name in marks for mark in marks[name] if isinstance(mark, Flag)}
    return [Option(each.name, plain[each.name], each.default, flags.get(each.name, Flag())) for each in fields(cls)]


@dataclass(frozen=True)
class Source(ABC):
    """Lists one layout of raw data. A subclass is a frozen dataclass.

    Its fields, each with a default, are keywords of `convert` and flags of its command. Its docstring is the help.
    With `has_classes` it also gets `--classes`, which replaces each item's `entry` or `entries`, unless the Source
    `applies_choices` itself, as for masks. `val_name` is what a held-out split is called.
    With `fixed_labels`, a label is the raw value, so an append cannot give it another number.
    """

    has_classes: ClassVar[bool] = True
    applies_choices: ClassVar[bool] = False
    val_name: ClassVar[str] = "val"
    fixed_labels: ClassVar[bool] = False

    @abstractmethod
    def list_items(self, request: Request) -> Listing:
        """In an order that does not depend on how the file system lists files."""

    @classmethod
    def options(cls) -> list[Option]:
        """Its fields, each with its Flag."""
        return options_of(cls)

    def default_format(self) -> str | None:
        """None stands for the kind's."""
        return None

    def kind_for(self, listing: Listing) -> str | None:
        """The name of a built-in kind, where the data decides what its records mean. None stands for the layout's."""
        return None

    def order_key(self) -> Callable[[LedgerEntry], Any] | None:
        """For a layout that lists its items by name: where an appended one belongs among the old."""
        return None

    def stored_options(self) -> Mapping[str, object]:
        """The options that change records, for the manifest."""
        return {option.name: getattr(self, option.name) for option in self.options() if option.flag.stored}

    def settled_options(self, listing: Listing) -> Mapping[str, object]:
        """Stored options that the raw data decides, such as `masks` where there are none."""
        return {}

    @classmethod
    def recalled_options(cls, manifest: Manifest) -> dict[str, object]:
        """The options that would give a finished output again."""
        return {each.name: manifest.options[each.name] for each in cls.options() if each.name in manifest.options}


Encoding = Annotated[
    str | None,
    Flag("The encoding of the text files, such as cp1251.  [default: UTF-8, UTF-16, UTF-32 or Windows-1252]", "NAME"),
]
Exif = Annotated[
    Literal["auto", "apply", "ignore"],
    Flag(
        "'apply' rotates photos as their EXIF tags say. 'ignore' does so only if the labels have the rotated size. "
        "'auto' decides for the whole dataset, from the sizes in the labels."
    ),
]
Bits = Annotated[int | None, Flag("How many bits the values of 16-bit images really use, such as 10 or 12.", "N")]


def bits_option(bits: int | None) -> dict[str, int]:
    """For `stored_options`. It is left out unless given."""
    return {} if bits is None else {"bits": require_whole("bits", bits, 1, 16)}


def encoding_option(encoding: str | None) -> dict[str, str]:
    """For `stored_options`. It is left out unless given, as it is in outputs from before there was one."""
    return {"encoding": codec_name(encoding)} if encoding else {}
