"""The plain keys that records of images share."""

from dataprep.core.model.schema import Record
from dataprep.core.text import text_of

CORNERS = tuple(f"object/bbox/{corner}" for corner in ("xmin", "ymin", "xmax", "ymax"))
UNLABELLED = -1


def id_of(record: Record) -> str | None:
    """What tells a record from the others of its split, as the ledger has it."""
    source_id, synset, name = (
        text_of(value) if isinstance(value := record.get(key), bytes) else ""
        for key in ("source_id", "class/synset", "filename")
    )
    return source_id or (name and f"{synset}/{name}".removeprefix("/")) or None
