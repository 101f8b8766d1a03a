"""What the audits of YOLO and VOC share: finding each image's label file, and comparing a record with its objects."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import NoneType
from typing import Any, NamedTuple, TypeVar

import numpy as np
from pycocotools import mask as coco_mask

from dataprep.core.errors import DataError
from dataprep.core.execution.quiet import warnings_ignored
from dataprep.core.imaging.pixels import is_image_name, opened_image
from dataprep.core.model.arrays import Array
from dataprep.core.model.ledger import LedgerEntry
from dataprep.core.model.schema import Record
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.textfiles import PADDING, read_utf8
from dataprep.core.raw.tree import Tree
from dataprep.core.text import storable, text_of
from dataprep.kinds.keys import CORNERS
from dataprep.verifiers.findings import Finding
from dataprep.verifiers.source.audit import Audit, lost, reasons
from dataprep.verifiers.source.pictures import picture_problems

Key = TypeVar("Key")
Class = tuple[int | None, str]  # The label and the name that a record must have.

_ROLES = re.compile(r"(?<![^/_ -])((jpe?g|png)?(image|img)|annotation|annot|ann|label|xml|txt)s?(?![^/_ -])")
_PIXEL_TOLERANCE = 0.01


class Expected(NamedTuple):
    """One object of a label file. `corners` are in pixels, and not clipped. `fields` has its values under other keys.

    Its `mask` is polygons in pixels, or pixels.
    """

    name: str
    stored_class: Class | None  # None if it was not chosen.
    corners: Iterable[float]
    mask: list[list[float]] | Array | None
    fields: Mapping[str, Any]


class Labelled(NamedTuple):
    """`excused` has the lines or objects that the ledger names as skipped."""

    image: Blob
    labels: Blob | None
    excused: frozenset[int]
    instances: Blob | None = None


def fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def lines_of(blob: Blob, encoding: str | None) -> list[tuple[int, str]]:
    data = blob.read()
    text = data.decode() if data.isascii() and b"\0" not in data else read_utf8(blob, encoding).decode()
    lines = (line.strip(PADDING + "\t") for line in re.split(r"\r*\n|\r", text))
    return [(number, line) for number, line in enumerate(lines, 1) if line]


def find_labels(files: Tree, suffix: str, images_word: str, labels_word: str) -> dict[str, Blob]:
    """Each image's label file: of those with its stem, the one whose path differs only in saying what it holds."""
    by_stem: dict[str, list[str]] = {}
    for name in sorted(name for name in files if name.lower().endswith(suffix)):
        by_stem.setdefault(fold(_stem(name)), []).append(name)
    images = list(filter(is_image_name, files))
    spellings = {name.rpartition(".")[0] for name in images}
    namesakes = {
        image: [
            name
            for name in by_stem.get(fold(_stem(image)), ())
            if _stem(name) == _stem(image) or f"{_folder(image)}{_stem(name)}" not in spellings
        ]
        for image in images
    }

    def by_rule(image: str) -> str:
        return re.sub(f"^((?:.*/)?){images_word}/", rf"\g<1>{labels_word}/", _folder(image))

    def words(name: str) -> list[str]:
        return re.findall(r"[^/_ -]+", _ROLES.sub("", fold(_folder(name))))

    ruled = {image: [name for name in names if _folder(name) == by_rule(image)] for image, names in namesakes.items()}
    settled, taken = {_folder(image) for image, names in ruled.items() if names}, set(map(by_rule, images))
    near = {
        image: ruled[image]
        if _folder(image) in settled
        else [name for name in names if words(name) == words(image) and _folder(name) not in taken]
        for image, names in namesakes.items()
    }
    if not any(near.values()):
        near = {
            image: sorted(names, key=lambda name: -len({*words(name)} & {*words(image)}))
            for image, names in namesakes.items()
        }
    return {
        image: files[max(names, key=lambda name: _stem(name) == _stem(image))] for image, names in near.items() if names
    }


def check_images(
    audit: Audit, split: str, files: Tree, stems_in: Callable[[str], Iterable[str]], elsewhere: Iterable[str] = ()
) -> Iterator[Finding]:
    """Every image of the split's folders and lists must be in its ledger, unless its stem belongs `elsewhere`.

    `stems_in` gives the stems that a line of a list may mean.
    """
    details, ledger = audit.manifest.splits[split].details, audit.ledgers[split]
    sources, ids, folders = {each.source for each in ledger}, {each.id for each in ledger}, set(details["folders"])
    inside = {name for name in files if name.rpartition("/")[0] in folders and is_image_name(name)}
    for name in sorted(inside - sources):
        yield lost(name, "this image is neither in the shards nor in the ledger")
    stems, listed = {*elsewhere, *(fold(_stem(name)) for name in sources)}, set[str]()
    audit.use([*details["lists"], *details["class_lists"]])
    for file in details["lists"]:
        if file not in files:
            yield lost(file, "the split was converted from this list, which is not in RAW")
            continue
        for number, line in lines_of(files[file], audit.manifest.options.get("encoding")):
            listed.update(meant := set(map(fold, stems_in(line))))
            if stems.isdisjoint(meant) and f"{file}:{number}" not in ids:
                yield lost(file, f"line {number:,}: {line} is neither in the shards nor in the ledger")
    for entry in audit.written(split):
        if entry.source not in inside and fold(_stem(entry.source)) not in listed:
            yield lost(entry.shard or split, f"{entry.source} is in no folder or list of {split} in RAW", entry.record)


def sources_of(
    audit: Audit, split: str, files: Tree, labels: Mapping[str, Blob], entries: list[LedgerEntry] | None = None
) -> list[Labelled | None]:
    """For `compare_records`. `check_images` or the hashes report an image that is gone."""
    excused: dict[str, set[int]] = {}
    for entry in audit.ledgers[split]:
        if entry.status == "skipped" and (place := entry.id.removeprefix(f"{entry.source}:")).isdigit():
            excused.setdefault(entry.source, set()).add(int(place))
    own = {each.source: storable(labels[each.source].name) for each in audit.ledgers[split] if each.source in labels}
    audit.use(own.values())
    return [
        Labelled(files[name], labels.get(name), frozenset(excused.get(own.get(name, ""), ())))
        if name in files
        else None
        for name in (entry.source for entry in (audit.written(split) if entries is None else entries))
    ]


@dataclass(frozen=True)
class Comparer:
    """A layout adds `objects`."""

    encoding: str | None
    bits: int | None

    def objects(self, source: Labelled, entry: LedgerEntry, width: int, height: int) -> Iterator[Expected]:
        """Those of the label file that are not excused. Raises ValueError or LookupError for one that is unusable."""
        raise NotImplementedError

    def __call__(self, record: Record, entry: LedgerEntry, source: Labelled) -> Iterator[str]:
        if text_of(record["source_id"]) != entry.id:
            yield f"the record's id is {text_of(record['source_id'])!r}, and the ledger's {entry.id!r}"
        yield from picture_problems(record["encoded"], source.image.read(), entry, self.bits)
        try:
            objects = list(self.objects(source, entry, record["width"], record["height"])) if source.labels else []
        except (ValueError, LookupError, DataError) as error:
            yield f"its label file has what cannot be converted, and the ledger names no skip ({error})"
            return
        objects = [each for each in objects if each.stored_class]
        size = np.array([record["width"], record["height"]] * 2)
        boxes = [np.clip(list(each.corners), 0, size) for each in objects]
        kept = [(each, box) for each, box in zip(objects, boxes, strict=True) if (box[2:] > box[:2]).all()]
        stored = np.stack([record[corner] for corner in CORNERS], 1) * size
        admitted = Counter(reasons(entry))
        if (len(stored), admitted["box-dropped"]) != (len(kept), len(objects) - len(kept)):
            yield (
                f"the record has {len(stored)} objects and the ledger {admitted['box-dropped']} dropped boxes, and its "
                f"label file {len(kept)} with an area and {len(objects) - len(kept)} without"
            )
            return
        for number, (each, box) in enumerate(kept):
            if not np.allclose(stored[number], box, 1e-6, _PIXEL_TOLERANCE):
                yield f"{each.name}: its box is not the label file's"
            yield from (f"{each.name}: {problem}" for problem in _differences(record, number, each, box, admitted))


def check_left_out(
    audit: Audit, split: str, files: Tree, labels: Mapping[str, Blob], comparer: Comparer
) -> Iterator[Finding]:
    entries = audit.left_by_choice(split)
    for entry, source in zip(entries, sources_of(audit, split, files, labels, entries), strict=True):
        if source and source.labels and any(each.stored_class for each in comparer.objects(source, entry, 1, 1)):
            yield lost(entry.source, "it was left out as empty, and has objects of the chosen classes")


def by_source(classes: Mapping[Key, Class], has_choice: bool) -> dict[Key, Class | None]:
    """After a choice, every other class is left out. Before one, there is no other."""
    return defaultdict(NoneType, classes) if has_choice else dict(classes)


def _differences(record: Record, number: int, expected: Expected, box: Array, admitted: Counter[str]) -> Iterator[str]:
    """A fault that the ledger admits to excuses keypoints or a mask that are empty, and nothing else."""
    stored = (int(record["object/class/label"][number]), text_of(record["object/class/text"][number]))
    if stored != expected.stored_class:
        yield f"its class is {stored}, and the label file's {expected.stored_class}"
    count = len(record[CORNERS[0]])
    for key, values in expected.fields.items():
        if key not in record:
            yield f"the record lacks {key}"
        elif isinstance(values, str):
            yield from () if text_of(record[key][number]) == values else [f"its {key} is not the label file's"]
        elif np.size(own := np.reshape(record[key], (count, -1))[number]) != np.size(values) or not (
            np.allclose(own, values, 1e-5, 1e-6) or ("keypoint" in key and admitted["bad-annotation"] and not own.any())
        ):
            yield f"its {key} is not the label file's"
    drawn = _drawn(expected.mask, record["height"], record["width"])
    areas = [np.prod(box[2:] - box[:2])] if admitted["bad-annotation"] or not drawn.any() else []
    if not np.isclose(
        record["object/area"][number], [*areas, *([drawn.sum()] if drawn.any() else [])], 1e-3, 0.1
    ).any():
        yield "its area is not that of its mask or box"
    if "object/mask" in record:
        with opened_image(record["object/mask"][number]) as image:
            mask = np.asarray(image)
        if not np.array_equal(mask, drawn) and not (admitted["bad-annotation"] and not mask.any()):
            yield "its mask is not the one that the labels give"


def _drawn(mask: list[list[float]] | Array | None, height: int, width: int) -> Array:
    if isinstance(mask, np.ndarray):
        return mask
    polygons: Any = [each for each in mask or () if len(each) >= 6 and max(map(abs, each)) <= 1e6]
    if not polygons:
        return np.zeros((height, width), np.uint8)
    with warnings_ignored():  # pycocotools' decode trips a deprecation in NumPy 2.
        drawn: Array = coco_mask.decode(coco_mask.frPyObjects(polygons, height, width)).max(2)
    return drawn


def _stem(name: str) -> str:
    return name.rpartition("/")[2].rpartition(".")[0]


def _folder(name: str) -> str:
    return name[: name.rfind("/") + 1]
