"""The classes and their order. VOC's files have only names."""

import re
from collections.abc import Collection

from dataprep.converters.sources.sidecars.class_lists import agreed_class_list
from dataprep.converters.sources.sidecars.members import read_lines
from dataprep.converters.sources.voc.document import Document, class_name
from dataprep.core.errors import DataError
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.raw.accounting import use, warn
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.tree import Tree
from dataprep.core.text import abridged, folded

OFFICIAL = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow", "diningtable", "dog"),
    *("horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)

_LIST = re.compile(r"(?i)(^|/)(classes|class_names|labels|label_list)\.txt$")
_LABEL_MAP = re.compile(r"(?i)(^|/)labelmap\.txt$")
_NO_CLASSES = ("background", "_background_", "__background__", "__ignore__")


def listed_classes(tree: Tree, encoding: str | None) -> tuple[list[str], list[str]]:
    """The names that RAW lists in order, if it does, and the files that say so."""
    if files := sorted(filter(_LIST.search, tree)):
        return list(map(class_name, agreed_class_list([tree[name] for name in files], encoding))), files
    if len(files := list(filter(_LABEL_MAP.search, tree))) == 1:
        use(files)
        return _label_map(tree[files[0]], encoding), files
    return [], []


def _label_map(blob: Blob, encoding: str | None) -> list[str]:
    """CVAT and Datumaro write `name:colour:parts:actions`, and other tools only the names."""
    lines = [(number, line) for number, line in read_lines(blob, encoding) if not line.startswith("#")]
    if 0 < len(plain := [number for number, line in lines if ":" not in line]) < len(lines):
        raise DataError(f"{blob.name}, line {plain[0]:,} is not name:colour:parts:actions.", remedy="Correct it.")
    if not lines:
        raise DataError(f"{blob.name} lists no classes.", remedy="Fill it in, or move it away.")
    return [class_name(line.rsplit(":", 3)[0]) for _, line in lines]


def class_table(listed: list[str], documents: Collection[Document]) -> dict[str, ClassEntry]:
    found = {str(each.category_id) for document in documents for each in document.objects}
    if listed:
        names = [name for name in dict.fromkeys(listed) if name in found or name not in _NO_CLASSES]
    elif found <= set(OFFICIAL) and any(document.is_official for document in documents):
        names = list(OFFICIAL)
    else:
        names = sorted(found)
    spellings: dict[str, list[str]] = {}
    for name in sorted(found):
        spellings.setdefault(re.sub(r"[\s_-]", "", folded(name)), []).append(repr(name))
    if alike := [" and ".join(each) for each in spellings.values() if len(each) > 1]:
        warn(f"These differ only in spelling, and are separate classes: {abridged(alike, 3)}. Correct any slip.")
    return {name: ClassEntry(label, name, name) for label, name in enumerate(names, 1)}
