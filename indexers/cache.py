"""Copies of shards on a node's own disk, shared by its ranks."""

import shutil
from pathlib import Path

from dataprep.core.storage.files import SyncedFile, writing_to
from dataprep.core.storage.paths import AnyPath


def cached_copy(source: AnyPath, copy: Path) -> Path:
    """One process copies while the others wait. A copy gets its name only when it is whole."""
    from filelock import FileLock  # It would add a fifth to the time that verify takes to start.

    if not copy.exists():
        with source.open("rb") as original, writing_to(copy.parent):
            copy.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(copy.with_name(f".{copy.name}.lock")):
                if not copy.exists():
                    with SyncedFile(partial := copy.with_name(f".{copy.name}.partial")) as file:
                        shutil.copyfileobj(original, file, 1 << 20)
                        file.finish()
                    partial.replace(copy)
    return copy
