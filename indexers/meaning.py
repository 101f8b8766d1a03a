"""What a record says, whichever container or writer it came from."""

from collections.abc import Iterable
from typing import Any

from dataprep.core.model.schema import Record
from dataprep.formats.registry import get_format
from dataprep.indexers.split import Split

CORNERS = tuple(f"object/bbox/{corner}" for corner in ("xmin", "ymin", "xmax", "ymax"))
LABEL_KEYS = ("class/label", "object/bbox/label")  # Those that count from `first_label`.
PATCH_MASK = "segmentation/class/encoded"
UNLABELLED = -1


def unprefixed(record: Record) -> Record:
    """TFRecord's keys are OFRecord's with `image/` in front."""
    return {key.removeprefix("image/"): value for key, value in record.items()}


def dataset_with(keys: Iterable[str]) -> str:
    """`coco`, `imagenet` or `other`, for records that have no manifest."""
    plain = {key.removeprefix("image/") for key in keys}
    if "encoded" not in plain:
        return "other"
    return "imagenet" if "class/label" in plain else "coco" if plain & {"source_id", "object/class/label"} else "other"


def dataset_of(split: Split) -> str:
    return split.manifest.dataset if split.manifest else dataset_with(split[0] if split else ())


def first_label(format_name: str) -> int:
    """Of ImageNet."""
    return get_format(format_name).conventions.first_label


def label_of(record: Record) -> Any:
    """An unprefixed ImageNet record's label, as stored."""
    return record.get("class/label", record.get("label"))


def text_of(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def id_of(record: Record) -> str | None:
    """What tells an unprefixed record from the others of its split, as the ledger has it."""
    source_id, synset, name = (
        text_of(value) if isinstance(value := record.get(key), bytes) else ""
        for key in ("source_id", "class/synset", "filename")
    )
    return source_id or (name and f"{synset}/{name}".removeprefix("/")) or None


def patch_arrays(record: Record) -> tuple[Any, Any]:
    """An unprefixed Inria record's image as H, W, C, and its mask as H, W or None."""
    if "image" in record:
        return record["image"], record.get("mask")
    # Only TFRecord needs these.
    import numpy as np
    from imagecodecs import png_decode

    return np.atleast_3d(png_decode(record["encoded"])), png_decode(
        record[PATCH_MASK]
    ) if PATCH_MASK in record else None
