"""Random access to a compressed tar, through a plain copy in the temporary folder."""

import logging
import os
import shutil
import tempfile
import weakref
from functools import cache
from pathlib import Path

from dataprep.core.errors import DataError
from dataprep.core.limits import expansion_problem
from dataprep.core.storage.files import writing_to
from dataprep.core.storage.paths import AnyPath
from dataprep.core.storage.pinned import PinnedFile
from dataprep.formats.base import REFETCH, DamagedRecordError
from dataprep.formats.compressed import inflated


def unpacked(path: AnyPath) -> PinnedFile:
    """The copy is removed with the result, by the process that made it."""
    _warn_once(path.parent)
    folder, packed_size = Path(tempfile.mkdtemp(prefix="dataprep-")), path.stat().st_size
    try:
        with path.open("rb") as packed, (folder / path.name).open("wb") as plain:
            stream = inflated(packed)
            while block := stream.read(1 << 20):
                if problem := expansion_problem(packed_size, plain.tell()):
                    raise DataError(f"{path}: its {problem}.", remedy="If that is right, unpack it yourself.")
                with writing_to(folder):
                    plain.write(block)
        file = PinnedFile(folder / path.name)
    except BaseException as error:
        shutil.rmtree(folder, ignore_errors=True)
        if isinstance(error, DamagedRecordError):
            raise DataError(f"{path}: {error}.", remedy=REFETCH) from None
        raise
    weakref.finalize(file, _remove, folder, os.getpid())
    return file


def _remove(folder: Path, maker: int) -> None:
    if os.getpid() == maker:
        shutil.rmtree(folder, ignore_errors=True)


@cache
def _warn_once(folder: AnyPath) -> None:
    logging.getLogger("dataprep").warning(
        "The compressed tars in %s are unpacked into the temporary folder each time they are opened. "
        "dataprep reshard writes plain ones.",
        folder,
    )
