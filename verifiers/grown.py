"""`--against` for an output that was appended to. Its items may come from one grown RAW, or from several folders."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import msgspec

from dataprep.converters.growth.matching import BY_ITEM, Match, plain
from dataprep.converters.pipeline.earlier import Earlier
from dataprep.converters.reproduction import Relisting
from dataprep.core.model.ledger import LedgerEntry
from dataprep.core.model.manifest import CUT_FROM, Manifest, SplitEntry
from dataprep.core.text import abridged, counted
from dataprep.indexers.split import Split
from dataprep.verifiers.findings import Finding

_CHANGED = "Give the RAW that was converted, or convert this one with --overwrite."
_NOT_AUDITED = ("ignore", "channels")  # The manifest's own claims, so those are audited and not RAW's.


def runs_in(earlier: Earlier, matches: Mapping[str, Match]) -> set[str]:
    """The shards of each conversion or append that RAW has an item of. It must then have all of them."""
    found, manifest = {entry.shard for own in matches.values() for _, entry in own.known}, earlier.manifest
    bounds = {name: list(pairwise(accumulate(manifest.shards_by_run(name), initial=0))) for name in manifest.splits}
    runs = [
        {
            shard.files[0]
            for name, span in zip(bounds, spans, strict=True)
            for shard in manifest.splits[name].shards[slice(*span)]
        }
        for spans in zip(*bounds.values(), strict=True)
    ]
    return {shard for run in runs if not run.isdisjoint(found) for shard in run}


def changes(raw: object, earlier: Earlier, matches: Mapping[str, Match], shards: set[str]) -> Iterator[Finding]:
    for name, ledger in earlier.ledgers.items():
        own = matches.get(name)
        for source, change in sorted(own.changes.items()) if own else ():
            yield Finding("source", source, change, _CHANGED)
        known = {entry.id for _, entry in own.known} if own else set()
        for source in sorted({entry.source for entry in ledger if entry.shard in shards and entry.id not in known}):
            yield Finding("source", source, f"it is gone from {name} of {raw}", _CHANGED)
        if new := sorted({item.source for item in own.new} | {entry.source for entry in own.unwritten} if own else ()):
            problem = f"{name} lacks {counted(len(new), 'files')} of it: {abridged(new, 3)}"
            yield Finding("source", str(raw), problem, "Add them with convert --append.")


def uncovered(earlier: Earlier, shards: set[str]) -> Iterator[Finding]:
    for name, ledger in earlier.ledgers.items():
        if rest := [entry.source for entry in ledger if entry.shard and entry.shard not in shards]:
            problem = f"{counted(len(rest), 'records')} come from no folder that was given: {abridged(rest, 3)}"
            yield Finding("source", name, problem, "Give each folder that was converted or appended an --against.")


def part_from(
    again: Relisting, earlier: Earlier, splits: Mapping[str, Split], shards: set[str]
) -> tuple[Manifest, dict[str, Split], dict[str, list[LedgerEntry]]]:
    """The output as if only this RAW had been converted, but with the labels and the records that it really has."""
    whole, matches = earlier.manifest, again.matches
    names = [name for name in whole.splits if name in matches]
    origins = {str(own.listing.details[CUT_FROM]) for own in matches.values() if CUT_FROM in own.listing.details}
    entries = {name: _entry(whole.splits[name], matches[name], shards) for name in names}
    entries = {name: entry for name, entry in entries.items() if entry.shards or matches[name].skips or name in origins}
    options = dict(whole.options)
    if again.members is not None:
        options["chosen_classes"] = [[entry.name, again.members.get(entry.label, [])] for entry in whole.classes]
    manifest = msgspec.structs.replace(whole, options=options, splits=entries)
    opened = {
        name: Split(name, [each for each in splits[name].shards if each.name in shards], manifest, splits[name].remedy)
        for name in entries
    }
    ledgers = {name: _lines(earlier.ledgers[name], matches[name].skips, shards) for name in entries}
    return manifest, opened, ledgers


def _entry(whole: SplitEntry, own: Match, shards: set[str]) -> SplitEntry:
    """Which files hold the labels is this RAW's to say. What is noted of each tile or volume stays the manifest's."""
    details: dict[str, Any] = plain(own.listing.details)
    details |= {key: whole.details[key] for key in _NOT_AUDITED if key in details and key in whole.details}
    for key in details.keys() & set(BY_ITEM):
        details[key] = {name: whole.details[key][name] for name in details[key]}
    kept = tuple(shard for shard in whole.shards if shard.files[0] in shards)
    records = sum(shard.records for shard in kept)
    return msgspec.structs.replace(whole, shards=kept, records=records, found=own.listing.found, details=details)


def _lines(ledger: Sequence[LedgerEntry], skips: Sequence[LedgerEntry], shards: set[str]) -> list[LedgerEntry]:
    own = set(map(id, skips))
    return [entry for entry in ledger if entry.shard in shards or id(entry) in own]
