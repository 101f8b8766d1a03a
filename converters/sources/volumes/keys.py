"""Which of a file's arrays is the data, and which the label."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dataprep.converters.sources.volumes.arrays import Arrays, StoredArray, Stray
from dataprep.converters.sources.volumes.modalities import is_modality
from dataprep.converters.sources.volumes.names import DATA_WORDS, LABEL_WORDS, names_label
from dataprep.converters.sources.volumes.split_keys import splits_among
from dataprep.core.errors import BadItemError, DataError
from dataprep.core.raw.accounting import assume, leave
from dataprep.core.text import abridged

_CUSTOMARY_KEYS = {"data": (*DATA_WORDS, "nbody", "x"), "label": (*LABEL_WORDS, "hydro", "y")}
_CHOOSE = "Choose with --data-key and --label-key, or stack several as in --channels a,b."


class Picked(NamedTuple):
    """A volume's arrays. `unnamed` has the fields that neither a flag nor their key's meaning chose."""

    arrays: Arrays
    unnamed: frozenset[str]
    rest: list[StoredArray]

    def __or__(self, other: "Picked") -> "Picked":
        return Picked(self.arrays | other.arrays, self.unnamed | other.unnamed, self.rest + other.rest)


def pick_arrays(arrays: list[StoredArray], file: str, keys: dict[str, str | None]) -> Picked:
    """`keys` has the fields to look for in this file, the one it must supply first."""
    volumes = {array.key: array for array in arrays if len(array.shape) >= 3 or not array.key}
    if not volumes:
        raise BadItemError("not-a-volume", f"{file} holds no array of three or four dimensions")
    needed, picked, unnamed = next(iter(keys)), Arrays(), set[str]()
    if "" in volumes:
        return Picked({needed: volumes[""]}, frozenset(), [])
    coordinates = ("x", "y") if "z" in map(_last_word, volumes) else ()
    keys = _with_ome_keys(volumes, keys, file)
    for field, key in keys.items():
        if key is not None and key.strip("/") not in volumes:
            raise BadItemError("missing-key", f"{file} has no array {key!r}, only {abridged(volumes)}")
        if key is not None:
            picked[field] = volumes.pop(key.strip("/"))
    for field in [field for field in keys if field not in picked]:
        customary = [key for key in volumes if _last_word(key) in set(_CUSTOMARY_KEYS[field]).difference(coordinates)]
        if len(customary) == 1:
            picked[field] = volumes.pop(customary[0])
            unnamed |= {field} if _last_word(customary[0]) in ("x", "y") else set()
    if needed not in picked and len(volumes) == 1 and not (needed == "data" and names_label(min(volumes))):
        picked[needed] = volumes.popitem()[1]
        unnamed.add(needed)
    if needed not in picked or (volumes and len(picked) < len(keys) and not any(keys.values())):
        listed = abridged(array.key for array in arrays)
        hint = " If each holds the samples of a split, give --sample-axis 0." if splits_among(arrays) else ""
        raise DataError(f"It is unclear which arrays of {file} to convert: {listed}.", remedy=_CHOOSE + hint)
    taken = {array.key for array in picked.values()}
    rest = [array for array in arrays if array.key not in taken]
    return Picked({field: picked[field] for field in keys if field in picked}, frozenset(unnamed), rest)


def _with_ome_keys(volumes: dict[str, StoredArray], keys: dict[str, str | None], file: str) -> dict[str, str | None]:
    """OME-Zarr says which array is the image at full size, and which are labels. A group's key finds its largest."""
    largest = {key: array.role for key, array in volumes.items() if array.role in ("data", "label")}
    if not largest or (keys.get("data") or "").strip("/") in volumes:
        return keys
    keys = dict(keys)
    for field, key in keys.items():
        if key is None:
            own = [name for name, role in largest.items() if role == field or len(keys) == len(largest) == 1]
        else:
            own = [name for name in largest if name.rpartition("/")[0] in (key.strip("/"), f"labels/{key}")]
        if len(own) > 1 and all(array.role for array in volumes.values()):
            raise DataError(f"It is unclear which arrays of {file} to convert: {abridged(own)}.", remedy=_CHOOSE)
        is_evident = key is not None or (len(volumes) > 1 and all(array.role for array in volumes.values()))
        keys[field] = own[0] if len(own) == 1 and is_evident and key not in volumes else key
    return keys


def modality_keys(arrays: list[StoredArray], label_key: str | None) -> list[str]:
    """Those of a file that holds nothing but several modalities, and perhaps their label."""
    keys = [array.key for array in arrays if len(array.shape) >= 3 and array.key != (label_key or "").strip("/")]
    scans = [key for key in keys if not names_label(key)]
    is_one_case = len({key.rpartition("/")[0] for key in scans}) == 1
    return scans if len(scans) > 1 and is_one_case and all(is_modality(_last_word(key)) for key in scans) else []


def pick_channels(
    arrays: list[StoredArray], file: str, wanted: Sequence[str], label: dict[str, str | None]
) -> tuple[Picked, list[StoredArray]]:
    """The label, if `label` has that field and the file has one, and the arrays of the `wanted` keys."""
    volumes = {array.key: array for array in arrays if len(array.shape) >= 3}
    if absent := [key for key in wanted if key.strip("/") not in volumes]:
        problem = f"{file} lacks the channel {abridged(absent)}, and has {abridged(filter(None, volumes)) or 'no keys'}"
        raise BadItemError("missing-channel", f"{problem}; restore that, or choose those of all cases with --channels")
    members = [volumes[key.strip("/")] for key in wanted]
    others = [array for array in arrays if all(array is not member for member in members[1:])]
    return pick_arrays(others, file, {"data": members[0].key, **label}), members


def account_for_arrays(volumes: Iterable[Picked], data_is_given: bool) -> None:
    """State the choices that names left open, and list every array that is not read."""
    passed_over, guessed = dict[str, StoredArray](), list[StoredArray]()
    for arrays, unnamed, rest in volumes:
        others = [array for array in rest if len(array.shape) >= 3]
        passed_over.update((array.key, array) for array in others)
        guessed += [arrays["data"]] if "data" in unnamed else []
        for field in sorted(unnamed):
            array = arrays[field]
            if any(each.name == array.name and each is not array for each in (*arrays.values(), *others)):
                assume(field, f"these arrays are the {field}", f"--{field}-key", [array.title])
        for array in rest:
            if isinstance(array, Stray):
                leave([array.title], "They are no arrays. A link may lead nowhere, or metadata be missing.", "members")
            elif array.role == "overview":
                leave([array.title], "They are smaller copies in a pyramid.", "arrays", asked=True)
            elif "label" not in arrays and (names_label(array.key) or _last_word(array.key) == "y"):
                reason = "They look like labels. A label must cover its volume, and --label-key chooses one."
                leave([array.title], reason, "arrays")
            else:
                reason = "They are neither data nor label. --data-key, --channels and --label-key choose those."
                leave([array.title], reason, "arrays", asked=data_is_given)
    for array in guessed:
        if other := passed_over.get(array.key):
            problem = f"{array.title} would be taken for the data, while {other.title} would be left out."
            raise DataError(problem, remedy=_CHOOSE)


def _last_word(key: str) -> str:
    return key.rpartition("/")[2].lower()
