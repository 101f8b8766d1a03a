"""Which axis of an array is which. Where the shapes leave that open, one guess holds for the whole dataset."""

import re
from collections.abc import Sequence

from dataprep.converters.sources.volumes.arrays import Arrays, StoredArray
from dataprep.converters.sources.volumes.keys import Picked
from dataprep.converters.sources.volumes.names import names_label
from dataprep.converters.sources.volumes.stacks import Stack
from dataprep.core.errors import DataError, UsageError
from dataprep.core.raw.accounting import assume

_CHANNEL_AXIS = {"CDHW": 0, "DHWC": 3}
_MOST_GUESSED_CHANNELS = 32
_MOST_PAIRED_CHANNELS = 8  # Fields that predict as many fields are few, such as a velocity's components.


def parse_axes(axes: str | None) -> str | None:
    if axes is None:
        return None
    letters = re.sub(r"[\s,]", "", axes).upper().translate(str.maketrans("ZYX", "DHW"))
    if sorted(letters) not in (sorted("DHW"), sorted("CDHW")):
        raise UsageError(f"axes must have D, H, W and perhaps C once each, as in CDHW or DHWC, not {axes!r}.")
    return letters


def axes_for(volumes: Sequence[Picked], given: str | None) -> list[dict[str, str]]:
    """Each array's axes."""
    orders = [given] * len(volumes) if given else _orders(volumes)
    if not given and (series := [each.arrays["data"].title for each in volumes if _may_be_series(each.arrays)]):
        assume("axes", "the last axis of scan and label holds channels, not moments or samples", "--axes", series)
    if not given and (flat := [each.arrays["data"].title for each in volumes if _lacks_depth(each.arrays["data"])]):
        assume("axes", "the axis that these files call time or channels is their depth", "--axes", flat)
    result = []
    for volume, order in zip(volumes, orders, strict=True):
        axes = {}
        for field, array in volume.arrays.items():
            own = order if given else array.declared_axes or order
            if given and isinstance(array, Stack):
                own = given.replace("C", "") + "C"
            if len(array.shape) == 3:
                axes[field] = (own or "DHW").replace("C", "")
            elif own and "C" in own:
                axes[field] = own
            else:
                raise DataError(
                    f"{array.title} has the shape {array.shape}, and it is unclear which axis holds the channels.",
                    remedy="Give --axes CDHW or --axes DHWC. If an axis counts samples, give --sample-axis.",
                )
        result.append(axes)
    return result


def _orders(volumes: Sequence[Picked]) -> list[str | None]:
    proved = [_proved_order(volume.arrays) for volume in volumes]
    evidence: dict[str, StoredArray] = {}
    for volume, order in zip(volumes, proved, strict=True):
        for array in _open_arrays(volume.arrays):
            if shown := order or _likely_order(array.shape):
                evidence.setdefault(shown, array)
    unproved = [each for each, order in zip(volumes, proved, strict=True) if not order and _open_arrays(each.arrays)]
    if not unproved or not evidence:
        return proved
    if len(evidence) > 1:
        raise DataError(
            "The volumes disagree on which axis holds the channels:",
            [f"{array.title} has the shape {array.shape}, as if {order}" for order, array in evidence.items()],
            "Give --axes CDHW or --axes DHWC. If their orders do differ, convert each kind on its own.",
        )
    [(guess, example)] = evidence.items()
    axis = _CHANNEL_AXIS[guess]
    _ask_about_samples(unproved, guess)
    if guess not in proved and any(array.shape[axis] > 1 for each in unproved for array in _open_arrays(each.arrays)):
        statement = f"the {'last' if axis else 'first'} axis holds channels, not space or samples"
        statement += f", as in {example.title} of the shape {example.shape}"
        if example.axis_names[axis : axis + 1] == "T":
            assume("axes", f"{statement}, although the file calls it time", "--axes or --sample-axis")
        else:
            assume("axes", statement, "--axes")
    return [order or guess for order in proved]


def _lacks_depth(array: StoredArray) -> bool:
    """Writers often give a plain stack's first axis another name. Nothing else could make it a volume."""
    names = array.axis_names
    return bool(set(names) & set("CST") if len(names) == 3 else "T" in names and array.declared_axes)


def _may_be_series(arrays: Arrays) -> bool:
    """NIfTI's fourth axis is also that of time, and then each moment has a label."""
    data, label = arrays["data"], arrays.get("label")
    return not isinstance(data, Stack) and bool(
        data.channels_last and label and label.shape == data.shape and data.shape[3:] not in ((), (1,))
    )


def _open_arrays(arrays: Arrays) -> list[StoredArray]:
    return [array for array in arrays.values() if len(array.shape) == 4 and not array.declared_axes]


def _proved_order(arrays: Arrays) -> str | None:
    """The order in which alone data and label cover the same space."""
    shapes = [array.shape for array in arrays.values() if len(array.shape) == 3 or not array.declared_axes]
    shapes += [array.shape[:3] for array in arrays.values() if isinstance(array, Stack)]
    spaces = {"CDHW": {shape[-3:] for shape in shapes}, "DHWC": {shape[:3] for shape in shapes}}
    fitting = [order for order, seen in spaces.items() if len(seen) == 1]
    return fitting[0] if len(fitting) == 1 else None


def _likely_order(shape: tuple[int, ...]) -> str | None:
    """An end is the channels' if it is short, and the other end could pass for a side."""
    first, *middle, last = shape
    for order, end, other in (("CDHW", first, last), ("DHWC", last, first)):
        is_side = 2 * other > min(middle) or other > _MOST_GUESSED_CHANNELS
        if is_side and end < min(*middle, other, _MOST_GUESSED_CHANNELS + 1):
            return order
    return None


def _ask_about_samples(volumes: Sequence[Picked], order: str) -> None:
    """Samples each have a label, whereas channels share one."""
    axis, paired = _CHANNEL_AXIS[order], []
    for arrays, _, rest in volumes:
        data = arrays["data"]
        if len(data.shape) < 4 or data.declared_axes or (count := data.shape[axis]) == 1:
            continue
        if (label := arrays.get("label")) and label.shape == data.shape:
            paired.append((data, label, label.dtype.kind in "biu" or count > _MOST_PAIRED_CHANNELS))
        elif not label:
            listed = (each for each in rest if names_label(each.key) or each.key.lower() == "y")
            paired += [(data, each, True) for each in listed if each.shape[:1] == (count,)]
    counts_differ = len({data.shape[axis] for data, _, _ in paired}) > 1
    if doubts := [(data, label) for data, label, is_likely in paired if is_likely or counts_differ]:
        raise DataError(
            f"It is unclear whether the {'last' if axis else 'first'} axis counts samples or channels:",
            [f"{data.title} has the shape {data.shape}, and {label.title} {label.shape}" for data, label in doubts],
            f"If they are samples, give --sample-axis {-1 if axis else 0}. If they are channels, give --axes {order}.",
        )
