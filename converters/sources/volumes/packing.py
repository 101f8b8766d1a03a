"""`--pack`: volumes of one shape, stacked in shards like any other records."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from dataprep.converters.pipeline.source import Candidate, Listing, Request, SplitListing
from dataprep.converters.sources.volumes.blocks import Oriented
from dataprep.converters.sources.volumes.cases import Cases, SplitCases, rejection, require_volumes
from dataprep.converters.sources.volumes.grids import unit_name
from dataprep.converters.sources.volumes.packed_builder import Case, PackedBuilder, PackedItem, record_bytes
from dataprep.converters.sources.volumes.placement import affine_of, origin_of, spacing_of
from dataprep.converters.sources.volumes.samples import SampleStage, stages_of, views_of
from dataprep.converters.sources.volumes.science import TargetsBySplit, reject, sample_count
from dataprep.converters.sources.volumes.subjects import warn_of_shared_subjects
from dataprep.converters.sources.volumes.targets import (
    Targets,
    check_finite,
    target_field,
    target_statistics,
    usual_shape,
)
from dataprep.core import limits
from dataprep.core.errors import BadItemError, DataError, UsageError
from dataprep.core.model.ledger import LedgerEntry, describe_skip
from dataprep.core.model.manifest import CUT_FROM
from dataprep.core.model.schema import Field, Schema
from dataprep.core.model.statistics import MOST_CLASSES, Statistics
from dataprep.core.raw.tree import file_blob
from dataprep.core.text import counted, format_size

_log = logging.getLogger("dataprep")
_MANY_VOLUMES, _SMALL_VOLUME_BYTES = 1000, 4 << 20


def list_packed(cases: Cases, targets: TargetsBySplit, has_samples: bool, request: Request) -> Listing:
    items, rejected = {}, {}
    for name, split in cases.splits.items():
        _keep_one_shape(name, split)
        for entry in split.rejected if has_samples else ():
            entry.skipped = {"files": 1}  # How many samples it holds may not be known.
        items[name], rejected[name] = list(_items(split, targets[name], split.rejected)), split.rejected
        if not items[name]:
            raise DataError(f"No volume of {name} is usable:", map(describe_skip, split.rejected))
    fields = {name: target_field(next(iter(own.values())).rows) for name, own in targets.items() if own}
    train = next(iter(cases.splits))  # The first, wherever a part is held out of it.
    divided = request.divide(items, _Describer(fields.get(train), items[train]))
    if request.hold_out:
        warn_of_shared_subjects({name: [item.source for item in own] for name, own in divided.items()})
    stages: dict[str, list[SampleStage]] = {}
    listings = []
    for name, own in divided.items():
        origin = name if name in cases.splits else train
        listing = _listing(name, own, fields.get(origin), rejected.get(name, []), request)
        listing.stages = list(_stages(own, stages, request))
        listing.details |= cases.splits[origin].details | ({} if origin == name else {CUT_FROM: origin})
        listings.append(listing)
    return Listing(cases.classes, listings)


def suggest_packing(cases: Cases) -> None:
    """It is only logged: the output is sound as it is, so its manifest and `--strict` have nothing to add."""
    for name, split in cases.splits.items():
        if len(split.volumes) >= _MANY_VOLUMES and len(set(map(_shapes, split.volumes.values()))) == 1:
            fields = next(iter(split.volumes.values()))
            if record_bytes(fields) <= _SMALL_VOLUME_BYTES:
                _log.warning(
                    "The %s of %s are small and of one shape, and will take %s. With --pack they share a few shards, "
                    "and VolumeReader gives each of them once per epoch.",
                    counted(len(split.volumes), "volumes"),
                    name,
                    counted(2 * len(fields) * len(split.volumes), "files"),
                )
                return


def _shapes(fields: dict[str, Oriented]) -> tuple[tuple[int, ...], ...]:
    return tuple(each.shape for each in fields.values())


def _keep_one_shape(name: str, split: SplitCases) -> None:
    shapes = {volume: _shapes(fields) for volume, fields in split.volumes.items()}
    remedy = "Only volumes of one shape can be packed. Leave out --pack, or convert each shape by itself."
    usual = usual_shape(dict(shapes), f"volumes of {name}", remedy)
    for volume, own in shapes.items():
        if own != usual:
            own_text, usual_text = (" and ".join(map(str, each)) for each in (own, usual))
            problem = f"it has the shape {own_text}, and cannot be packed with volumes of {usual_text}"
            reject(split, volume, BadItemError("other-shape", problem))
    require_volumes(name, split.volumes, split.rejected)
    if (size := record_bytes(next(iter(split.volumes.values())))) > limits.MAX_WHOLE_ARRAY_BYTES:
        raise UsageError(
            f"Each volume of {name} has {format_size(size)}, over the limit of "
            f"{format_size(limits.MAX_WHOLE_ARRAY_BYTES)} for one that is packed, and so read whole.",
            remedy="Save each volume in a file of its own, and leave out --pack and --sample-axis.",
        )


def _items(split: SplitCases, targets: dict[str, Targets], rejected: list[LedgerEntry]) -> Iterator[PackedItem]:
    size = record_bytes(next(iter(split.volumes.values())))
    for name, fields in split.volumes.items():
        own, count = targets.get(name), sample_count(fields)
        case = Case(fields, _details(fields, own), size + (own.rows[:1].nbytes if own else 0))
        for row in range(count or 1):
            volume = name if count is None else f"{name}/{row}"
            try:
                if own:
                    check_finite(own.rows[row], f"in row {row:,} of {own.array.title}")
            except BadItemError as error:
                rejected.append(rejection(volume, fields["data"].array.name, error))
            else:
                yield PackedItem(volume, case, count and row, own.rows[row].tobytes() if own else b"")


def _details(fields: dict[str, Oriented], target: Targets | None) -> dict[str, object]:
    details = {
        "sources": {name: origin_of(each) for name, each in fields.items()},
        "target": target and target.origin,
        "affine": affine_of(fields["data"]),
        "spacing": spacing_of(fields["data"]),
        "unit": unit_name(fields["data"].array.grid),
    }
    return {key: value for key, value in details.items() if value}


class _Describer:
    """For the hold-out. Where a target is one whole number, each class gets its share."""

    def __init__(self, target: Field | None, items: list[PackedItem]) -> None:
        is_class = target and "int" in target.dtype and target.shape in ((), (1,))
        is_class = is_class and len({item.target for item in items}) <= MOST_CLASSES
        self._dtype = target.dtype if target and is_class else None

    def __call__(self, item: PackedItem) -> Candidate:
        classes = frozenset(map(str, np.frombuffer(item.target, self._dtype).tolist() if self._dtype else ()))
        if item.sample is not None:
            return Candidate(item.source, None, classes, f"/{item.sample}")
        path = item.case.fields["data"].array.path
        return Candidate(item.source, file_blob(path) if path.is_file() else None, classes)


def _stages(items: list[PackedItem], known: dict[str, list[SampleStage]], request: Request) -> Iterator[SampleStage]:
    """An array that two splits draw on has the same stages in both."""
    for case in {id(item.case): item.case for item in items if item.sample is not None}.values():
        for view in (view for each in case.fields.values() for view in views_of(each)):
            yield from known.setdefault(view.title, stages_of(view, request.scratch))


def _listing(
    name: str, items: list[PackedItem], target: Field | None, rejected: list[LedgerEntry], request: Request
) -> SplitListing:
    first = items[0].case.fields
    arrays = [Field(key, each.dtype, each.shape, "D, H, W, C") for key, each in first.items()]
    names = Field("volume", f"S{max(len(item.id.encode()) for item in items)}", meaning="its name")
    found = Counter({"volumes": len(items)})
    for entry in rejected:
        found.update(entry.skipped)
    has_spacing = any("spacing" in item.case.details for item in items)
    spacing = (
        [Field("spacing", "float64", (3,), "along D, H and W, or zeros if it is not known")] if has_spacing else []
    )
    schema = Schema((*arrays, *([target] if target else []), *spacing, names))
    builder = PackedBuilder(target, has_spacing, request.scratch)
    listing = SplitListing(name, schema, builder, items, dict(found), rejected)
    listing.details["keys"] = {key: each.array.key for key, each in first.items()}
    if target:
        listing.measure = partial(_measure, target.dtype)
        listing.statistics = listing.measure(items)
    return listing


def _measure(dtype: str, items: Sequence[PackedItem]) -> dict[str, Statistics]:
    return target_statistics(np.frombuffer(b"".join(item.target for item in items), dtype).reshape(len(items), -1))
