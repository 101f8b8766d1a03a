"""From the arrays in a case's files to its data and its label, on one grid."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from dataprep.converters.sources.volumes.arrays import StoredArray
from dataprep.converters.sources.volumes.case_files import Legend
from dataprep.converters.sources.volumes.grids import compares_origins, difference
from dataprep.converters.sources.volumes.keys import Picked, modality_keys, pick_arrays, pick_channels
from dataprep.converters.sources.volumes.label_maps import label_table, painted, relabelled
from dataprep.converters.sources.volumes.layout import Entry, Pair
from dataprep.converters.sources.volumes.modalities import in_usual_order
from dataprep.converters.sources.volumes.stacks import stacked
from dataprep.core.errors import BadItemError, UsageError
from dataprep.core.model.ledger import Note
from dataprep.core.raw.accounting import assume
from dataprep.core.text import storable

Contents = dict[Entry, list[StoredArray] | Note]

_LABEL_REMEDY = "resample one to the other, or give --label-grid ignore if only the header is wrong"
_CHANNEL_REMEDY = "resample one to the other, choose with --channels, or give --data-files '*' for a volume per file"


class Assembler:
    def __init__(
        self, data_key: str | None, label_key: str | None, channels: Sequence[str], checks_grids: bool, legend: Legend
    ) -> None:
        self._data_key, self._label_key, self._checks_grids = data_key, label_key, checks_grids
        self._chosen, self._channel_keys = channels, list[str]()
        self._highest = max((entry.label for entry in legend.classes), default=0)
        self._table = label_table(dict(legend.new_labels)) if legend.new_labels else None

    def survey(self, splits: Iterable[tuple[list[Pair], Contents]]) -> None:
        """Decide for the whole dataset which keys are channels."""
        files = [contents[pair.data] for pairs, contents in splits for pair in pairs if pair.data and not pair.channels]
        keyed = [arrays for arrays in files if isinstance(arrays, list) and any(array.key for array in arrays)]
        if self._chosen and files:
            if not keyed or self._data_key is not None:
                raise UsageError(
                    f"--channels {','.join(self._chosen)} names no word of the scans' paths.",
                    remedy="It chooses files by a word or folder such as t1 or 0000, or keys in place of --data-key.",
                )
            self._channel_keys = list(self._chosen)
        elif self._data_key is None:
            self._channel_keys = in_usual_order(
                key for arrays in keyed for key in modality_keys(arrays, self._label_key)
            )
            if keys := self._channel_keys:
                statement = f"the arrays of a file are its channels, in the order {', '.join(keys)}"
                assume("channels", statement, f"--channels {','.join(keys)}")

    def arrays_of(self, pair: Pair, contents: Contents) -> Picked:
        if pair.fault:
            raise BadItemError(pair.fault.reason, pair.fault.detail)
        if pair.data is None:
            raise BadItemError("missing-partner", f"this label has no data named {pair.name}")
        picked, members, names = self._scans(pair, pair.data, contents)
        if pair.label:
            picked |= _pick(contents, pair.label, {"label": self._label_key})
        masks = [(_pick(contents, entry, {"label": self._label_key}), label) for entry, label in pair.masks]
        labels = [each.arrays["label"] for each in (picked, *(mask for mask, _ in masks)) if "label" in each.arrays]
        for array in (*members, *labels):
            _check_array(array)
        _check_channel_grids(members)
        data = stacked(members, names) if len(members) > 1 else members[0]
        arrays = {"data": replace(data, channel_names=tuple(names)) if names and len(members) == 1 else data}
        for label in labels if self._checks_grids else ():
            _check_label_grid(data, label)
        if masks:
            arrays["label"] = painted([(mask.arrays["label"], label) for mask, label in masks], self._highest)
        elif labels:
            arrays["label"] = labels[0] if self._table is None else relabelled(labels[0], self._table)
        return Picked(arrays, picked.unnamed, picked.rest + [array for mask, _ in masks for array in mask.rest])

    def _scans(self, pair: Pair, first: Entry, contents: Contents) -> tuple[Picked, list[StoredArray], Sequence[str]]:
        """Also the arrays to stack, and the names of the channels."""
        label = {} if pair.label or pair.masks else {"label": self._label_key}
        if self._channel_keys and not pair.channels:
            picked, members = pick_channels(_arrays(contents, first), storable(first.name), self._channel_keys, label)
            return picked, members, self._channel_keys
        picked = _pick(contents, first, {"data": self._data_key, **label})
        members = [picked.arrays["data"]]
        for entry in pair.more:
            picked |= _pick(contents, entry, {"data": self._data_key})
            members.append(picked.arrays["data"])
        return picked, members, pair.channels


def _arrays(contents: Contents, entry: Entry) -> list[StoredArray]:
    if isinstance(content := contents[entry], Note):
        raise BadItemError(content.reason, content.detail)
    return content


def _pick(contents: Contents, entry: Entry, keys: dict[str, str | None]) -> Picked:
    return pick_arrays(_arrays(contents, entry), storable(entry.name), keys)


def _check_array(array: StoredArray) -> None:
    if array.dtype.kind not in "buifc":
        raise BadItemError("not-numbers", f"{array.title} holds {array.dtype} values; save it as plain numbers")
    if len(array.shape) > 4:
        problem = f"{array.title} has the shape {array.shape}, which is more than space and channels"
        raise BadItemError("not-a-volume", f"{problem}; save each moment or sample as an array of its own")
    if len(array.shape) < 3 or min(array.shape) < 1:
        raise BadItemError("not-a-volume", f"{array.title} has the shape {array.shape}, not 3 or 4 dimensions")
    if array.axis_names == "YXS":
        raise BadItemError("not-a-volume", f"{array.title} is one picture in colour, of the shape {array.shape}")
    array.require_codecs()


def _check_channel_grids(members: Sequence[StoredArray]) -> None:
    first = members[0]
    for member in members[1:]:
        if first.channels_last != member.channels_last:
            problem = f"its channels {first.title} and {member.title} are in formats that order their axes differently"
            raise BadItemError("grid-mismatch", f"{problem}; save them in one format")
        if first.grid and member.grid and (note := difference(first.grid, member.grid, first.title)):
            raise BadItemError(note.reason, f"its channel {member.title} {note.detail}; {_CHANNEL_REMEDY}")


def _check_label_grid(scan: StoredArray, label: StoredArray) -> None:
    if scan.grid and label.grid and (note := difference(scan.grid, label.grid, "the scan")):
        raise BadItemError(note.reason, f"its label {label.title} {note.detail}; {_LABEL_REMEDY}")
    if (scan.channels_last and label.axis_names) or (label.channels_last and scan.axis_names):
        statement = "these labels lie on their scans voxel by voxel, although one format counts X first and the other Z"
        assume("grid", statement, "--label-grid ignore", [label.title])
    were_compared = scan.grid and label.grid and compares_origins(scan.grid, label.grid)
    if not were_compared and scan.declared_origin != label.declared_origin:
        statement = "these labels lie on their scans voxel by voxel, although the two do not declare the same offset"
        assume("grid", statement, "--label-grid ignore", [label.title])
