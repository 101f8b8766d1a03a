"""Which command would read the files that this one does not."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from dataprep.core.imaging.pixels import is_image_name

_IMAGE = r"\.(jpe?g|png|tiff?|bmp|webp)"


class _Sign(NamedTuple):
    """Files whose path ends as `pattern` does look like `what`, which `layout` reads.

    So do those with the suffix `beside`, if they lie beside an image of their name.
    """

    layout: str
    what: str
    pattern: str
    beside: str = ""


# The first that fits a file counts.
_SIGNS = (
    _Sign("coco", "COCO's annotations", r"(instances_|annotations?[./_]|\.coco\.|(^|/)(result|labels)\.)[^/]*json"),
    _Sign("voc", "Pascal VOC's labels", r"(^|/)(annotations/[^/]*\.xml|imagesets/main/[^/]*\.txt)", ".xml"),
    _Sign(
        "yolo", "YOLO's labels", r"(^|/)(labels/.*\.txt|data(set)?\.ya?ml|obj\.(names|data)|_darknet\.labels)", ".txt"
    ),
    _Sign("table", "a table of labels", r"\.(csv|tsv|xlsx?|jsonl|parquet)"),
    _Sign("volumes", "volumes", r"\.(np[yz]|h5|hdf5|nii|nii\.gz|zarr(/.*)?)"),
    _Sign("inria", "masks", rf"(^|/)gt/[^/]*{_IMAGE}"),
    _Sign(
        "segmentation",
        "masks",
        rf"((^|/)((train|val|test)[a-z]*?[-_]?)?(annot[a-z]*|ann_dir|segmentationclass\w*|segmentations?|gtfine|gtcoarse"
        rf"|masks?|labels)/.*|[-_](mask|seg|gt|label)){_IMAGE}",
    ),
)
_CLASS_FOLDERS = _Sign(
    "imagenet", "images in class folders", rf"(^|/)(?!(jpeg)?images/|train\d*/|val\w*/)[^/]+/[^/]*{_IMAGE}"
)
_SHARDS = re.compile(r"(?i)(\.tfrecords?|-\d{5}-of-\d{5})$")


def explain(dataset: str, names: set[str]) -> Iterator[tuple[str, list[str]]]:
    """Reasons for files that were not used, each with its files."""
    for sign in _SIGNS:
        if (
            sign.layout != dataset
            and not (sign.what == "masks" and dataset == "segmentation")
            and (fitting := _fitting(sign, names))
        ):
            names = names.difference(fitting)
            yield f"This looks like {sign.what}. {_advice(sign)}", fitting
    yield f"The layout {dataset} has no place for this.", list(names)


def other_command(dataset: str, names: Collection[str], labels_only: bool = False) -> str | None:
    """For a RAW that does not fit `dataset`: what it looks like, by which files, and what to do."""
    bare = () if any(name.endswith(".json") for name in names) else (_CLASS_FOLDERS,)
    for sign in _SIGNS[:4] if labels_only else (*_SIGNS, *bare):
        if fitting := _fitting(sign, names):
            more = f" and {len(fitting) - 1:,} more" if len(fitting) > 1 else ""
            return None if sign.layout == dataset else f"RAW has {sign.what} ({min(fitting)}{more}). {_advice(sign)}"
    if not labels_only and any(map(_SHARDS.search, names)):
        return "RAW has shards already. Try: dataprep reshard RAW OUT"
    return None


def _fitting(sign: _Sign, names: Collection[str]) -> list[str]:
    fitting = list(filter(re.compile(f"{sign.pattern}$", re.IGNORECASE).search, names))
    if sign.beside and (labels := {name[: -len(sign.beside)] for name in names if name.endswith(sign.beside)}):
        stems = labels.intersection(name.rpartition(".")[0] for name in names if is_image_name(name))
        return list({*fitting, *(stem + sign.beside for stem in stems)})
    return fitting


def _advice(sign: _Sign) -> str:
    return f"Try: dataprep convert {sign.layout} RAW OUT"
