"""COCO's JSON through Python's own parser and pycocotools, which share nothing with the converter's."""

import io
import json
import re
from contextlib import redirect_stdout
from typing import Any

from pycocotools.coco import COCO

from dataprep.core.errors import DataError
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.textfiles import read_utf8


def key(value: object) -> str:
    """7, 7.0 and "007" are one id."""
    whole = re.fullmatch(r"\s*([+-]?[0-9]{1,100})(\.0*)?\s*", str(value))
    return str(int(whole[1])) if whole else str(value)


def clean(text: object) -> str:
    """Half a character cannot be stored."""
    return re.sub("[\ud800-\udfff]", "\ufffd", str(text))


def load_index(blob: Blob, encoding: str | None) -> Any:
    """Ids become `key`s, since pycocotools joins by equality. `strays` names the entries that are no objects."""
    try:
        content = json.loads(read_utf8(blob, encoding), parse_constant=lambda _: None)
        dataset = {name: content.get(name) or [] for name in ("images", "annotations", "categories")}
        strays = {
            kind: [f"{kind}[{at}]" for at, entry in enumerate(entries) if not isinstance(entry, dict)]
            for kind, entries in dataset.items()
        }
        dataset = {kind: [each for each in entries if isinstance(each, dict)] for kind, entries in dataset.items()}
        for kind, entries in dataset.items():
            for entry in entries:
                for name in ("id", "image_id", "category_id") if kind == "annotations" else ("id",):
                    entry[name] = key(entry.get(name))
    except (ValueError, RecursionError, AttributeError, TypeError) as error:
        raise DataError(f"{blob.name} is not COCO's JSON: {error}.") from None
    index: Any = COCO()
    index.dataset, index.strays = dataset, strays
    with redirect_stdout(io.StringIO()):
        index.createIndex()
    return index
