"""From the headers of files to those of volumes: one sample stands for its array, and targets are set apart."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from dataprep.converters.pipeline.source import Request
from dataprep.converters.sources.volumes.arrays import StoredArray
from dataprep.converters.sources.volumes.cases import Contents, Headers
from dataprep.converters.sources.volumes.layout import Entry, Pair
from dataprep.converters.sources.volumes.names import place_of
from dataprep.converters.sources.volumes.samples import sample_view
from dataprep.converters.sources.volumes.split_keys import splits_among, without_split
from dataprep.converters.sources.volumes.target_files import TargetFile, TargetFiles
from dataprep.converters.sources.volumes.targets import PLAIN_KEYS, TargetChoice
from dataprep.core.errors import BadItemError
from dataprep.core.model.ledger import Note
from dataprep.core.model.splits import split_in_name
from dataprep.core.raw.accounting import NOT_CHOSEN, accountant, assume, leave
from dataprep.core.text import storable


@dataclass
class SplitHeaders:
    """`targets` has each case's array of targets, or why it has none. `orphans` are files of targets with no case."""

    pairs: list[Pair] = field(default_factory=list)
    contents: Contents = field(default_factory=dict)
    targets: dict[str, StoredArray | Note] = field(default_factory=dict)
    orphans: list[str] = field(default_factory=list)


class _Case(NamedTuple):
    """It `is_keyed` if its keys named the split."""

    split: str
    pair: Pair
    contents: Contents
    is_keyed: bool


@dataclass(frozen=True)
class HeaderSorter:
    """`keys` are all that the user has named."""

    sample_axis: int | None
    choice: TargetChoice
    target_files: TargetFiles | None
    keys: frozenset[str]

    def sort(self, found: dict[str, Headers], request: Request) -> dict[str, SplitHeaders]:
        """With a sample axis, `found` has all splits, and the choice among them is made here."""
        cases = {
            (split, pair.name): self._cases(split, pair, contents)
            for split, (pairs, contents) in found.items()
            for pair in pairs
        }
        named = {case.split for own in cases.values() for case in own}
        splits = {name: SplitHeaders() for name in (found if self.sample_axis is None else request.choose(named))}
        volumes = {(split, pair.name): pair.data.name for split in found for pair in found[split].pairs if pair.data}
        files = self.target_files.find(volumes, splits) if self.target_files else {}
        for split, orphans in self.target_files.orphans.items() if self.target_files else ():
            splits[split].orphans = orphans
        for place, own in cases.items():
            for case in own:
                if case.split in splits:
                    self._add(splits[case.split], case, files.get(place))
                else:
                    _leave_out(case)
        return splits

    def _cases(self, split: str, pair: Pair, contents: Contents) -> list[_Case]:
        """Several, where the path of a file of samples names no split and its keys do."""
        whole = [_Case(split, pair, contents, False)]
        if (
            self.sample_axis is None
            or pair.entries != [pair.data]
            or pair.data is None
            or any(map(split_in_name, self.keys))
        ):
            return whole
        arrays = contents[pair.data]
        if isinstance(arrays, Note) or place_of(pair.data.name).split or not (named := splits_among(arrays)):
            return whole
        strays = (each.title for each in arrays if split_in_name(each.key) not in (*named, None))
        leave(strays, "Their keys name a split that has no samples.", "arrays")
        return [
            _Case(name, pair, {pair.data: [each for each in arrays if split_in_name(each.key) in (name, None)]}, True)
            for name in named
        ]

    def _add(self, split: SplitHeaders, case: _Case, file: TargetFile | None) -> None:
        _, pair, contents, is_keyed = case
        choice = replace(self.choice, plain=without_split) if is_keyed else self.choice
        label = contents[pair.label] if pair.label else None
        if pair.label and isinstance(label, list) and self._are_targets(label):
            file, pair = (pair.label.name, label), pair._replace(label=None)
            if any(len(each.shape) == 3 for each in label):  # It might be one mask that all samples share.
                assume("target", "these arrays are the target", "--target-files", [storable(file[0])])
        target: StoredArray | Note | None = None
        if file:
            target = _in_own_file(*file, choice)
        for entry in pair.entries:
            arrays = contents[entry]
            if isinstance(arrays, list):
                if target is None and self.target_files is None and (target := choice.beside_volume(arrays)):
                    arrays = [each for each in arrays if each is not target]
                    is_plain = choice.plain(target.key).lower() in PLAIN_KEYS and len(target.shape) < 3
                    if choice.key is None and not is_plain:
                        assume("target", "these arrays are the target", "--target-key", [target.title])
                arrays = arrays if self.sample_axis is None else self._samples(arrays, entry, choice)
            split.contents[entry] = arrays
        split.pairs.append(pair)
        if target is not None:
            split.targets[pair.name] = target

    def _are_targets(self, label: list[StoredArray]) -> bool:
        """Whether a file that is named as a label holds only what is too small to cover a volume."""
        is_allowed = self.target_files is None and (self.choice.guesses or self.choice.key is not None)
        return is_allowed and bool(self.choice.small(label)) and not any(map(self._is_large, label))

    def _is_large(self, array: StoredArray) -> bool:
        return len(array.shape) >= self.choice.volume_axes

    def _samples(self, arrays: list[StoredArray], entry: Entry, choice: TargetChoice) -> list[StoredArray] | Note:
        assert self.sample_axis is not None
        if not any(map(self._is_large, arrays)):
            problem = f"{storable(entry.name)} holds no array of four or five dimensions, which --sample-axis needs"
            problem += "; if it holds targets, give --target-files"
            return Note("not-a-volume", problem)
        try:
            return [
                sample_view(each, self.sample_axis, choice.plain(each.key))
                if self._is_large(each)
                else replace(each, shape=each.shape[-2:])  # Three axes would pass for a volume.
                for each in arrays
            ]
        except BadItemError as error:
            return Note(error.reason, error.detail)


def _in_own_file(file: str, arrays: list[StoredArray] | Note, choice: TargetChoice) -> StoredArray | Note:
    if isinstance(arrays, Note):
        return arrays
    try:
        target = choice.in_own_file(arrays, file)
    except BadItemError as error:
        return Note(error.reason, error.detail)
    others = (each.title for each in arrays if each is not target)
    leave(others, "A volume has one target. --target-key chooses it.", "arrays", asked=choice.key is not None)
    return target


def _leave_out(case: _Case) -> None:
    if case.is_keyed:
        arrays = (each for own in case.contents.values() if isinstance(own, list) for each in own)
        leave((each.title for each in arrays if split_in_name(each.key)), NOT_CHOSEN, "arrays", asked=True)
    else:
        accountant().used.difference_update(names := [entry.name for entry in case.pair.entries])
        leave(names, NOT_CHOSEN, asked=True)
