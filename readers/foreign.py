"""Opening a split so that a reader finds its own keys in another writer's records."""

from dataprep.core.errors import DataError, UsageError
from dataprep.core.storage.paths import StrPath
from dataprep.indexers.opening import open_split
from dataprep.indexers.split import Split
from dataprep.kinds.cards import spread
from dataprep.kinds.key_maps import GivenKeys, KeyMap, is_tar_sample

_SAMPLED = 64


def stored_keys(split: Split) -> list[str]:
    if split.schema:
        return list(split.schema.names)
    return list(dict.fromkeys(key for position in spread(len(split), _SAMPLED) for key in split[position]))


def open_filled(path: StrPath, split: str, cache: StrPath | None, cache_limit: int | str | None) -> Split:
    opened = open_split(path, split, cache=None if cache == "memory" else cache, cache_limit=cache_limit)
    if not opened:
        raise DataError(f"The split {split} of {path} has no records.")
    return opened


def view_as_images(split: Split, key_map: GivenKeys, label_base: int | None) -> None:
    made = split.manifest
    has_our_labels = made and (not made.is_adopted or {"key_map", "label_base"} & made.options["adopted"].keys())
    if has_our_labels and label_base is not None and key_map is None:
        raise UsageError(
            f"label_base is for another writer's shards, and dataprep has numbered the labels of {split.name} itself.",
            remedy="Leave it out.",
        )
    if key_map is not None or label_base is not None:
        split._view = KeyMap.of_images(key_map, label_base, split.container.conventions, stored_keys(split))


def usual_map(split: Split, key_map: GivenKeys) -> GivenKeys:
    """Samples of another writer's tars need no map, even after `reshard` has copied them."""
    is_theirs = split.manifest is None or split.manifest.is_adopted
    if key_map is None and is_theirs and len(split):
        return "webdataset" if is_tar_sample(split.schema.names if split.schema else split[0]) else None
    return key_map
