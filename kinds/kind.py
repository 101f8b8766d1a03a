"""A kind: everything that depends on what a record means, as one value."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from dataprep.core.model.manifest import ClassEntry, SplitEntry
from dataprep.core.model.schema import Record
from dataprep.formats.spelling import Conventions, plain_record
from dataprep.indexers.split import Split
from dataprep.kinds.cards import Card, Chart, Names, listing_card


class Caution(NamedTuple):
    """A problem that may well be so in the source, or that harms only some readers. It is a warning, not an error."""

    problem: str


Problems = Iterable[str | Caution]


class Context(NamedTuple):
    """What a check may consult. `classes` is by label and `details` is the split's. Both need a manifest."""

    conventions: Conventions
    classes: Mapping[int, ClassEntry]
    details: Mapping[str, object]


class Check(NamedTuple):
    """One check of `verify --deep`.

    `run` yields a record's problems, or raises BadItemError. It is called where `applies` says that there is something
    to check, and the checks before it found no error. `claim` is a clause such as "every mask fits its image". It is
    reported as proved only if the check ran on some record, and no record had an error.
    """

    claim: str
    run: Callable[[Record, Context], Problems]
    applies: Callable[[Record, Context], bool] = lambda record, context: True


class Witness(NamedTuple):
    """A batch's `key` that shows which record a sample came from, for `verify --reader`.

    `expected` gives its value as text from the record's `fields`, or None if that cannot be known.
    """

    key: str
    fields: tuple[str, ...]
    expected: Callable[[Record, Conventions], str | None]


class Overview(NamedTuple):
    """A whole conversion, before it is committed. `observed` has, by split, the sum of what its records showed."""

    classes: tuple[ClassEntry, ...]
    options: Mapping[str, object]
    splits: Mapping[str, SplitEntry]
    observed: Mapping[str, Counter[str]]


@dataclass(frozen=True)
class Kind:
    """What records mean. Its functions get each record with its plain keys, whatever the container.

    name: a word such as `detection`.
    holds: what its records are, in words for a reader that refuses them. By default, the layout is named.
    checks: those of `verify --deep`, beyond the schema's.
    observe, judge: `observe` counts what a record shows, under words of its own, while it is converted. `judge` gets
        the sums, and calls `dataprep.core.warn` for labels that cannot be what was meant.
    draw, charts: a record's card and a split's charts on the preview page. Both also get the classes' names.
    annotate: that card again, with what its split's details know about the record.
    summary: a split's own lines of the summary, each as a title and a text, from those details.
    reader: the matching reader, as `module:Class`, and `batch_size` one that suits its samples.
    fits, default_format: whether a container with these conventions can hold the records, and the usual one.
    picture_hash: a hash by which duplicates and leaks are found, or None for a record that may repeat.
    label: the class of a whole record, by which `verify --deep` finds shards that were never shuffled.
    class_keys: where a record has its classes, for a reader's `weights`. The first key that it has counts.
    witness: how `verify --reader` tells that a sample is the right one.
    keeps_sources_whole: whether a subset takes all of a source file's records or none.
    follows_conventions: whether keys and whole numbers are spelled as each container's stock readers of images expect.
    label_keys, has_positions: with that, the keys that count from the container's first label, and whether the
        container's position key is kept.
    recognise: from the plain keys of another writer's records, the options of such a dataset, or None if it is not one.
    values_measured: from a split, a field, the records' ids and the options, how many values of each channel the
        statistics cover.
    """

    name: str
    _: KW_ONLY
    holds: str = ""
    checks: tuple[Check, ...] = ()
    observe: Callable[[Record], Mapping[str, int]] | None = None
    judge: Callable[[Overview], None] | None = None
    draw: Callable[[Record, Names], Card] = listing_card
    charts: Callable[[Split, Names], Iterable[Chart]] | None = None
    annotate: Callable[[Card, Record, Mapping[str, object]], Card] = lambda card, record, details: card
    summary: Callable[[Mapping[str, object]], Iterable[tuple[str, str]]] = lambda details: ()
    reader: str = "dataprep.readers:RecordReader"
    batch_size: int = 64
    fits: Callable[[Conventions], bool] = lambda conventions: not conventions.arrays
    default_format: str = "tfrecord"
    picture_hash: Callable[[Record], bytes | None] | None = None
    label: Callable[[Record], int] | None = None
    class_keys: tuple[str, ...] = ("label", "labels")
    witness: Witness | None = None
    keeps_sources_whole: bool = False
    follows_conventions: bool = False
    label_keys: tuple[str, ...] = ()
    has_positions: bool = False
    recognise: Callable[[Collection[str]], dict[str, object] | None] | None = None
    values_measured: Callable[[SplitEntry, str, Collection[str], Mapping[str, Any]], int] = lambda split, *_: (
        split.records
    )

    def plain(self, stored: Record) -> Record:
        """A stored record, with the keys that this kind's functions expect."""
        return plain_record(stored) if self.follows_conventions else stored
