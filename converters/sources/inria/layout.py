"""Pairing tiles with their masks by name, and dividing them into splits."""

import os
import re
from collections.abc import Iterable

from dataprep.converters.sources.segmentation.sidecars import sidecars_of
from dataprep.converters.sources.segmentation.tiles import Pair
from dataprep.core.errors import DataError, UsageError
from dataprep.core.imaging.pixels import is_image_name
from dataprep.core.model.manifest import Manifest
from dataprep.core.model.splits import refuse_unnamed_beside_train, split_in_name
from dataprep.core.raw.accounting import assume, leave, use, warn
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.textfiles import read_table, split_cells
from dataprep.core.raw.tree import Tree, file_blob
from dataprep.core.storage.paths import ONE_PATH, AnyPath, StrPath, as_path, is_clutter
from dataprep.core.storage.remote import RemotePath
from dataprep.core.text import abridged, natural_key, storable

ValTiles = StrPath | Iterable[str] | None

KNOWN_LAYOUTS = (
    "Give the dataset's top folder. "
    "Known layouts: train/images/ with train/gt/, and likewise val/ and test/, in a folder or a zip; "
    "or images/ and gt/ alone. The 7z parts of the download must be unpacked to their zip first."
)
_KINDS = {"images": "image", "gt": "mask", "masks": "mask", "labels": "mask"}
_CUSTOMARY = re.compile(r"\D+0*[1-5]")
_OFFICIAL = re.compile(r"(austin|chicago|kitsap|tyrol-w|vienna)\d+")
_CEREBRAS = frozenset(
    f"{city}{number}"
    for city, numbers in {
        "austin": (10, 19, 34),
        "chicago": (6, 18, 22),
        "kitsap": (4, 18, 26),
        "tyrol-w": (19, 22, 26),
        "vienna": (1, 18, 23),
    }.items()
    for number in numbers
)


def find_pairs(tree: Tree) -> dict[str, list[Pair]]:
    """By split, in natural order: austin2 comes before austin10."""
    files: dict[str, dict[str, dict[str, Blob]]] = {}
    clashes, elsewhere, named = [], [], dict[str, str | None]()
    for path in sorted(filter(is_image_name, tree)):
        *folders, file_name = path.split("/")
        kind = next((_KINDS[folder.lower()] for folder in reversed(folders) if folder.lower() in _KINDS), None)
        if kind is None:
            elsewhere.append(path)
            continue
        named[path] = next(filter(None, map(split_in_name, reversed(folders))), None)
        split = named[path] or "train"
        known = files.setdefault(split, {}).setdefault(_key(file_name), {}).setdefault(kind, tree[path])
        if known.name != path:
            clashes.append(f"{known.name} and {path}")
    refuse_unnamed_beside_train(named)
    if clashes:
        raise DataError("These files would be the same tile:", clashes, "Rename or remove one of each.")
    leave(elsewhere, "Tiles belong in a folder named images, and masks in one named gt, masks or labels.")
    others = {name.lower(): tree[name] for name in sorted(tree) if not is_image_name(name)}
    use(name for name in tree if is_clutter(name.rpartition("/")[2]))
    return {
        split: [_pair(by_key[key], others) for key in sorted(by_key, key=natural_key)]
        for split, by_key in files.items()
    }


def hold_out(pairs: dict[str, list[Pair]], val_tiles: ValTiles, encoding: str | None) -> dict[str, list[Pair]]:
    """Move whole tiles from train to val, unless there is a val folder."""
    if "val" in pairs or "train" not in pairs:
        if val_tiles not in (None, "none"):
            raise UsageError("--val-tiles applies only to a train folder with no val folder beside it.")
        return pairs
    train = {pair.name.lower(): pair for pair in pairs["train"]}
    held = _held_names(val_tiles, train, encoding)
    if not held:
        return pairs
    if len(held) == len(train):
        raise DataError(
            f"Every tile ({abridged(train)}) would be held out for validation, and none is left for training.",
            remedy="Name fewer with --val-tiles, or give --val-tiles none.",
        )
    return pairs | {
        "train": [pair for name, pair in train.items() if name not in held],
        "val": [pair for name, pair in train.items() if name in held],
    }


def hold_out_beside(
    pairs: dict[str, list[Pair]], val_tiles: ValTiles, encoding: str | None, earlier: Manifest
) -> dict[str, list[Pair]]:
    """Old tiles stay where they are. New ones follow Inria's custom if the old ones did, or else `val_tiles`."""
    if "val" in pairs or "train" not in pairs:
        return pairs
    splits = [split.details for name, split in earlier.splits.items() if name != "test"]
    were_held = {name.lower() for details in splits for name in details.get("held_out", ())}
    old = were_held | {name.lower() for details in splits for name in details["tiles"]}
    names = old | {pair.name.lower() for pair in pairs["train"]}
    wanted = _held_names(val_tiles or "none", names, encoding)
    if wanted == were_held == _held_names("customary", old, encoding) != set():
        wanted = _held_names("customary", names, encoding)
    held = were_held | (wanted - old)
    sides = {
        "train": [pair for pair in pairs["train"] if pair.name.lower() not in held],
        "val": [pair for pair in pairs["train"] if pair.name.lower() in held],
    }
    return {name: own for name, own in (pairs | sides).items() if own}


def explain_hold_out(training: list[Pair], held: list[Pair], val_tiles: ValTiles) -> None:
    """`training` has the tiles from which `hold_out` took those `held`."""
    if not held and val_tiles != "none":
        warn("No tile falls to validation, so there is no val split. Choose some with --val-tiles, or give it none.")
    elif val_tiles is None and not all(_OFFICIAL.fullmatch(pair.name.lower()) for pair in training):
        statement = f"By Inria's custom, tiles numbered 1 to 5 are val, which is {len(held):,} of {len(training):,}"
        assume("val", statement, "--val-tiles", (pair.name for pair in held))


def tile_list(val_tiles: ValTiles) -> AnyPath | None:
    """The file of names that the option is, if it is one."""
    if not isinstance(val_tiles, ONE_PATH) or val_tiles in ("customary", "cerebras", "none"):
        return None
    path = as_path(val_tiles)
    return path if (isinstance(path, RemotePath) or os.path.isfile(path)) and not is_image_name(path.name) else None


def _held_names(val_tiles: ValTiles, names: Iterable[str], encoding: str | None) -> set[str]:
    if val_tiles is None or val_tiles == "customary":
        return set(filter(_CUSTOMARY.fullmatch, names))
    if val_tiles in ("cerebras", "none"):
        return set(_CEREBRAS.intersection(names)) if val_tiles == "cerebras" else set()
    if isinstance(val_tiles, ONE_PATH):
        lines = str(val_tiles).splitlines()
        if path := tile_list(val_tiles):
            lines = [cell for _, row in read_table(file_blob(path), encoding) for cell in row]
        val_tiles = [name for line in lines for name in split_cells(line)]
    wanted = {_key(name) for given in val_tiles if (name := given.strip(' "'))}
    if unknown := sorted(wanted - set(names)):
        raise UsageError(f"--val-tiles names what is neither a file nor a training tile: {abridged(unknown)}.")
    return wanted


def _stem(file_name: str) -> str:
    return storable(file_name.rpartition(".")[0] if is_image_name(file_name) else file_name)


def _key(file_name: str) -> str:
    return _stem(file_name).lower()


def _pair(files: dict[str, Blob], others: Tree) -> Pair:
    named = files.get("image") or files["mask"]
    image, mask = files.get("image"), files.get("mask")
    sidecars = sidecars_of(image, others), sidecars_of(mask, others)
    use(blob.name for own in sidecars for blob in own if blob)
    return Pair(_stem(named.name.rpartition("/")[2]), image, mask, *sidecars)
