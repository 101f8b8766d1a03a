"""New items whose content the output has already, under another name."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from dataprep.converters.growth.matching import Match
from dataprep.converters.pipeline.earlier import Earlier
from dataprep.core.errors import DataError
from dataprep.core.model.ledger import LedgerEntry
from dataprep.core.text import abridged, counted

CHANGED_REMEDY = (
    "--append only adds, and nothing was changed. Put these back as they were, or give a new item a name and an id "
    "that the output does not have. To take the changes over, convert anew with --overwrite."
)


def check_copies(
    added: Mapping[str, Sequence[LedgerEntry]], matches: Mapping[str, Match], earlier: Earlier
) -> list[str]:
    """Raises DataError for an item that was only moved or relabelled. Returns a warning if others are copies."""
    new = defaultdict[str | None, list[tuple[str, LedgerEntry]]](list)
    for split, entries in added.items():
        for entry in entries:
            if entry.status != "skipped":
                new[entry.source_hash].append((split, entry))
    moved, copies = dict[str, str](), dict[str, str]()
    for old_split, ledger in earlier.ledgers.items():
        twins = [entry for entry in ledger if entry.source_hash in new and entry.status != "skipped"]
        listed = {entry.id for _, entry in matches[old_split].known} if twins and old_split in matches else set()
        # All of a split once more can only be the same data with other names.
        is_renamed = len(twins) == earlier.manifest.splits[old_split].records and not listed
        for old in twins:
            for split, entry in new[old.source_hash][:1]:
                is_gone = old.id not in listed and (old_split in matches or split in earlier.ledgers)
                is_namesake = old.source.rpartition("/")[2] == entry.source.rpartition("/")[2]
                if is_gone and (is_namesake or (is_renamed and split == old_split)):
                    moved[entry.source] = (
                        f"{entry.source}: the output has it as {old.id!r} in {old_split}, from {old.source}"
                    )
                else:
                    copies[entry.source] = f"{entry.source} ({split}) is {old.source} ({old_split})"
    if moved:
        raise DataError(
            f"{counted(len(moved), 'items')} moved to another class, split or name:", moved.values(), CHANGED_REMEDY
        )
    if not copies:
        return []
    return [
        f"The output already has the content of {counted(len(copies), 'added items')}: {abridged(copies.values(), 3)}."
    ]
