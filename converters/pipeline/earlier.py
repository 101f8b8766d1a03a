"""The finished output that an append adds to."""

from dataclasses import dataclass
from typing import Any, Self

from dataprep.core.model.ledger import LedgerEntry, entries_of
from dataprep.core.model.manifest import Manifest
from dataprep.core.storage.paths import AnyPath


@dataclass(frozen=True)
class Earlier:
    """`ledgers` is by split. With `is_audit`, RAW is only compared with it, and need not have every split."""

    out: AnyPath
    manifest: Manifest
    ledgers: dict[str, list[LedgerEntry]]
    is_audit: bool = False

    @classmethod
    def of(cls, out: AnyPath, manifest: Manifest, is_audit: bool = False) -> Self:
        ledgers = {name: list(entries_of(out, manifest, name)) for name in manifest.splits}
        return cls(out, manifest, ledgers, is_audit)

    def decided(self, key: str) -> Any:
        """What the first conversion settled on and noted in its splits' details, or None."""
        return next((split.details[key] for split in self.manifest.splits.values() if key in split.details), None)
