"""A split's ledger, against its records and the manifest's totals."""

from collections import Counter
from collections.abc import Iterator, Sequence

from dataprep.core.errors import DataError
from dataprep.core.model.ledger import add_to_tally, find_ledger, imbalances, read_entries
from dataprep.core.model.manifest import Manifest, SplitEntry, Tally
from dataprep.core.storage.paths import AnyPath
from dataprep.indexers.scanning import REBUILD
from dataprep.verifiers.duplicates import duplicate_ids
from dataprep.verifiers.findings import Finding
from dataprep.verifiers.shards import ShardResult

RECONVERT = "Convert again with --overwrite."

_Listed = dict[str, list[tuple[str, str | None]]]


def check_ledger(
    out: AnyPath, manifest: Manifest, split: SplitEntry, results: Sequence[ShardResult]
) -> Iterator[Finding]:
    path = out / split.ledger
    ids = {shard.files[0]: result.ids for shard, result in zip(split.shards, results, strict=True)}
    try:
        if (intact := find_ledger(out, manifest, split.ledger)) is None:
            raise DataError("its hash differs from the manifest's" if path.exists() else "the file is missing")
        tally, listed = _read(intact, split)
    except DataError as error:
        yield Finding("ledger", split.ledger, error.message, "Run the same convert command again to rebuild it.")
    else:
        for problem in imbalances(split.found, tally):
            yield Finding("ledger", split.ledger, f"it does not balance: {problem}", RECONVERT)
        if tally != split.tally:
            yield Finding("ledger", split.ledger, "its totals differ from the manifest's", RECONVERT)
        for shard, result in zip(split.shards, results, strict=True):
            file = shard.files[0]
            if len(listed[file]) != shard.records:
                problem = f"it lists {len(listed[file]):,} records in {file}, and the manifest {shard.records:,}"
                yield Finding("ledger", split.ledger, problem, RECONVERT)
            yield from _compare(file, listed[file], result)
        if not split.schema.id_fields:
            ids = {file: [item_id for item_id, _ in entries] for file, entries in listed.items()}
    yield from duplicate_ids(ids.items(), REBUILD)


def _read(path: AnyPath, split: SplitEntry) -> tuple[Tally, _Listed]:
    tally = Tally()
    listed: _Listed = {shard.files[0]: [] for shard in split.shards}
    for line, entry in enumerate(read_entries(path), 1):
        add_to_tally(tally, entry)
        if entry.status != "skipped":
            entries = listed.get(entry.shard or "")
            if entries is None or entry.record != len(entries):
                raise DataError(f"line {line:,} puts {entry.id!r} where no such record can be")
            entries.append((entry.id, entry.checksum))
    return tally, listed


def _compare(file: str, listed: list[tuple[str, str | None]], result: ShardResult) -> Iterator[Finding]:
    """Name the items that were lost, added or moved. Damage that the scan has located is left out."""
    expected = [checksum for _, checksum in listed]
    if expected == result.checksums or None in result.sums:
        return
    located = {finding.record for finding in result.findings if finding.check == "shard"}
    if len(expected) == len(result.checksums):
        for number, (item_id, checksum) in enumerate(listed):
            if checksum != result.checksums[number] and number not in located:
                problem = f"it is not the record of {item_id!r} that the ledger lists here"
                yield Finding("shard", file, problem, REBUILD, number)
        return
    surplus = Counter[str | None](result.checksums)
    for number, (item_id, checksum) in enumerate(listed):
        surplus[checksum] -= 1
        if surplus[checksum] < 0:
            yield Finding("shard", file, f"the record of {item_id!r} is gone", REBUILD, number)
    for number in reversed(range(len(result.checksums))):
        if surplus[result.checksums[number]] > 0:
            surplus[result.checksums[number]] -= 1
            yield Finding("shard", file, "the ledger does not account for this record", REBUILD, number)
