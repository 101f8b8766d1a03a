"""What a mask must be stored as, and whether the manifest's classes are those that RAW and the options call for."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from dataprep.core.errors import BadItemError
from dataprep.core.imaging.pixels import TIFF_MAGIC, opened_image
from dataprep.core.model.arrays import Array
from dataprep.core.model.manifest import Manifest
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.textfiles import PADDING, decode_text
from dataprep.core.raw.tree import Tree
from dataprep.core.text import folded
from dataprep.kinds.segmentation_records import Details
from dataprep.verifiers.source.decoders import decode, shown

# The label id of each train id.
_CITYSCAPES = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33)
_MOST_LINES_ABOVE = 5  # Of titles and headers.
_KNOWN = {
    "cityscapes": (r"_gt(fine|coarse)_labelids\.", set(range(34)) - set(_CITYSCAPES)),
    "ade20k": (r"/ade_(train|val)_\d+\.", {0}),
    "camvid": (r"annot/(0001tp|0006r0|0016e5|seq05vd)_", {11}),
}
_VOC_VOID = "#e0e0c0"
_ROWS_AT_ONCE = 512


class Labelling(NamedTuple):
    """What the manifest says that each value, and each colour as one number, is stored as."""

    values: dict[float, int]
    colours: dict[float, int]
    by_colour: bool
    ignore: int

    def expected(self, mask: Blob) -> Array:
        image = decode(data := mask.read())
        values = shown(image) if image.model in ("inks", "ycbcr", "lab") else image.values
        values = values[..., : 3 if values.shape[2] > 2 else 1]
        is_coloured = values.shape[2] > 1 and bool((values != values[..., :1]).any())
        if image.palette is None and _is_bilevel(data, image.top):
            values = (values != 0) * np.uint8(255 if self.by_colour else 1)
        has_colours = is_coloured or (self.by_colour and (image.palette is not None or values.dtype == np.uint8))
        labels = np.empty(values.shape[:2], np.uint8 if self.ignore < 256 else np.uint16)
        for top in range(0, len(values), _ROWS_AT_ONCE):
            rows = values[top : top + _ROWS_AT_ONCE]
            if has_colours:
                rows = rows if image.palette is None else image.palette[rows[..., 0]]
                rows = (rows.astype(np.int64) * (1 << 16, 1 << 8, 1)).sum(2, keepdims=True)
            found, which = np.unique(rows[..., 0], return_inverse=True)
            known = self.colours if has_colours else self.values
            if unknown := [each for each in found.tolist() if each == each and each not in known]:
                what = f"colour #{unknown[0]:06x}" if has_colours else f"value {unknown[0]:g}"
                raise BadItemError("bad-mask", f"its mask has the {what}, which is neither a class nor ignored")
            stored = np.array([known.get(each, self.ignore) for each in found.tolist()])
            labels[top : top + _ROWS_AT_ONCE] = stored[which].reshape(rows.shape[:2])
        return labels


def labelling_of(manifest: Manifest, details: Details) -> Labelling:
    stored = dict.fromkeys(details["mask_nodata"], details["ignore"])
    stored |= {key: label for key, _, label in _members(manifest)}
    for value, colour in details["colours"].items():
        if value in stored or colour in stored:
            stored = dict.fromkeys((value, colour), stored[value if value in stored else colour]) | stored
    values = {float(key): label for key, label in stored.items() if key[0] != "#"}
    colours = {float(int(key[1:], 16)): label for key, label in stored.items() if key[0] == "#"}
    return Labelling(values, colours, details["mask_by"] == "colours", details["ignore"])


def lines_of(blob: Blob, encoding: str | None) -> list[str]:
    return [
        line.strip(PADDING + "\t") for line in re.split(r"\r+\n|\r|\n", decode_text(blob.read(), blob.name, encoding))
    ]


def class_problems(
    manifest: Manifest, details: Details, files: Tree, declared: Iterable[float | None]
) -> Iterator[str]:
    """`declared` yields the nodata values of RAW's pictures, and is read only if need be."""
    options, value_of = manifest.options, {colour: value for value, colour in details["colours"].items()}
    members = [(int(value_of.get(key, key)), name, label) for key, name, label in _members(manifest)]
    known = _known_dataset(manifest, details)
    if "chosen_classes" not in options:
        yield from _label_problems(members, known, options)
        yield from _ignored_problems(
            [value_of.get(key, key) for key in details["mask_nodata"]], known, options, details, declared
        )
    lists = [(name, _listed(files[name], options.get("encoding"))) for name in details["class_lists"] if name in files]
    if isinstance(given := options.get("class_names"), list):
        lists.append(("--class-names", given))
    for origin, lines in lists:
        yield from _name_problems(origin, lines, [each for each in members if each[0] or known != "ade20k"], details)


def _members(manifest: Manifest) -> list[tuple[str, str, int]]:
    """Each class of RAW that is stored: its value or colour, its name and its label."""
    if chosen := manifest.options.get("chosen_classes"):
        return [
            (key, name, entry.label)
            for entry, (_, own) in zip(manifest.classes, chosen, strict=True)
            for key, name in own
        ]
    return [(entry.source_id, entry.name, entry.label) for entry in manifest.classes]


def _is_bilevel(data: bytes, top: int) -> bool:
    if data.startswith(TIFF_MAGIC):
        return top == 1
    with suppress(BadItemError), opened_image(data) as opened:
        return opened.mode == "1"
    return False


def _known_dataset(manifest: Manifest, details: Details) -> str | None:
    if "class_names" in manifest.options:
        return given if isinstance(given := manifest.options["class_names"], str) else None
    tiles = (tile for split in manifest.splits.values() for tile in split.details["tiles"].values())
    masks = [tile["mask"].lower() for tile in tiles if "mask" in tile]
    name = next((name for name, (sign, _) in _KNOWN.items() if all(re.search(sign, mask) for mask in masks)), None)
    is_own = any("objectinfo150" not in file.lower() for file in details["class_lists"])
    return name if masks and not is_own else None


def _label_problems(
    members: list[tuple[int, str, int]], known: str | None, options: Mapping[str, Any]
) -> Iterator[str]:
    values, keeps_all = sorted(value for value, *_ in members), "none" in options.get("ignore", ())
    shift = 1 if options.get("reduce_zero_label") or (known == "ade20k" and not keeps_all) else 0
    wanted = {value: value - shift for value in values}
    if known == "cityscapes" and not keeps_all:
        wanted = {value: label for label, value in enumerate(_CITYSCAPES)}
    elif values and (values[0] < 0 or values[-1] - shift >= (255 if len(values) <= 255 else 65_535)):
        wanted = {value: label for label, value in enumerate(values)}
    for value, name, label in members:
        if wanted.get(value) != label:
            yield f"the value {value} ({name}) has the label {label}, and not {wanted.get(value, 'none')}"


def _ignored_problems(
    ignored: list[str],
    known: str | None,
    options: Mapping[str, Any],
    details: Details,
    declared: Iterable[float | None],
) -> Iterator[str]:
    words = [folded(word) for word in options.get("ignore", ())]
    numbers = [word for word in words if re.fullmatch(r"[-+.\de]+|[-+]?inf", word)]
    usual = {255, 65_535, *_KNOWN.get(known or "", ("", ()))[1], *map(float, numbers)}
    usual |= {0} if options.get("reduce_zero_label") else set()
    rest = [key for key in ignored if details["colours"].get(key, key) not in (*words, _VOC_VOID, "nan")]
    rest = [
        key for key in rest if key[0] == "#" or not (float(key) in usual or (float(key) < 0 and details["class_lists"]))
    ]
    by_name = sum(word not in numbers and word[0] != "#" and word != "none" for word in words)
    if len(rest) > by_name:
        nodata = [value for value in set(declared) if value is not None]
        rest = [key for key in rest if key[0] == "#" or not np.isclose(float(key), nodata, 1e-5, 0).any()]
    if len(rest) > by_name:
        yield f"the masks' {' and '.join(rest)} is stored as ignored, and neither RAW nor an option calls for that"


def _listed(blob: Blob, encoding: str | None) -> list[str]:
    lines = lines_of(blob, encoding)
    if blob.name.lower().endswith(".json"):
        return [f"{key} {str(name).strip()}" for key, name in json.loads("".join(lines)).items()]
    lines = [re.sub(r"(?<=\d)\.0+(?=$|[,;|\t])", "", line) for line in lines]
    return [line for line in lines if line.strip(",; ") and not re.match(r"#(?![0-9a-fA-F]{6}\b)", line)]


def _name_problems(
    origin: str, lines: list[str], members: list[tuple[int, str, int]], details: Details
) -> Iterator[str]:
    """A class's line has its colour, and either its value or the place that its value calls for."""
    is_binary = sorted(value for value, *_ in members) in ([0, 255], [255])
    shifts: set[int] | None = None
    for value, name, _ in members:
        pattern = re.compile(rf"(?:^|(?<=[\s,;:|=\")\]])){re.escape(name)}(?=$|[\s,;:|=\"(\[#])")
        own = {at: pattern.sub(" ", line, 1) for at, line in enumerate(lines) if name in line and pattern.search(line)}
        if (colour := details["colours"].get(str(value))) and any(
            re.search(r"#\w{6}|\d\D+\d+\D+\d", line) for line in own.values()
        ):
            levels = r"\D+0*".join(map(str, bytes.fromhex(colour[1:])))
            own = {
                at: line for at, line in own.items() if re.search(rf"(?i){colour[1:]}|(?<!\d)0*{levels}(?!\d)", line)
            }
        if any(re.search(rf"(?<![\d.-])0*{value}(?![\d.])", line) for line in own.values()):
            continue
        found = {at - (min(value, 1) if is_binary else value) for at in own}
        shifts = {shift for shift in (found if shifts is None else shifts & found) if 0 <= shift <= _MOST_LINES_ABOVE}
        if not shifts:
            yield f"{origin} does not have {name!r} as the class of {colour or value}"
            return
