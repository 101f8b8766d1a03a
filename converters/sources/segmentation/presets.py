"""The classes of well-known datasets, which their downloads do not list."""

import re
from collections.abc import Collection

from dataprep.converters.sources.segmentation.class_tables import Row, Table
from dataprep.converters.sources.voc.classes import OFFICIAL

# By label id. Those with a star have a train id.
_CITYSCAPES = (
    "unlabeled,ego vehicle,rectification border,out of roi,static,dynamic,ground,*road,*sidewalk,parking,rail track,"
    "*building,*wall,*fence,guard rail,bridge,tunnel,*pole,polegroup,*traffic light,*traffic sign,*vegetation,"
    "*terrain,*sky,*person,*rider,*car,*truck,*bus,caravan,trailer,*train,*motorcycle,*bicycle"
)
_CAMVID = "sky,building,pole,road,pavement,tree,sign symbol,fence,car,pedestrian,bicyclist,unlabelled"


def _voc_colour(value: int) -> str:
    """Its bits are dealt to red, green and blue in turn, which fill from their highest bit down."""
    levels = (sum((value >> (3 * bit + band) & 1) << (7 - bit) for bit in range(3)) for band in range(3))
    return f"#{bytes(levels).hex()}"


def _official(title: str, names: list[str], ignored: Collection[int] = (), counts_up: bool = False) -> Table:
    rows = tuple(Row(value, name.removeprefix("*")) for value, name in enumerate(names))
    return Table(rows, f"the classes of {title}", (), frozenset(ignored), counts_up, True)


_IDS = _CITYSCAPES.split(",")
_VOC = [*enumerate(("background", *OFFICIAL)), (255, "void")]

PRESETS = {
    "voc": _official("Pascal VOC", [], [255])._replace(rows=tuple(Row(*each, _voc_colour(each[0])) for each in _VOC)),
    "cityscapes": _official("Cityscapes", _IDS, [at for at, name in enumerate(_IDS) if name[0] != "*"], True),
    "cityscapes-train-ids": _official("Cityscapes", [name for name in _IDS if name[0] == "*"]),
    "ade20k": _official("ADE20K", ["unlabelled", *map(str, range(1, 151))], [0], True),
    "camvid": _official("CamVid", _CAMVID.split(","), [11]),
}

# What the path of every mask of the official download is like.
_SIGNS = {
    "voc": r"segmentationclass(aug)?/20(0[7-9]|1[0-2])_\d{6}",
    "cityscapes": r"_gt(fine|coarse)_labelids",
    "cityscapes-train-ids": r"_gt(fine|coarse)_labeltrainids",
    "ade20k": r"annotations/(training|validation)/ade_(train|val)_\d{8}",
    "camvid": r"(train|val|test)annot/(0001tp|0006r0|0016e5|seq05vd)_f?\d+",
}


def recognised(masks: Collection[str]) -> str | None:
    fits = (name for name, sign in _SIGNS.items() if all(map(re.compile(rf"(?i){sign}\.png$").search, masks)))
    return next(fits, None) if masks else None


def with_names(preset: Table, listed: Table) -> Table:
    """ADE20K's list has the names of its classes, and does not say that 0 is unlabelled."""
    names = {row.value: row.name for row in listed.rows}
    rows = tuple(row._replace(name=names.get(row.value, row.name)) for row in preset.rows)
    return preset._replace(rows=rows, files=listed.files)
