"""Reads WebDataset shards as other libraries do, with no dataprep: python consumers.py LIBRARY FOLDER SPLIT"""

import hashlib
import json
import sys
import types
from importlib.util import find_spec
from pathlib import Path

import numpy as np


def plain(value):
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, bytes):
        return value.hex()
    if hasattr(value, "getbands"):
        return hashlib.sha256(np.asarray(value).tobytes()).hexdigest()
    return value.tolist() if isinstance(value, np.ndarray) else value


def with_webdataset(folder, split):
    import io

    import webdataset
    from PIL import Image

    def picture(key, data):
        return Image.open(io.BytesIO(data)) if key.endswith(("jpg", "png")) else None

    last = len(list((folder / split).iterdir())) - 1
    return webdataset.WebDataset(f"{folder}/{split}/{split}-{{000000..{last:06d}}}.tar", shardshuffle=False).decode(
        picture
    )


def with_timm(folder, split):
    # timm's packages import torchvision, which its reader does not need.
    root = Path(find_spec("timm").origin).parent
    for name in ("timm", "timm.utils", "timm.data", "timm.data.readers"):
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [str(root.joinpath(*name.split(".")[1:]))]
    from timm.data.readers.reader_factory import create_reader

    reader = create_reader("wds/", root=str(folder), split=split)
    return [{"jpg": image, "cls": label, "length": len(reader)} for image, label in reader]


def with_datasets(folder, split):
    import datasets

    loaded = datasets.load_dataset(str(folder))[split]
    names = getattr(loaded.features.get("cls"), "names", None)
    return [row | {"names": names} for row in loaded]


if __name__ == "__main__":
    rows = globals()[f"with_{sys.argv[1]}"](Path(sys.argv[2]), sys.argv[3])
    print(json.dumps([plain(row) for row in rows]))
    assert not any(name.startswith("dataprep") for name in sys.modules)
