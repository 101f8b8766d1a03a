"""Reading every label file, in the workers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import msgspec

from dataprep.converters.pipeline.source import Request
from dataprep.converters.sources.coco.document import Annotation
from dataprep.core.errors import BadItemError, DataError
from dataprep.core.limits import MAX_LABEL_FILE_BYTES
from dataprep.core.model.account import Guess
from dataprep.core.model.ledger import Note
from dataprep.core.raw.accounting import Accountant, accounting, assume
from dataprep.core.raw.blobs import Blob
from dataprep.core.storage.paths import AnyPath, for_each
from dataprep.core.text import storable

_FILES_PER_TASK = 256


class Lost(NamedTuple):
    """An object that is not converted. `place` is its line or number, and tells it from the others of its file."""

    place: int
    note: Note


class LabelFile(msgspec.Struct, gc=False):
    """`count` is of all objects in the file: those that were read, the `faults` and the `repeats`."""

    objects: list[Annotation]
    count: int
    faults: tuple[Lost, ...] = ()
    repeats: tuple[Lost, ...] = ()
    size: tuple[float, float] = (0, 0)


Parsed = TypeVar("Parsed", bound=LabelFile)
_Guesses = dict[Guess, list[str]]


def read_label_files(
    request: Request, files: Sequence[Blob], parse: Callable[[bytes, str], Parsed]
) -> tuple[dict[str, Parsed], dict[str, Note]]:
    """The files by name, and why the others cannot be read. `parse` takes content and name, and raises DataError."""
    parts = [files[start : start + _FILES_PER_TASK] for start in range(0, len(files), _FILES_PER_TASK)]
    results = request.in_parallel([partial(_read_part, request.raw, part, parse) for part in parts], "Reading labels")
    parsed, unreadable = dict[str, Parsed](), dict[str, Note]()
    for part, (contents, guesses) in zip(parts, results, strict=True):
        for guess, about in guesses.items():
            assume(guess.topic, guess.statement, guess.flag, about)
        for blob, content in zip(part, contents, strict=True):
            if isinstance(content, Note):
                unreadable[blob.name] = content
            else:
                parsed[blob.name] = content
    return parsed, unreadable


def _read_part(
    raw: AnyPath, files: Sequence[Blob], parse: Callable[[bytes, str], Parsed]
) -> tuple[list[Parsed | Note], _Guesses]:
    contents: list[Parsed | Note] = []
    with accounting(Accountant()) as accountant:
        for blob, data in zip(files, for_each(raw, _read, files), strict=True):
            try:
                contents.append(data if isinstance(data, Note) else parse(data, storable(blob.name)))
            except DataError as error:
                contents.append(_unreadable(f"{error.message} {error.remedy}"))
    return contents, accountant.guesses


def _read(blob: Blob) -> bytes | Note:
    if blob.size > MAX_LABEL_FILE_BYTES:
        return _unreadable(f"{blob.name} is over the limit of {MAX_LABEL_FILE_BYTES:,} bytes for a label file.")
    try:
        return blob.read()
    except BadItemError as error:
        return _unreadable(f"{blob.name}: {error.detail}.")


def _unreadable(problem: str) -> Note:
    """Without its labels, an image would teach that it shows nothing."""
    return Note("unreadable-labels", storable(f"{problem} A skip costs the image"))
