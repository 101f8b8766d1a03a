"""From a user's item to its record."""

import copy
import re
import reprlib
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from dataprep.converters.pipeline.source import Built
from dataprep.converters.sources.records.reads import Stamps, watching
from dataprep.converters.sources.records.shipping import Build, Shipped
from dataprep.converters.sources.records.values import Plain, fitted, plain_values, record_hash
from dataprep.core.errors import BadItemError, StorageError, UsageError
from dataprep.core.execution.witness import if_this_crashes
from dataprep.core.model.schema import Schema
from dataprep.core.text import storable

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_LONGEST_MESSAGE = 500
_BRIEF = reprlib.Repr()
_BRIEF.maxlevel, _BRIEF.maxstring, _BRIEF.maxother = 2, 100, 160


class UserItem(msgspec.Struct, gc=False):
    """`expected` is the hash of the record that the calling process got for it, if it was one of the samples."""

    id: str
    source: str
    value: object
    size: int = 0
    expected: str | None = None

    def contents(self) -> dict[str, int]:
        return {"items": 1}

    def identity(self) -> bytes:
        """Not its value, which may be a path. What `build` makes of it is compared instead."""
        return self.id.encode()

    def copied(self) -> "UserItem":
        """For a trial, since `build` may change its item."""
        with suppress(Exception):
            return msgspec.structs.replace(self, value=copy.deepcopy(self.value))
        return self


def call(build: Build, item: UserItem, reads: Stamps) -> dict[str, Plain | None]:
    """Raises BadItemError, with the exception of `build` as its cause."""
    if_this_crashes(f"dataprep: the process died while build was working on {item.source!r}. Fix it or leave it out.")
    try:
        with watching(reads):
            result = build(item.value)
    except (BadItemError, MemoryError, StorageError):
        raise
    except (Exception, SystemExit) as error:
        message = f": {str(error)[:_LONGEST_MESSAGE]}" if str(error) else ""
        raise BadItemError("build-failed", f"build raised {type(error).__name__}{message}") from error
    finally:
        if_this_crashes("")
    return plain_values(result)


def with_item(error: BadItemError, item: UserItem) -> BadItemError:
    """A position alone is hard to find in a table. Addresses go, since the ledger must be the same on every run."""
    return BadItemError(
        error.reason, storable(_ADDRESS.sub("", f"{error.detail}; the item is {_BRIEF.repr(item.value)}"))
    )


@dataclass(frozen=True)
class UserBuilder:
    """Its repr is a part of each shard's key, so work of a `build` with another `fingerprint` is never found again.

    `modules` are the user's in the calling process, which may have more than a worker imports.
    """

    function: Shipped = field(repr=False)
    schema: Schema
    may_cast: bool
    fingerprint: str
    modules: Stamps = field(repr=False)

    def build(self, item: UserItem, reads: Stamps | None = None) -> Built:
        try:
            values = call(self.function.load(), item, {} if reads is None else reads)
            record = fitted(values, self.schema, self.may_cast)
        except BadItemError as error:
            self._refuse_other_result(item, error.detail)
            raise with_item(error, item) from None
        if (found := record_hash(record)) != item.expected:
            self._refuse_other_result(item, "another record")
        return Built(record, found)

    def source_hash(self, item: UserItem) -> str:
        """Only building an item shows all that it depends on."""
        return self.build(item.copied()).source_hash

    def _refuse_other_result(self, item: UserItem, result: str) -> None:
        if item.expected and self.function.is_copy:
            raise UsageError(
                f"build gives different results here and in a worker. For {item.source}, the worker got: {result}.",
                remedy="Workers do not run your script, so they miss what it set in an installed package, such as "
                "Image.MAX_IMAGE_PIXELS. Set that inside build. If you edited a module after importing it, restart "
                "Python. With workers=1, everything runs in this process.",
            )
