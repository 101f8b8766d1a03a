"""What describes a dataset: Ultralytics' YAML, Darknet's `.data` file, or only a list of classes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from dataprep.converters.sources.coco.values import meaning
from dataprep.converters.sources.sidecars.class_lists import agreed_class_list, read_class_list
from dataprep.converters.sources.sidecars.members import read_lines
from dataprep.converters.sources.sidecars.pairing import folder_of
from dataprep.converters.sources.yolo.paths import Paths
from dataprep.core.errors import DataError
from dataprep.core.limits import MAX_CLASS_NUMBER, MAX_KEYPOINTS
from dataprep.core.model.splits import canonical_split
from dataprep.core.raw.accounting import leave, use
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.textfiles import PADDING, decode_text, read_whole
from dataprep.core.raw.tree import Tree
from dataprep.core.raw.yamlfiles import Value, parse_yaml
from dataprep.core.text import abridged

_SPLITS = ("train", "val", "test", "minival")
_READ = {"path", "names", "nc", "kpt_shape", "kpt_names", "flip_idx"}
# These hold nothing of the dataset. `download` is a script, which is never run.
_CUSTOMARY = {"download", "roboflow", "license", "channels", "backup", "eval"}
_NOTHING = ("", "~", "null", "Null", "NULL", "None")
_YAML_SIGN = re.compile(rb"""\b(names|nc)["']?\s*:""")
_NETWORK_SIGN = re.compile(rb"\bbackbone\s*:")
_DARKNET_SIGN = re.compile(rb"(?m)^\W*(classes|names)\s*=")
_CLASS_LIST = re.compile(r"(?i)(^|/)((classes|labels|names)\.txt|[^/]*\.names|_darknet\.labels)$")
_HEAD_BYTES = 1 << 20


@dataclass
class Config:
    """`names` is by class number. `splits` has each split's folders and lists as written, relative to `root`."""

    file: str = ""
    root: str = ""
    splits: dict[str, list[str]] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)
    class_lists: list[str] = field(default_factory=list)
    kpt_shape: tuple[int, int] | None = None
    kpt_names: dict[int, list[str]] = field(default_factory=dict)
    flip_idx: list[int] = field(default_factory=list)


def load_config(tree: Tree, paths: Paths, given: Blob | None, encoding: str | None) -> Config:
    blob = given or _find(tree)
    lists = [tree[name] for name in sorted(filter(_CLASS_LIST.search, tree))]
    config, count = Config(), None
    if blob and blob.name.lower().endswith((".yaml", ".yml", ".data")):
        keys = _darknet_keys(blob, encoding) if blob.name.lower().endswith(".data") else _yaml_keys(blob, encoding)
        keys = {key: value for key, value in keys.items() if value not in _NOTHING}
        config, count = _config_of(blob.name, keys), keys.get("nc")
        use([blob.name])
        if isinstance(names := keys.get("names"), str):
            if (found := paths.find(names, folder_of(blob.name), tree.__contains__, config.root)) is None:
                raise _wrong(blob.name, f"names is {names!r:.80}, which is neither a list nor a file under RAW")
            blob = tree[found]
        else:
            blob = None
    if blob:
        lists = [blob, *(each for each in lists if each.name != blob.name)]
    if lists and not config.names:
        deciding = lists[:1] if blob else lists
        config.names = dict(enumerate(agreed_class_list(deciding, encoding)))
    config.class_lists = [each.name for each in lists if _agrees(each, config.names, encoding)]
    use(config.class_lists)
    leave((each.name for each in lists), "It lists other classes than the ones that are used.")
    if count is not None:
        _check_count(config, count)
    return config


def keypoint_shape(values: object) -> tuple[int, int] | None:
    """Points and values per point, or None if they are no such thing."""
    match list(map(meaning, values)) if isinstance(values, list | tuple) else None:
        case [int(points), int(dims)] if 0 < points <= MAX_KEYPOINTS and dims in (2, 3):
            return points, dims
    return None


def _find(tree: Tree) -> Blob | None:
    def having(sign: re.Pattern[bytes], *suffixes: str) -> dict[str, bytes]:
        names = sorted(name for name in tree if name.lower().endswith(suffixes))
        heads = {name: tree[name].head(_HEAD_BYTES).replace(b"\0", b"") for name in names}  # UTF-16 too.
        return {name: head for name, head in heads.items() if sign.search(head) and not _NETWORK_SIGN.search(head)}

    found = having(_YAML_SIGN, ".yaml", ".yml") or having(_DARKNET_SIGN, ".data")
    if len(found) > 1:
        raise DataError(
            f"Several files describe a dataset: {abridged(found)}.", remedy="Choose one with --annotations FILE."
        )
    return tree[min(found)] if found else None


def _yaml_keys(blob: Blob, encoding: str | None) -> dict[str, Value]:
    keys = parse_yaml(decode_text(read_whole(blob), blob.name, encoding).rstrip("\x1a\0"), blob.name)
    if not isinstance(keys, dict):
        raise _wrong(blob.name, "it is not a mapping with keys such as train and names")
    return keys


def _darknet_keys(blob: Blob, encoding: str | None) -> dict[str, Value]:
    keys: dict[str, Value] = {}
    for number, line in read_lines(blob, encoding):
        if not line.startswith(("#", ";")):
            key, equals, value = (part.strip(PADDING + "\t") for part in line.partition("="))
            key = "nc" if key == "classes" else key
            if not equals or key in keys:
                raise _wrong(
                    f"{blob.name}, line {number:,}", "the key is repeated" if equals else "it is not key = value"
                )
            keys[key] = value
    return keys


def _config_of(file: str, keys: Mapping[str, Value]) -> Config:
    if not isinstance(root := keys.get("path", ""), str):
        raise _wrong(file, "path is not one folder")
    config = Config(file, root)
    for key, value in keys.items():
        if (split := canonical_split(key)) in _SPLITS and value:
            config.splits.setdefault(split, []).extend(_texts(file, key, [value] if isinstance(value, str) else value))
    unread = (key for key in keys if key not in _READ | _CUSTOMARY and canonical_split(key) not in _SPLITS)
    leave(unread, f"{file} has them, and they are not read.", "keys")

    if not isinstance(names := keys.get("names", ""), str):
        numbers = [meaning(key) for key in names] if isinstance(names, dict) else list(range(len(names)))
        whole = [each for each in numbers if isinstance(each, int) and 0 <= each < MAX_CLASS_NUMBER]
        if len(set(whole)) < len(numbers):
            raise _wrong(file, f"the keys of names are not different whole numbers from 0 to {MAX_CLASS_NUMBER - 1:,}")
        texts = _texts(file, "names", list(names.values()) if isinstance(names, dict) else names)
        config.names = dict(sorted(zip(whole, texts, strict=True)))
    if "kpt_shape" in keys:
        config.kpt_shape = keypoint_shape(keys["kpt_shape"])
        if config.kpt_shape is None:
            raise _wrong(file, f"kpt_shape is not [points, 2 or 3], with up to {MAX_KEYPOINTS:,} points")
    order = list(map(meaning, _texts(file, "flip_idx", keys.get("flip_idx", []))))
    config.flip_idx = [each for each in order if isinstance(each, int) and 0 <= each < len(order)]
    if len(config.flip_idx) < len(order):
        raise _wrong(file, "flip_idx is not a list of the points' numbers")
    config.kpt_names = _keypoint_names(file, keys.get("kpt_names", {}), config.names)
    return config


def _keypoint_names(file: str, given: Value, classes: dict[int, str]) -> dict[int, list[str]]:
    """By class number or name. One list serves every class."""
    if not isinstance(given, dict):
        return dict.fromkeys(classes, _texts(file, "kpt_names", given))
    numbers = {name: number for number, name in classes.items()} | {str(number): number for number in classes}
    if unknown := [key for key in given if key not in numbers]:
        raise _wrong(file, f"kpt_names has {abridged(unknown, 3)}, and names does not")
    return {numbers[key]: _texts(file, "kpt_names", names) for key, names in given.items()}


def _texts(file: str, key: str, values: Value) -> list[str]:
    if not isinstance(values, list) or not all(isinstance(each, str) and each for each in values):
        raise _wrong(file, f"{key} is not a plain list, or has an empty entry")
    return [str(each).encode(errors="backslashreplace").decode() for each in values]


def _check_count(config: Config, given: Value) -> None:
    count = meaning(given)
    if not isinstance(count, int) or not 0 < count <= MAX_CLASS_NUMBER:
        raise _wrong(config.file, f"the number of classes is not from 1 to {MAX_CLASS_NUMBER:,}")
    if not config.names:
        config.names = {number: f"class_{number}" for number in range(count)}
    elif count not in (len(config.names), max(config.names) + 1):
        names = abridged(map(repr, config.names.values()))
        raise _wrong(config.file, f"it counts {count:,} classes, and {len(config.names):,} are named: {names}")


def _agrees(blob: Blob, names: dict[int, str], encoding: str | None) -> bool:
    try:
        return all(names.get(number) == name for number, name in enumerate(read_class_list(blob, encoding)))
    except DataError:
        return False


def _wrong(where: str, problem: str) -> DataError:
    return DataError(f"{where}: {problem}.", remedy="Correct it, or name another file with --annotations.")
