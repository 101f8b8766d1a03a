"""Getting `build` to the workers."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

from dataprep.converters.sources.records.pickling import unpacked
from dataprep.converters.sources.records.settings import Setting, restore
from dataprep.core.errors import OutputError
from dataprep.core.hashing import hexdigest
from dataprep.core.storage.files import scratch_file
from dataprep.core.storage.paths import AnyPath

Build = Callable[[object], object]


@dataclass(frozen=True)
class Delivery:
    """Leaves `build` in the scratch folder. With all that it closes over, it is too large to go with each task."""

    data: bytes
    path: AnyPath
    size: int = 0

    def __call__(self, hash_only: bool) -> None:
        with scratch_file(self.path) as file:
            file.write(self.data)


class Shipped:
    """`build` itself where it was given, and elsewhere its delivered copy, which a process loads once."""

    def __init__(self, build: Build | None, place: tuple[AnyPath, str] | None) -> None:
        self._build, self._place = build, place

    def __reduce__(self) -> tuple[object, ...]:
        return Shipped, (None, self._place)

    @property
    def is_copy(self) -> bool:
        return self._build is None

    def load(self) -> Build:
        if self._build is not None:
            return self._build
        assert self._place
        return _delivered(*self._place)


@functools.lru_cache(1)
def _delivered(path: AnyPath, expected: str) -> Build:
    if hexdigest(data := path.read_bytes()) != expected:
        raise OutputError(f"{path} is not what this run wrote there.", remedy="Run it again.")
    build, settings = cast(tuple[Build, list[Setting]], unpacked(data, "build"))
    restore(settings)
    return build
