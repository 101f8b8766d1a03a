"""What stock readers would do with these shards: arithmetic only."""

from collections.abc import Collection, Iterator

from dataprep.core.text import counted
from dataprep.formats.stock import StockReader
from dataprep.indexers.split import Split
from dataprep.verifiers.findings import Forecast


def forecasts(split: Split, world_size: int, batch_size: int) -> Iterator[Forecast]:
    for reader in split.container.stock_readers:
        shares = reader.shares([shard.records for shard in split.shards], world_size)
        yield (_padding if reader.pads else _by_files)(split, reader, shares, world_size, batch_size)


def _by_files(split: Split, reader: StockReader, shares: list[int], world_size: int, batch_size: int) -> Forecast:
    files, steps = len(split.shards), {-(-share // batch_size) for share in shares}
    if not shares:
        verdict = f"it does not start, with {counted(files, reader.unit)} for {world_size:,} ranks"
    elif 0 in shares:
        verdict = f"{shares.count(0):,} of {world_size:,} ranks get no record"
    elif len(steps) > 1:
        verdict = f"ranks get {_span(shares)} records and take {_span(steps)} steps, so a job will {reader.harm}"
    else:
        verdict = f"ranks get {_span(shares)} records, and each takes {counted(min(steps), 'steps')}"
    suitable = None
    if (not shares or max(shares) - min(shares) > 1) and world_size <= len(split):
        suitable = min(-(-files // world_size), len(split) // world_size) * world_size
    return Forecast(split.name, reader.name, shares, 0, verdict, suitable)


def _padding(split: Split, reader: StockReader, shares: list[int], world_size: int, batch_size: int) -> Forecast:
    if not shares:
        total = counted(sum(reader.shares([shard.records for shard in split.shards], 1)), reader.unit)
        return Forecast(split.name, reader.name, [], 0, f"it does not start, with {total} for {world_size:,} ranks")
    steps = -(-max(shares) // batch_size)
    padded = steps * batch_size * world_size - sum(shares)
    verdict = f"ranks get {_span(shares)} {reader.unit}, and each takes {counted(steps, 'steps')}"
    if padded:
        verdict += f" with pad_last_batch, which repeats {padded:,}; evaluate with LastBatchPolicy.PARTIAL"
    return Forecast(split.name, reader.name, shares, padded, verdict)


def _span(values: Collection[int]) -> str:
    return f"{min(values):,}" if min(values) == max(values) else f"{min(values):,} to {max(values):,}"
