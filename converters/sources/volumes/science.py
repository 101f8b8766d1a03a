"""Finding cases that hold many samples, or have a target."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from dataprep.converters.pipeline.source import Request
from dataprep.converters.sources.volumes.arrays import StoredArray
from dataprep.converters.sources.volumes.blocks import Oriented
from dataprep.converters.sources.volumes.cases import CaseFinder, Cases, Headers, SplitCases, rejection, require_volumes
from dataprep.converters.sources.volumes.sample_headers import HeaderSorter, SplitHeaders
from dataprep.converters.sources.volumes.samples import views_of, whole_of, with_own_keys
from dataprep.converters.sources.volumes.sizes import check_size
from dataprep.converters.sources.volumes.target_files import TargetFiles
from dataprep.converters.sources.volumes.target_tables import TableTarget
from dataprep.converters.sources.volumes.target_values import read_targets, rows_of
from dataprep.converters.sources.volumes.targets import TargetChoice, Targets, check_finite, common_type, usual_shape
from dataprep.core.errors import BadItemError, DataError, UsageError, require_whole
from dataprep.core.model.arrays import Array
from dataprep.core.model.ledger import Note
from dataprep.core.text import abridged, storable

TargetsBySplit = dict[str, dict[str, Targets]]

_NOT_PACKED = ("block", "orient", "spacing", "normalize")


class ScienceOptions(NamedTuple):
    pack: bool = False
    sample_axis: int | None = None
    target_key: str | None = None
    target_files: str | None = None

    @property
    def packs(self) -> bool:
        return self.pack or self.sample_axis is not None

    def check(self, others: Mapping[str, object]) -> None:
        """`others` are the rest of the command's options."""
        if self.sample_axis is not None:
            require_whole("sample_axis", self.sample_axis, -5, 4)
        if self.packs and (given := [f"--{name}" for name in _NOT_PACKED if others.get(name) is not None]):
            own = "--pack" if self.sample_axis is None else "--sample-axis"
            raise UsageError(
                f"{own} stores small volumes whole and as they are, so it cannot be combined with {given[0]}.",
                remedy=f"Leave out {given[0]}. Or leave out {own}, with each volume in a file of its own.",
            )


def find_cases(finder: CaseFinder, options: ScienceOptions, request: Request) -> tuple[Cases, TargetsBySplit]:
    """Where the volumes will be packed, nothing is held out yet. A split has targets for all its cases, or none."""
    if options == ScienceOptions():
        return finder.find(finder.headers(request)), {}
    has_samples = options.sample_axis is not None
    listed = replace(
        request, splits=() if has_samples else request.splits, hold_out=None if options.packs else request.hold_out
    )
    key = None if options.target_key == "none" else options.target_key
    choice = TargetChoice(key, options.packs and options.target_key is None, 3 + has_samples)
    keys = frozenset(filter(None, (finder.data_key, finder.label_key, key)))
    glob, encoding = options.target_files, finder.layout.encoding
    files = None if glob is None else TargetFiles(request, glob, key, has_samples, encoding)
    sorter = HeaderSorter(options.sample_axis, choice, files, keys)
    headers = sorter.sort(replace(finder, target_files=options.target_files).headers(listed), request)
    if key is not None and files is None and not any(each.targets for each in headers.values()):
        _refuse_key(key, choice, headers)
    if files and any(files.orphans.values()) and not any(each.targets for each in headers.values()):
        _refuse_files(files.glob, headers)
    cases = finder.find({name: Headers(each.pairs, each.contents) for name, each in headers.items()})

    targets: TargetsBySplit = {}
    for name, split in cases.splits.items():
        for fields in split.volumes.values() if has_samples else ():
            fields.update({field: with_own_keys(each) for field, each in fields.items()})
        targets[name] = _targets(split, headers[name], options.sample_axis, request)
        for file in headers[name].orphans:
            orphan = BadItemError(
                "missing-partner", "this target has no volume of the same name, nor a column that names one"
            )
            split.rejected.append(rejection(storable(file), file, orphan))
        cases.splits[name] = split._replace(found=split.found + len(headers[name].orphans))
    _bring_to_one_form(cases, targets)
    for name, split in cases.splits.items():
        require_volumes(name, split.volumes, split.rejected)
    return cases, targets


def sample_count(fields: dict[str, Oriented]) -> int | None:
    """None for a case that is one volume."""
    views = views_of(fields["data"])
    return views[0].count if views else None


def reject(split: SplitCases, name: str, error: BadItemError) -> None:
    split.rejected.append(rejection(name, split.volumes.pop(name)["data"].array.name, error))


def _refuse_key(key: str, choice: TargetChoice, headers: dict[str, SplitHeaders]) -> None:
    listed = (arrays for each in headers.values() for arrays in each.contents.values() if isinstance(arrays, list))
    known = abridged(sorted({array.key for arrays in listed for array in choice.small(arrays)} - {""}))
    hint = "Attributes are not read. If the targets have files of their own, give --target-files."
    raise UsageError(
        f"--target-key {key!r} is the key of no array that is smaller than a volume.",
        remedy=f"The small arrays are {known}." if known else hint,
    )


def _refuse_files(glob: str, headers: dict[str, SplitHeaders]) -> None:
    """Skipping them all would leave a dataset with no targets."""
    names = abridged((pair.name for each in headers.values() for pair in each.pairs), 3)
    raise DataError(
        f"What --target-files {glob!r} chooses has no volume of the same name, nor a column that names one.",
        remedy=f"The volumes are {names}. Name each file after its volume, or give a table a column id of those names.",
    )


def _targets(split: SplitCases, headers: SplitHeaders, axis: int | None, request: Request) -> dict[str, Targets]:
    arrays = {name: each for name, each in headers.targets.items() if isinstance(each, StoredArray)}
    unread = {name: each for name, each in arrays.items() if not isinstance(each, TableTarget)}
    read = request.map_in_parallel(read_targets, list(unread.values()), "Reading targets")
    values: dict[str, Array | Note] = dict(zip(unread, read, strict=True))
    values |= {name: each.values for name, each in arrays.items() if isinstance(each, TableTarget)}
    values |= {name: each for name, each in headers.targets.items() if isinstance(each, Note)}
    targets = {}
    for name, fields in list(split.volumes.items()):
        try:
            _check_samples(fields)
            if isinstance(own := values.get(name), Note):
                raise BadItemError(own.reason, own.detail)
            if own is None and values:
                raise BadItemError("missing-partner", f"it has no target, and {next(iter(values))} has one")
            if own is not None:
                rows = rows_of(own, arrays[name].title, sample_count(fields), bool(axis) and name in unread)
                if axis is None:  # Among samples, it costs only its own.
                    check_finite(rows[0], arrays[name].title)
                targets[name] = Targets(arrays[name], rows)
        except BadItemError as error:
            reject(split, name, error)
    return targets


def _check_samples(fields: dict[str, Oriented]) -> None:
    views = [(view, each.axes) for each in fields.values() for view in views_of(each)]
    if len({view.count for view, _ in views}) > 1:
        counts = ", and ".join(f"{view.count:,} in {view.title}" for view, _ in views)
        raise BadItemError("size-mismatch", f"the sample axis counts {counts}")
    wholes = [whole_of(view, axes) for view, axes in views]
    if len({whole.axes.replace("C", "") for whole in wholes}) > 1:
        shapes = ", and ".join(f"{whole.array.title} has the shape {whole.array.shape}" for whole in wholes)
        problem = f"{shapes}, so the channels shift the sample axis in one of them"
        raise BadItemError("size-mismatch", f"{problem}; count --sample-axis from the other end")
    if wholes:
        check_size(wholes)


def _bring_to_one_form(cases: Cases, targets: TargetsBySplit) -> None:
    """A model has one head, so all splits share the shape and the type."""
    every = [(split, name, each) for split, own in targets.items() for name, each in own.items()]
    if not every:
        return
    _require_same_columns(each.array for *_, each in every)
    shapes = {each.array.title: (each.rows.shape[1:],) for *_, each in every}
    (shape,) = usual_shape(shapes, "targets", "Save as many numbers for each volume.")
    for split, name, each in every:
        if each.rows.shape[1:] != shape:
            problem = f"its target {each.array.title} has the shape {each.rows.shape[1:]}, and most have {shape}"
            reject(cases.splits[split], name, BadItemError("other-shape", problem))
            del targets[split][name]
    dtype = common_type(each for own in targets.values() for each in own.values())
    for own in targets.values():
        own.update({name: each._replace(rows=each.rows.astype(dtype)) for name, each in own.items()})


def _require_same_columns(arrays: Iterable[StoredArray]) -> None:
    tables = (each for each in arrays if isinstance(each, TableTarget) and each.words)
    kinds = {tuple(map(str.casefold, each.words)): each for each in tables}
    if len(kinds) > 1:
        listed = (storable(f"{each.name} has {abridged(each.words, 8)}") for each in kinds.values())
        remedy = "Give them the same names in the same order, or choose columns with --target-key."
        raise DataError("The targets are not the same quantities:", listed, remedy)
