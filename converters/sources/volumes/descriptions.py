"""The `dataset.json` of the Decathlon and of nnU-Net, as a check on the files that were found."""

import posixpath

import msgspec

from dataprep.core.errors import BadItemError
from dataprep.core.raw.accounting import leave, use, warn
from dataprep.core.raw.tree import Tree
from dataprep.core.text import abridged, counted

_LARGEST_BYTES = 64 << 20


class _Case(msgspec.Struct, forbid_unknown_fields=True):
    image: str
    label: str = ""


class _Description(msgspec.Struct, rename={"count": "numTraining"}):
    count: int
    training: list[_Case] = []
    test: list[_Case | str] = []
    validation: list[_Case | str] = []
    dataset: dict[str, object] = {}


def check_descriptions(tree: Tree) -> None:
    """One that says more than the folders do, such as folds or pairs of other names, stays unused."""
    for name in sorted(name for name in tree if posixpath.basename(name) == "dataset.json"):
        try:
            text = tree[name].read() if tree[name].size <= _LARGEST_BYTES else b""
            description = msgspec.json.decode(text, type=_Description)
        except (msgspec.DecodeError, BadItemError, RecursionError, UnicodeError):
            description = None
        if description is None or _says_more(description):
            leave([name], "Splits and pairs are taken from the names of files and folders alone.")
            continue
        use([name])
        folder = posixpath.dirname(name)
        listed = [file for case in description.training for file in (case.image, case.label) if file]
        listed += [case if isinstance(case, str) else case.image for case in description.test]
        paths = (posixpath.normpath(posixpath.join(folder, file.replace("\\", "/"))) for file in listed)
        # nnU-Net's first version lists each scan without its channel's number.
        absent = [path for path in paths if path not in tree and path.replace(".nii", "_0000.nii") not in tree]
        if absent:
            warn(f"{name} lists {counted(len(absent), 'files')} that RAW lacks: {abridged(absent, 3)}. Restore them.")


def _says_more(description: _Description) -> bool:
    renamed = (posixpath.basename(case.image) != posixpath.basename(case.label) for case in description.training)
    return bool(description.validation or description.dataset or any(renamed))
