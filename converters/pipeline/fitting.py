"""From what a Source builds to what is written: observed by its kind, and with the container's own keys."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import cast

from dataprep.converters.pipeline.source import Builder, Built, Item, SplitListing
from dataprep.core.model.schema import Record
from dataprep.formats.spelling import COLUMN_PREFIX, Conventions
from dataprep.kinds.kind import Kind


def fit_to_kind(split: SplitListing, kind: Kind, conventions: Conventions) -> None:
    prefix = conventions.prefix if kind.follows_conventions else ""
    if kind.follows_conventions:
        split.schema = conventions.schema(split.schema)
    if (prefix or kind.observe) and not split.schema.record_per_file:
        split.builder = _Fitted(cast(Builder[Item], split.builder), prefix, kind.observe)


@dataclass(frozen=True)
class _Fitted:
    builder: Builder[Item]
    prefix: str
    observe: Callable[[Record], Mapping[str, int]] | None = field(repr=False)

    def build(self, item: Item) -> Built:
        built = self.builder.build(item)
        assert isinstance(built.record, dict)
        observed = Counter(built.observed)
        observed.update(self.observe(built.record) if self.observe else ())
        record = {
            key if key.startswith(COLUMN_PREFIX) else self.prefix + key: value for key, value in built.record.items()
        }
        return built._replace(record=record, observed=observed)

    def source_hash(self, item: Item) -> str:
        return self.builder.source_hash(item)
