"""The options that every dataset takes."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self, TypedDict

from dataprep.core.errors import UsageError, require_choice, require_size, require_whole
from dataprep.core.execution.choice import EngineChoice
from dataprep.core.model.splits import match_split

DEFAULT_SHARD_BYTES = 128_000_000


class WriteKeywords(TypedDict, total=False):
    """The keywords of all that writes shards."""

    format: str | None
    splits: str | Sequence[str] | None
    shards: int | Mapping[str, int] | None
    shard_size: int | str | None
    workers: int | None
    on_error: str
    overwrite: bool
    engine: str
    ray_address: str | None


class GrowKeywords(WriteKeywords, total=False):
    """Those of all that can add to a finished output."""

    append: bool


@dataclass(frozen=True)
class Options:
    """See `convert`."""

    format: str | None = None
    splits: str | Sequence[str] | None = None
    shards: int | Mapping[str, int] | None = None
    shard_size: int | str | None = None
    workers: int | None = None
    seed: int = 0
    on_error: str = "fail"
    check: str = "decode"
    overwrite: bool = False
    strict: bool = False
    engine: str = "local"
    ray_address: str | None = None
    append: bool = False

    def __post_init__(self) -> None:
        require_choice("on_error", self.on_error, ("fail", "skip"))
        require_choice("check", self.check, ("decode", "header"))
        require_whole("seed", self.seed, 0, 2**64 - 1)
        require_whole("shard_size", self.shard_bytes, 1)
        if self.append and self.overwrite:
            raise UsageError("Give --append or --overwrite, not both.")
        if "*" in self.shards_by_split and self.shard_size is not None:
            raise UsageError("Give either a shard count for all splits or a shard size, not both.")

    @classmethod
    def take_from(cls, given: Mapping[str, Any]) -> tuple[Self, dict[str, object]]:
        """These options, and the keywords that remain for the dataset."""
        keywords: dict[str, Any] = {
            name: int(value) if _is_foreign_int(value) else value for name, value in given.items()
        }
        names = {field.name for field in dataclasses.fields(cls)}
        own = {name: value for name, value in keywords.items() if name in names}
        return cls(**own), {name: value for name, value in keywords.items() if name not in names}

    @property
    def engine_choice(self) -> EngineChoice:
        return EngineChoice(self.engine, self.workers, self.ray_address)

    @property
    def wanted_splits(self) -> tuple[str, ...]:
        return (self.splits,) if isinstance(self.splits, str) else tuple(map(str, self.splits or ()))

    @property
    def shard_bytes(self) -> int:
        return DEFAULT_SHARD_BYTES if self.shard_size is None else require_size("shard_size", self.shard_size)

    @property
    def shards_by_split(self) -> Mapping[str, int]:
        """`*` stands for every split that is not named."""
        if self.shards is None:
            return {}
        counts = self.shards if isinstance(self.shards, Mapping) else {"*": self.shards}
        return {split: require_whole("shards", count, 1) for split, count in counts.items()}

    def shards_for(self, split: str) -> int | None:
        return self.shards_by_split.get(match_split(split, self.shards_by_split) or "*")


def _is_foreign_int(value: object) -> bool:
    """Such as NumPy's, which JSON cannot hold."""
    return isinstance(value, Integral) and not isinstance(value, int)
