"""From what a Source builds to what is written: observed by its kind, and with the container's own keys."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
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
        observed = built.observed
        if self.observe:
            own = self.observe(built.record)
            observed = (
                {**observed, **{key: count + observed.get(key, 0) for key, count in own.items()}} if observed else own
            )
        record = dict(zip(_spelt(self.prefix, *built.record), built.record.values(), strict=True))
        return built._replace(record=record, observed=observed)

    def source_hash(self, item: Item) -> str:
        return self.builder.source_hash(item)


@lru_cache(64)
def _spelt(prefix: str, *keys: str) -> list[str]:
    return [key if key.startswith(COLUMN_PREFIX) else prefix + key for key in keys]


def own_builder(split: SplitListing) -> object:
    """As its source made it."""
    return split.builder.builder if isinstance(split.builder, _Fitted) else split.builder
