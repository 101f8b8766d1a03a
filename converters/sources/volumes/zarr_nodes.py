"""All that lies in a zarr store. zarr's own listing trusts stale consolidated metadata, and follows links forever."""

from typing import Any, NamedTuple

import zarr

from dataprep.converters.sources.volumes.zarr_store import store_at
from dataprep.core.errors import BadItemError
from dataprep.core.raw.accounting import Accountant, is_paperwork
from dataprep.core.raw.folders import FolderGuard
from dataprep.core.storage.paths import AnyPath, walk_files


class Hierarchy(NamedTuple):
    """`nodes` are by key, with an empty one for the root. `strays` are files and folders that are no node."""

    nodes: "dict[str, zarr.Array[Any] | zarr.Group]"
    strays: list[str]


def refuse_pickles(array: "zarr.Array[Any]") -> None:
    codecs = {setting: value for setting, value in array.metadata.to_dict().items() if setting != "attributes"}
    if "pickle" in repr(codecs).lower():
        raise BadItemError("pickled", "its chunks are pickled, and loading them could run code; save plain numbers")


def read_hierarchy(path: AnyPath) -> Hierarchy:
    root = zarr.open(store_at(path), mode="r", use_consolidated=False)
    found, guard = Hierarchy({"": root}, []), FolderGuard(path, Accountant())
    if isinstance(root, zarr.Array):
        return found

    def enter(key: str) -> bool:
        if not guard.admits(key):
            return False
        if (node := root.get(key)) is None:
            found.strays.append(f"{key}/")
        else:
            found.nodes[key] = node
        return isinstance(node, zarr.Group)

    for file, _ in walk_files(path, enter=enter):
        if file.rpartition("/")[2] != "zarr.json" and not is_paperwork(file):
            found.strays.append(file)
    return found
