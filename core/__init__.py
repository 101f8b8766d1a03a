"""What every layer shares: errors, the manifest, the ledger and the schema."""

from dataprep.core.errors import DataError, DataprepError, MissingExtraError, OutputError, StorageError, UsageError
from dataprep.core.ledger import LedgerEntry, Note, read_ledger
from dataprep.core.manifest import Manifest, read_manifest
from dataprep.core.progress import Progress
from dataprep.core.schema import Field, Schema
from dataprep.core.statistics import Statistics

__all__ = [
    "DataError",
    "DataprepError",
    "Field",
    "LedgerEntry",
    "Manifest",
    "MissingExtraError",
    "Note",
    "OutputError",
    "Progress",
    "Schema",
    "Statistics",
    "StorageError",
    "UsageError",
    "read_ledger",
    "read_manifest",
]
