"""Preprocessed volumes: their figures are measured again, and then every voxel is computed again."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dataprep.core.errors import DataprepError
from dataprep.core.model.arrays import Array
from dataprep.core.model.manifest import APPENDED, MANIFEST_NAME
from dataprep.core.model.splits import canonical_split
from dataprep.core.storage.paths import AnyPath
from dataprep.indexers.split import Split
from dataprep.kinds.volumes import Normalization, Preprocessed, VolumeDetails
from dataprep.verifiers.findings import Finding
from dataprep.verifiers.source import resampled
from dataprep.verifiers.source.audit import Audit, lost
from dataprep.verifiers.source.preprocessed_grids import grid_problems, median_spacing
from dataprep.verifiers.source.resampled import Reoriented
from dataprep.verifiers.source.volume_files import open_source

_RANK_TOLERANCE = 0.001  # Of a percentile, which the converter takes from a thousand or more quantiles per case.


class _Measures(NamedTuple):
    """`box` is the share of the volume around its non-zero voxels. `labelled` has the means of `_terms`, if any."""

    box: float
    labelled: Array | None


def _terms(values: Array, channels: Sequence[Normalization]) -> Array:
    """Sums over N x C values: of their z-scores and the squares, and how many lie below or up to each bound."""
    terms = np.zeros((6, len(channels)))
    for number, how in enumerate(channels):
        own = values[:, number].astype(np.float64)
        scores = (own - how["mean"]) / how["std"]
        ranks = [
            int(np.count_nonzero(test(own, bound)))
            for bound in how.get("clip", ())
            for test in (np.less, np.less_equal)
        ]
        terms[:, number] = scores.sum(), (scores * scores).sum(), *(ranks or [0] * 4)
    return terms


def _is_standard(terms: Array, how: Normalization) -> bool:
    """Whether the z-scores have a mean of 0 and a spread of 1. Values that are all the same have none."""
    return bool(abs(terms[0]) < 1e-6 and (abs(terms[1] - 1) < 1e-6 or (how["std"] == 1 and terms[1] < 1e-12)))


@dataclass(frozen=True)
class PreprocessedTask:
    """`paths` is by file."""

    paths: dict[str, AnyPath]
    details: VolumeDetails
    blocks: list[Split]

    def __str__(self) -> str:
        return self.details["sources"]["data"]["file"]

    def __call__(self) -> tuple[list[Finding], _Measures | None]:
        done = self.details["preprocessed"]
        try:
            with ExitStack() as stack:
                fields = {
                    field: Reoriented(open_source(self.paths, source, stack), source["axes"], done)
                    for field, source in self.details["sources"].items()
                }
                if any(each.shape != np.take(done["shape"], done["order"]).tolist() for each in fields.values()):
                    return [lost(str(self), "the manifest gives it another shape than it has")], None
                findings, bounds, measures = list[Finding](), None, None
                if "normalization" in done or "target_spacing" in done:
                    bounds, measures = self._measure(fields, done, findings)
                for field, source in fields.items():
                    findings += self._compare(field, source, bounds if field == "data" else None)
                return findings, measures
        except DataprepError:
            raise
        except Exception as error:  # Each library has its own types.
            return [lost(str(self), f"it cannot be compared ({error})")], None

    def _measure(
        self, fields: dict[str, Reoriented], done: Preprocessed, findings: list[Finding]
    ) -> tuple[Array, _Measures]:
        data, channels, across = fields["data"], done.get("normalization", []), resampled.slice_axis(done)
        low = np.full((1 if across is None else data.shape[across], data.channels), np.inf)
        high, planes = -low, [np.zeros(side, bool) for side in data.shape]
        sums, counts = np.zeros((2, 6, len(channels))), [0, 0]  # Of the body's voxels, and of the labelled ones.
        is_masked = any(how.get("masked") for how in channels)
        for tile in resampled.tiles([range(side) for side in data.shape], data.channels):
            values = data.take(indices := [np.array(part) for part in tile])
            scaled, others = resampled.normalised(data, indices, channels), tuple({0, 1, 2} - {across})
            at = slice(None) if across is None else indices[across]
            low[at], high[at] = np.minimum(low[at], scaled.min(others)), np.maximum(high[at], scaled.max(others))
            masks = [data.in_body(indices) if is_masked else values.any(3)] if channels else []
            if "label" in fields and any("clip" in how for how in channels):
                label = fields["label"].take(indices)
                masks.append(((np.rint(label) if self._has_whole_labels else label) > 0).any(3))
            for number, mask in enumerate(masks):
                sums[number] += _terms(values[mask], channels)
                counts[number] += int(mask.sum())
            for axis in range(3) if masks else ():
                planes[axis][indices[axis]] |= np.any(masks[0], tuple({0, 1, 2} - {axis}))
        box = math.prod(int(np.ptp(np.flatnonzero(each))) + 1 if each.any() else len(each) for each in planes)
        for number, how in enumerate(channels):
            zeros = 0 if how.get("masked") else box - counts[0]
            terms = sums[0, :, number] + zeros * _terms(np.zeros((1, 1)), [how])[:, 0]
            if how["scheme"] == "zscore" and not _is_standard(terms / max(1, counts[0] + zeros), how):
                findings.append(
                    lost(str(self), f"the manifest has another mean or deviation than its channel {number}")
                )
        return np.stack([low, high]), _Measures(box / math.prod(data.shape), sums[1] / counts[1] if counts[1] else None)

    @property
    def _has_whole_labels(self) -> bool:
        schema = self.blocks[0].schema
        return bool(schema and any(field.name == "label" and "int" in field.dtype for field in schema.fields))

    def _compare(self, field: str, source: Reoriented, bounds: Array | None) -> Iterator[Finding]:
        done, shape = self.details["preprocessed"], self.details["shape"]
        for part in self.blocks:
            stored, origin = (record := part[0])[field], record["origin"]
            box = [range(at, at + side) for at, side in zip(origin, stored.shape, strict=False)]
            for tile in resampled.tiles(box, source.channels, np.divide(source.shape, shape).tolist()):
                own = np.asarray(
                    stored[tuple(slice(each.start - at, each.stop - at) for each, at in zip(tile, origin, strict=True))]
                )
                if own.shape[3] != source.channels:
                    agrees = False
                elif bounds is None:
                    agrees = resampled.holds_best_labels(own, source, done, shape, tile)
                else:
                    expected, precision = (
                        resampled.expected_scan(source, done, shape, tile, bounds),
                        np.finfo(own.dtype),
                    )
                    slack = resampled.TOLERANCE * abs(bounds).max((0, 1)) + float(precision.smallest_subnormal)
                    agrees = bool((abs(own - expected) <= slack + float(precision.eps) * abs(expected)).all())
                if not agrees:
                    file, corner = self.details["sources"][field]["file"], tuple(each.start for each in tile)
                    yield lost(
                        part.shards[0].name, f"its {field} is not {file} preprocessed, in the part from {corner} on", 0
                    )
                    break


def check_preprocessed(audit: Audit, tasks: dict[tuple[str, str], PreprocessedTask]) -> Iterator[Finding]:
    """`tasks` is by split and volume."""
    options = audit.manifest.options
    for task in tasks.values():
        yield from (lost(str(task), problem) for problem in grid_problems(task.details, options))
    sizes = [sum(part.shards[0].size for part in task.blocks) for task in tasks.values()]
    results = dict(zip(tasks, audit.scanner.run(list(tasks.values()), sizes, "Recomputing", decodes=True), strict=True))
    yield from (finding for findings, _ in results.values() for finding in findings)

    everything = [task.details["preprocessed"] for task in tasks.values()]
    if any(_shared(done) != _shared(everything[0]) for done in everything):
        yield lost(MANIFEST_NAME, "the volumes were not all preprocessed with the same statistics")
    elif options.get("spacing") == "median" or "normalize" in options:
        train = [key for key in tasks if canonical_split(key[0]) == "train" and not _is_held_out(audit, *key)]
        ledgers = (ledger for name, ledger in audit.ledgers.items() if canonical_split(name) == "train")
        if APPENDED in options:
            audit.leave_unchecked(
                "The statistics that come from train as a whole, since they are from before an append."
            )
        elif not train or any(entry.status == "skipped" for ledger in ledgers for entry in ledger):
            audit.leave_unchecked("The statistics that come from train as a whole, since not all of train is here.")
        else:
            cases, measures = [tasks[key].details["preprocessed"] for key in train], [results[key][1] for key in train]
            problems = _train_problems(cases, [each for each in measures if each], options.get("spacing") == "median")
            yield from (lost(MANIFEST_NAME, problem) for problem in problems)


def _is_held_out(audit: Audit, split: str, volume: str) -> bool:
    return split in audit.held_out and volume in audit.held_out[split].entry.details["volumes"]


def _shared(done: Preprocessed) -> object:
    channels = done.get("normalization", ())
    return done.get("target_spacing"), [how.get("masked") if how["scheme"] == "zscore" else how for how in channels]


def _train_problems(train: list[Preprocessed], measures: list[_Measures], is_median: bool) -> Iterator[str]:
    if is_median and not np.allclose(train[0]["target_spacing"], wanted := median_spacing(train), rtol=1e-9, atol=0):
        yield f"the spacing is {train[0]['target_spacing']}, and train gives {wanted}"
    labelled = [each.labelled for each in measures if each.labelled is not None]
    for number, how in enumerate(train[0].get("normalization", ()) if len(measures) == len(train) else ()):
        if how["scheme"] == "zscore" and how.get("masked") != (np.median([each.box for each in measures]) < 3 / 4):
            yield f"train's empty borders ask for channel {number} to be z-scored over other voxels"
        if how["scheme"] == "ct":
            terms = np.mean(labelled, 0)[:, number] if labelled else np.full(6, np.nan)
            ranks = zip(terms[2::2] - _RANK_TOLERANCE, (0.005, 0.995), terms[3::2] + _RANK_TOLERANCE, strict=True)
            if not (_is_standard(terms, how) and all(below <= share <= up_to for below, share, up_to in ranks)):
                yield f"the CT statistics of channel {number} are not those of train's labelled voxels"
