"""Text files with a class per line."""

from collections.abc import Sequence

from dataprep.converters.sources.sidecars.members import read_lines
from dataprep.core.errors import DataError
from dataprep.core.raw.accounting import use
from dataprep.core.raw.blobs import Blob


def read_class_list(blob: Blob, encoding: str | None) -> list[str]:
    if not (lines := read_lines(blob, encoding)):
        raise DataError(f"{blob.name} lists no classes.", remedy="Fill it in, or move it away.")
    if blank := next((expected for expected, (number, _) in enumerate(lines, 1) if number != expected), None):
        raise DataError(
            f"{blob.name}, line {blank:,} is blank. Some tools count it as a class, and some do not.",
            remedy="Remove it, or write a name there.",
        )
    return [name for _, name in lines]


def agreed_class_list(files: Sequence[Blob], encoding: str | None) -> list[str]:
    """labelImg writes a copy into each folder, which grows as classes are added. So one may start another."""
    lists = {blob.name: read_class_list(blob, encoding) for blob in files}
    longest = max(lists, key=lambda name: len(lists[name]))
    for file, names in lists.items():
        for line, (name, other) in enumerate(zip(names, lists[longest], strict=False), 1):
            if name != other:
                raise DataError(
                    f"The lists of classes disagree: line {line:,} is {other!r} in {longest} and {name!r} in {file}.",
                    remedy="If all label files use one of them, move the other away. If not, convert them separately.",
                )
    use(lists)
    return lists[longest]
