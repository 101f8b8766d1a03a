"""From the cases as found to the cases as they will be stored, with the figures that the training split decides."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from dataprep.converters.pipeline.source import Request
from dataprep.converters.sources.volumes.blocks import Oriented
from dataprep.converters.sources.volumes.cases import Cases, SplitCases, rejection
from dataprep.converters.sources.volumes.placement import affine_of, spacing_of
from dataprep.converters.sources.volumes.preprocessing import geometry, intensities
from dataprep.converters.sources.volumes.preprocessing.arrays import NewValues, preprocessed
from dataprep.converters.sources.volumes.preprocessing.options import Scheme, Steps
from dataprep.converters.sources.volumes.preprocessing.survey import Survey, SurveyTask
from dataprep.core.errors import BadItemError, DataError
from dataprep.core.imaging.regridding import Axis
from dataprep.core.model.ledger import Note, describe_skip
from dataprep.core.model.splits import match_split
from dataprep.core.raw.accounting import Accountant, accounting, warn
from dataprep.kinds.volumes import Preprocessed


@dataclass
class _Case:
    split: str
    name: str
    fields: dict[str, Oriented]
    turned: geometry.Turned = field(init=False)
    axes: list[Axis] = field(init=False)
    task: SurveyTask = field(init=False)
    survey: Survey | None = None

    @property
    def data(self) -> Oriented:
        return self.fields["data"]


def _preprocessed_before(request: Request) -> Preprocessed | None:
    """Appended volumes get the figures of the old ones, or one model could not take both."""
    splits = request.earlier.manifest.splits.values() if request.earlier else ()
    return next((each.get("preprocessed") for split in splits for each in split.details["volumes"].values()), None)


class Preprocessor:
    """Replaces the fields of `cases` by preprocessed ones, and moves what cannot be done among the rejected."""

    def __init__(self, steps: Steps, request: Request, cases: Cases, find: Callable[[Request], Cases]) -> None:
        self._steps, self._request, self._splits = steps, request, dict(cases.splits)
        self._train = match_split("train", cases.splits) or "train"
        self._earlier = _preprocessed_before(request)
        if steps.need_train and not self._earlier and self._train not in self._splits:
            self._splits[self._train] = self._unconverted_train(find)
        self._cases = [_Case(split, *each) for split, own in self._splits.items() for each in own.volumes.items()]

    def run(self) -> None:
        for case in self._cases:
            with self._rejecting(case):
                case.turned = geometry.turned(case.data, self._steps)
        self._drop_rejected()
        target = self._target_spacing()
        for case in self._cases:
            with self._rejecting(case):
                case.axes = geometry.resampled_axes(case.turned, target, case.data.shape[3])
        self._drop_rejected()
        figures = self._survey() if self._steps.changes_values else None
        for case in self._cases:
            self._apply(case, target, figures)

    def _unconverted_train(self, find: Callable[[Request], Cases]) -> SplitCases:
        try:
            with accounting(Accountant()):  # None of it is converted, so none of it is reported.
                [train] = find(replace(self._request, splits=("train",))).splits.values()
        except DataError as error:
            raise DataError(
                f"The statistics for {' and '.join(self._steps.need_train)} come from train, which cannot be read:",
                [error.message, *error.problems],
                "Put these volumes beside those of train, and choose them with --split.",
            ) from None
        return train

    @contextmanager
    def _rejecting(self, case: _Case) -> Iterator[None]:
        try:
            yield
        except BadItemError as error:
            split = self._splits[case.split]
            split.rejected.append(rejection(case.name, split.volumes.pop(case.name)["data"].array.name, error))

    def _drop_rejected(self) -> None:
        for name, split in self._splits.items():
            if not split.volumes:
                raise DataError(f"No volume of {name} is usable:", map(describe_skip, split.rejected))
        self._cases = [case for case in self._cases if case.name in self._splits[case.split].volumes]

    def _target_spacing(self) -> Sequence[float] | None:
        if (target := self._steps.spacing) is None:
            return None
        scans = [case.data for case in self._cases]
        units = {scan.array.grid.unit: scan.array.title for scan in scans if scan.array.grid and scan.array.grid.unit}
        if len(units) > 1:
            problems = (f"{title} counts in steps of {unit / 1000:g} mm" for unit, title in units.items())
            raise DataError("--spacing needs one unit, and the volumes have several:", problems, "Save them in one.")
        if target == "median" and self._earlier:
            target = tuple(self._earlier["target_spacing"])
        elif target == "median":
            target = geometry.median_spacing([case.turned for case in self._cases if case.split == self._train])
        if not self._steps.orient and len(set(target)) > 1:
            turns = ((geometry.turn_to("RAS", scan), scan.array.title) for scan in scans)
            if len(orders := {tuple(turn.order): title for turn, title in turns if turn}) > 1:
                first, second, *_ = orders.values()
                warn(
                    f"{first} and {second} order their axes differently, so each number of the spacing goes to "
                    "another axis of the body. Add --orient RAS."
                )
        return target

    def _survey(self) -> intensities.Figures | None:
        given, cases = self._steps.normalize, self._cases
        schemes: list[Scheme] = intensities.schemes_for(given, [case.data for case in cases]) if given else []
        earlier = self._earlier["normalization"] if self._earlier and given else None
        if earlier and len(earlier) == len(schemes):
            schemes = [how["scheme"] for how in earlier]
        needs_ranks = "ct" in schemes and not earlier
        quantiles = intensities.quantile_count(len(self._splits[self._train].volumes)) if needs_ranks else 0
        for case in cases:
            coarse = next((number for number, axis in enumerate(case.axes) if axis.is_coarse), None)
            own_quantiles = quantiles if case.split == self._train else 0
            case.task = SurveyTask(case.fields, case.turned.turn, coarse, "zscore" in schemes, own_quantiles)
        self._measure(cases)
        if not schemes:
            return None
        train = [case.survey for case in self._cases if case.survey and case.split == self._train]
        figures = intensities.Figures.as_before(schemes, earlier) if earlier else intensities.Figures.of(schemes, train)
        if figures.is_masked and (rest := [case for case in self._cases if case.survey and not case.survey.body]):
            self._measure(rest, needs_body=True)
        return figures

    def _measure(self, cases: list[_Case], needs_body: bool = False) -> None:
        tasks = [replace(case.task, needs_body=needs_body) for case in cases]
        for case, survey in zip(cases, self._request.in_parallel(tasks, "Measuring"), strict=True):
            with self._rejecting(case):
                if isinstance(survey, Note):
                    raise BadItemError(survey.reason, survey.detail)
                case.survey = survey
        self._drop_rejected()

    def _apply(self, case: _Case, target: Sequence[float] | None, figures: intensities.Figures | None) -> None:
        data, turn, values = case.data, case.turned.turn, None
        done = Preprocessed(shape=list(data.shape[:3]), order=list(turn.order), flips=list(turn.flips))
        changes: dict[str, object] = {"shape": [axis.new for axis in case.axes], "preprocessed": done}
        if affine := affine_of(data):
            done["affine"], changes["affine"] = affine, geometry.stored_affine(affine, turn, case.axes)
        if spacing := spacing_of(data):
            done["spacing"] = list(spacing)
        if spacing and not affine:
            sizes = zip(case.turned.spacing, case.axes, strict=True)
            changes["spacing"] = [size * (axis.old / axis.new) for size, axis in sizes]
        if target:
            done["target_spacing"] = list(target)
        if case.survey:
            channels = figures.for_case(case.survey) if figures else [intensities.UNCHANGED] * data.shape[3]
            body = case.survey.body if figures and figures.is_masked else None
            values = NewValues(channels, intensities.bounds(case.survey, channels), body.holes if body else None)
            if figures:
                done["normalization"] = channels
        self._splits[case.split].volumes[case.name] = {
            name: preprocessed(own, turn, case.axes, values if name == "data" else None, changes)
            for name, own in case.fields.items()
        }
