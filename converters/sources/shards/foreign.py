"""Another writer's records: every file is read once, for their places, ids, keys and classes."""

import shutil
from collections import Counter
from dataclasses import dataclass
from functools import partial

import msgspec

from dataprep.converters.pipeline.source import Request, SplitListing
from dataprep.converters.sources.shards.items import RecordCopier, StoredItem
from dataprep.core.errors import DataError
from dataprep.core.execution.engines import run_stage
from dataprep.core.hashing import hexdigest
from dataprep.core.model.ledger import LEDGER_VERSION, LedgerEntry, Note, encode_entries, skipped_entry
from dataprep.core.model.manifest import is_safe_path
from dataprep.core.model.schema import Field, Schema
from dataprep.core.model.splits import RESERVED_NAMES
from dataprep.core.raw.accounting import leave, warn
from dataprep.core.storage.files import scratch_file
from dataprep.core.storage.paths import AnyPath, for_each, size_or_zero
from dataprep.core.text import abridged, counted, storable
from dataprep.formats.base import REFETCH, DamagedRecordError, locate
from dataprep.formats.compressed import inflated
from dataprep.formats.framed import join_id
from dataprep.formats.spelling import CUSTOMARY_IDS, CUSTOMARY_SCALARS
from dataprep.formats.webdataset.fields import KEY
from dataprep.indexers.streaming import RecordFile, as_features
from dataprep.kinds.inference import Survey
from dataprep.kinds.key_maps import KeyMap


@dataclass(frozen=True)
class _Inflation:
    """Records are dealt out in another order, which a compressed stream cannot give."""

    path: AnyPath
    copy: AnyPath
    size: int

    def __call__(self, hash_only: bool) -> None:
        if not hash_only:
            with self.path.open("rb") as packed, scratch_file(self.copy) as plain:
                shutil.copyfileobj(inflated(packed), plain)


def list_foreign(
    split: str, files: dict[str, RecordFile], request: Request, view: KeyMap | None
) -> tuple[SplitListing, Survey]:
    """`files` is by name under the folder."""
    if not is_safe_path(split) or split in RESERVED_NAMES:
        raise DataError(f"{split!r} cannot be a split's name.", remedy="Name the files train-*, val-* or test-*.")
    sizes = for_each(request.raw, size_or_zero, [file.path for file in files.values()])
    tasks, stages = [], []
    for (name, file), size in zip(files.items(), sizes, strict=True):
        plain = request.scratch / hexdigest(name.encode()) if file.compressed else file.path
        stages += [_Inflation(file.path, plain, size)] if file.compressed else []
        tasks.append(partial(_survey_file, file, name, plain, view))
    items, survey, rejected = list[StoredItem](), Survey(), []
    results = run_stage(request.engine, tasks, sizes, request.progress, f"Reading {split}", "bytes")
    for name, (found, part, others) in zip(map(storable, files), results, strict=True):
        leave((f"{name}/{storable(other)}" for other in others), "They belong to no sample of the tar.", "members")
        items += found
        survey.merge(part)
        if not found:
            rejected.append(skipped_entry(name, name, {}, Note("empty-shard", "it holds no record, and may be cut")))
    _tell_apart(items, split)
    fields = tuple(_as_read(field, is_typed=bool(survey.axes)) for field in survey.fields())
    if mixed := [field.name for field in fields if " or " in field.dtype]:
        raise DataError(f"These keys of {split} have more than one type: {abridged(mixed)}.", remedy=REFETCH)
    schema = Schema(fields, tuple(key for key in CUSTOMARY_IDS if key in {field.name for field in fields}))
    copier = RecordCopier(next(iter(files.values())).container.name, keeps_keys=KEY in schema.names)
    return SplitListing(split, schema, copier, items, {"records": len(items)}, rejected, {}, stages), survey


def _tell_apart(items: list[StoredItem], split: str) -> None:
    """The shuffle and subsets go by id."""
    uses = Counter[str]()
    for item in items:
        uses[item.id] += 1
        item.id += f" (copy {uses[item.id]})" if uses[item.id] > 1 else ""
    if repeats := len(items) - len(uses):
        warn(f"{counted(repeats, 'records')} of {split} have the id of an earlier one. All are kept.")


def _as_read(field: Field, is_typed: bool) -> Field:
    """`open_split` must give the same values with the schema as without."""
    shape = field.shape if is_typed or field.name in CUSTOMARY_SCALARS else (None,)
    return msgspec.structs.replace(field, shape=shape, dtype=field.dtype.replace("untyped", "bytes"))


def _survey_file(
    file: RecordFile, name: str, plain: AnyPath, view: KeyMap | None
) -> tuple[list[StoredItem], Survey, list[str]]:
    items, survey, others, container, name = [], Survey(), list[str](), file.container, storable(name)
    for number, (offset, size, payload) in enumerate(file.stored(others)):
        try:
            features = as_features(view(container.decoder(None)(payload))) if view else file.features_of(payload)
        except DamagedRecordError as error:
            raise DataError(f"{locate(file.path, number, None)}: {error}.", remedy=error.remedy or REFETCH) from None
        survey.add(features)
        values = [next(iter(features[key].values), None) for key in CUSTOMARY_IDS if key in features]
        record_id = storable(features[KEY].values[0]) if KEY in features else join_id(values) or f"{name}#{number}"
        checksum = container.checksum(payload)
        entry = LedgerEntry(
            LEDGER_VERSION, record_id, name, "written", name, number, checksum, checksum, {"records": 1}
        )
        items.append(StoredItem(record_id, encode_entries([entry]), plain, offset, size))
    return items, survey, others
