"""From a Source's plain keys to a container's own."""

from dataclasses import dataclass

from dataprep.converters.pipeline.source import Builder, Built, Item, SplitListing
from dataprep.formats.spelling import Conventions


def spell(split: SplitListing, conventions: Conventions) -> None:
    split.schema = conventions.schema(split.schema)
    if conventions.prefix:
        split.builder = _Prefixed(split.builder, conventions.prefix)  # type: ignore[arg-type]


@dataclass(frozen=True)
class _Prefixed:
    builder: Builder[Item]
    prefix: str

    def build(self, item: Item) -> Built:
        built = self.builder.build(item)
        assert isinstance(built.record, dict)
        return built._replace(record={self.prefix + key: value for key, value in built.record.items()})

    def source_hash(self, item: Item) -> str:
        return self.builder.source_hash(item)
