"""What stock readers would do with these shards: arithmetic only."""

from collections.abc import Iterator
from itertools import pairwise

from dataprep.core.text import counted
from dataprep.indexers.split import Split
from dataprep.verifiers.findings import Forecast


def forecasts(split: Split, world_size: int, batch_size: int) -> Iterator[Forecast]:
    counts, container = [shard.records for shard in split.shards], split.shards[0].format
    if container == "ofrecord":
        each, extra = divmod(len(counts), world_size)
        starts = [rank * each + min(rank, extra) for rank in range(world_size + 1)]
        shares = [sum(counts[start:end]) for start, end in pairwise(starts)] if each else []
        yield _by_files(split, "OneFlow", shares, world_size, batch_size)
    elif container == "tfrecord":
        shares = [sum(counts[rank::world_size]) for rank in range(world_size)]
        yield _by_files(split, "tf.data, sharded by file", shares, world_size, batch_size)
        yield _dali(split.name, "DALI's readers.tfrecord", len(split), "records", world_size, batch_size)
    else:
        yield _dali(split.name, "DALI's readers.numpy", len(counts), "files", world_size, batch_size)


def _by_files(split: Split, reader: str, shares: list[int], world_size: int, batch_size: int) -> Forecast:
    files, steps = len(split.shards), {-(-share // batch_size) for share in shares}
    if not shares:
        verdict = f"it does not start, with {counted(files, 'parts')} for {world_size:,} ranks"
    elif 0 in shares:
        verdict = f"{shares.count(0):,} of {world_size:,} ranks get no record"
    elif len(steps) > 1:
        harm = "repeat or miss records" if reader == "OneFlow" else "hang, or drop records"
        verdict = f"ranks get {_span(shares)} records and take {_span(steps)} steps, so a job will {harm}"
    else:
        verdict = f"ranks get {_span(shares)} records, and each takes {counted(min(steps), 'steps')}"
    suitable = None
    if (not shares or max(shares) - min(shares) > 1) and world_size <= len(split):
        suitable = min(-(-files // world_size), len(split) // world_size) * world_size
    return Forecast(split.name, reader, shares, 0, verdict, suitable)


def _dali(split: str, reader: str, total: int, unit: str, world_size: int, batch_size: int) -> Forecast:
    if total < world_size:
        return Forecast(
            split, reader, [], 0, f"it does not start, with {counted(total, unit)} for {world_size:,} ranks"
        )
    shares = [total * (rank + 1) // world_size - total * rank // world_size for rank in range(world_size)]
    steps = -(-max(shares) // batch_size)
    padded = steps * batch_size * world_size - total
    verdict = f"ranks get {_span(shares)} {unit}, and each takes {counted(steps, 'steps')}"
    if padded:
        verdict += f" with pad_last_batch, which repeats {padded:,}; evaluate with LastBatchPolicy.PARTIAL"
    return Forecast(split, reader, shares, padded, verdict)


def _span(values: list[int] | set[int]) -> str:
    return f"{min(values):,}" if min(values) == max(values) else f"{min(values):,} to {max(values):,}"
