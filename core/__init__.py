"""What every layer shares: errors, the manifest, the ledger and the schema."""

from dataprep.core.errors import DataError, DataprepError, MissingExtraError, OutputError, StorageError, UsageError
from dataprep.core.model.ledger import LedgerEntry, Note, read_ledger
from dataprep.core.model.manifest import Manifest, read_manifest
from dataprep.core.model.schema import Field, Schema
from dataprep.core.model.statistics import Statistics
from dataprep.core.progress import Progress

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
