"""What timm and Hugging Face read before the tars: `_info.json`, and the header of `README.md`."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from dataprep.core.model.manifest import ClassEntry, SplitEntry
from dataprep.formats.webdataset.fields import BINARY_LABEL, KEY, Slot, has_binary_label, layout

_IMAGES = ("jpg", "jpeg", "png", "webp", "tif", "tiff", "bmp", "gif")
_UNKNOWN_TYPES = re.compile(r"(.*\.)?(json|jsn|npy|npz|mp|msg|cbor|pth|ten|tb|gz|txt|text|cls|id|wav|mp3|flac|mp4)")
_ABOUT = "These WebDataset shards were written by dataprep. `manifest.json` describes them, and has this file's hash."

Feature = dict[str, Any]


def timm_info(splits: Mapping[str, SplitEntry]) -> bytes:
    entries = {
        name: {
            "name": name,
            "num_samples": split.records,
            "filenames": [shard.files[0] for shard in split.shards],
            "shard_lengths": [shard.records for shard in split.shards],
        }
        for name, split in splits.items()
    }
    return json.dumps({"splits": entries}, indent=1).encode() + b"\n"


def hub_card(splits: Mapping[str, SplitEntry], classes: Sequence[ClassEntry]) -> bytes:
    """Left to itself, Hugging Face takes side files for shards, and types each key by five samples.

    The header is JSON, which is YAML too, so that its bytes depend on no library.
    """
    files = [
        {"split": re.sub(r"\W", "_", name), "path": [_literal(shard.files[0]) for shard in split.shards]}
        for name, split in splits.items()
    ]
    header: dict[str, object] = {"configs": [{"config_name": "default", "data_files": files}]}
    if features := _features(splits, classes):
        header["dataset_info"] = {"features": features}
    lines = [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in header.items()]
    text = re.sub("[\x7f-\x9f\u2028\u2029\ufffe\uffff]", lambda match: f"\\u{ord(match[0]):04x}", "\n".join(lines))
    return f"---\n{text}\n---\n\n{_ABOUT}\n".encode()


def _literal(path: str) -> str:
    return re.sub(r"([*?\[])", r"[\1]", path)


def _features(splits: Mapping[str, SplitEntry], classes: Sequence[ClassEntry]) -> list[Feature] | None:
    """None where only the files' content tells what Hugging Face will decode them to."""
    columns, shared = dict[str, Feature](), dict[str, dict[str, Feature]]()
    for split in splits.values():
        if KEY in split.schema.names:
            return None
        for slot in (slots := layout(split.schema)):
            if slot.form.startswith("json"):
                shared.setdefault(slot.member, {})[slot.field.name] = _nested(slot)
            elif (column := _column(slot)) is None:
                return None
            else:
                columns[slot.member] = column
        if has_binary_label(slots):
            columns[BINARY_LABEL] = {"dtype": "binary"}
            names = [entry.name for entry in classes]
            if names and [entry.label for entry in classes] == list(range(len(set(names)))):
                columns["cls"] = {"dtype": {"class_label": {"names": names}}}
    columns |= {member: {"struct": _named(keys)} for member, keys in shared.items()}
    return _named(columns | {key: {"dtype": "string"} for key in (KEY, "__url__")})


def _named(features: dict[str, Feature]) -> list[Feature]:
    return [{"name": name, **feature} for name, feature in features.items()]


def _column(slot: Slot) -> Feature | None:
    if slot.form == "bytes" and not _UNKNOWN_TYPES.fullmatch(slot.member):
        return {"dtype": "image" if slot.member.rpartition(".")[2] in _IMAGES else "binary"}
    is_unknown = slot.form == "bytes" or slot.member.endswith("json") or "complex" in slot.field.dtype
    return None if is_unknown else _nested(slot)


def _nested(slot: Slot) -> Feature:
    dtype = "string" if slot.field.dtype in ("bytes", "str") else slot.field.dtype
    feature: Any = dtype
    for _ in slot.field.shape:
        feature = {"list": feature}
    return feature if slot.field.shape else {"dtype": dtype}
