"""What every layer shares: errors, the manifest, the ledger and the schema."""

from dataprep.core.errors import (
    BadItemError,
    DataError,
    DataprepError,
    MissingExtraError,
    OutputError,
    StorageError,
    UsageError,
)
from dataprep.core.hashing import hexdigest
from dataprep.core.model.account import Guess, Unused
from dataprep.core.model.ledger import LedgerEntry, Note, read_ledger
from dataprep.core.model.manifest import ClassEntry, Manifest, read_manifest
from dataprep.core.model.schema import Field, Schema
from dataprep.core.model.statistics import Statistics
from dataprep.core.progress import Progress
from dataprep.core.raw.accounting import assume, leave, use, warn
from dataprep.core.raw.blobs import Blob

__all__ = [
    "BadItemError",
    "Blob",
    "ClassEntry",
    "DataError",
    "DataprepError",
    "Field",
    "Guess",
    "LedgerEntry",
    "Manifest",
    "MissingExtraError",
    "Note",
    "OutputError",
    "Progress",
    "Schema",
    "Statistics",
    "StorageError",
    "Unused",
    "UsageError",
    "assume",
    "hexdigest",
    "leave",
    "read_ledger",
    "read_manifest",
    "use",
    "warn",
]
