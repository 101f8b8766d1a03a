"""A file of samples whose keys name splits, as MedMNIST's `train_images` and `val_images` do."""

import re
from collections.abc import Iterable

from dataprep.converters.sources.volumes.arrays import StoredArray
from dataprep.core.model.splits import split_in_name, split_order


def splits_among(arrays: Iterable[StoredArray]) -> list[str]:
    """None unless every array of samples names one."""
    named = [split_in_name(array.key) for array in arrays if len(array.shape) > 3]
    return sorted(set(filter(None, named)), key=split_order) if all(named) else []


def without_split(key: str) -> str:
    """`train_images` and `train/images` give `images`."""
    words = (word for word in re.finditer("[A-Za-z]+", key) if split_in_name(word[0]))
    if (word := next(words, None)) is None:
        return key
    before, after = key[: word.start()], key[word.end() :]
    return (before + after[1:] if after and after[0] in "-_./" else before.rstrip("-_./") + after) or "data"
