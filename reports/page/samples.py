"""One record as a card: its picture, with what the record says drawn over it."""

import base64
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from PIL import Image

from dataprep.core.imaging.decoding import decode_strictly
from dataprep.core.imaging.pixels import Pixels, encode_jpeg, opened_image
from dataprep.core.model.schema import Record
from dataprep.indexers.meaning import CORNERS, UNLABELLED, label_of, patch_arrays, text_of
from dataprep.reports.page.markup import Content, Markup, colour_of, css_colour, tag

_SIDE = 480
_CROWDED = 6
_BUILDING = (255, 70, 40)
_MOST_VOXELS_PER_SIDE = 256

Names = dict[int, str]


def coco_card(record: Record, names: Names) -> Markup:
    pixels = _shrunk(decode_strictly(record["encoded"])[0])
    labels = [int(label) for label in record.get("object/class/label", ())]
    for png, label in zip(record.get("object/mask", ()), labels, strict=False):
        with opened_image(png) as mask:
            inside = np.asarray(mask.convert("L").resize(pixels.shape[1::-1], Image.Resampling.NEAREST)) > 0
        pixels = _tinted(pixels, inside, colour_of(label))
    texts = [text_of(text) for text in record.get("object/class/text", ())]
    texts = texts or [names.get(label, str(label)) for label in labels]
    crowds = list(record.get("object/is_crowd", ())) or [0] * len(labels)
    tags = [(label, text + " (crowd)" * bool(crowd)) for label, text, crowd in zip(labels, texts, crowds, strict=False)]
    marks = [*_boxes(record, tags), *_keypoints(record)]
    captions = [text_of(caption) for caption in record.get("caption", ())[:1]]
    return _card(_picture(pixels, marks), text_of(record.get("filename", b"")), captions)


def imagenet_card(record: Record, names: Names) -> Markup:
    pixels = decode_strictly(record["encoded"])[0] if "encoded" in record else record["image"]
    label = int(label_of(record))
    name = "unlabelled" if label == UNLABELLED else names.get(label) or text_of(record.get("class/text", label))
    marks = _boxes(record, [(label, "")] * len(record.get(CORNERS[0], ())))
    details = ", ".join(filter(None, (f"label {label}", text_of(record.get("filename", b"")))))
    return _card(_picture(_shrunk(pixels), list(marks)), name, [details])


def inria_card(record: Record, names: Names) -> Markup:
    image, mask = patch_arrays(record)
    bands = image[..., :3] if image.shape[2] >= 3 else image[..., [0, 0, 0]]
    pixels = _shrunk(bands if bands.dtype == np.uint8 else _stretched(bands))
    details = "row {}, column {}".format(*record["offset"])
    if mask is not None:
        inside = np.asarray(Image.fromarray(mask).resize(pixels.shape[1::-1], Image.Resampling.NEAREST)) > 0
        pixels, details = _tinted(pixels, inside, _BUILDING), f"{details}; {mask.mean():.0%} building"
    return _card(_picture(pixels, []), text_of(record["tile"]), [details])


def volume_card(record: Record, names: Names) -> Markup:
    """The central slice across each axis, of the first channel. A label of classes is drawn over the data."""
    data, label = record["data"], record.get("label")
    is_mask = label is not None and label.dtype.kind in "iu" and label.shape[3] == 1
    pictures = []
    for array in [data] if label is None or is_mask else [data, label]:
        for axis in range(3):
            pixels = np.repeat(_stretched(_central_slice(array, axis))[..., None], 3, 2)
            if label is not None and is_mask:
                classes = _central_slice(label, axis)
                for value in np.unique(classes[classes != 0])[:64].tolist():
                    pixels = _tinted(pixels, classes == value, colour_of(value))
            pictures.append(_picture(pixels, [], pixelated=True))
    details = f"{' x '.join(map(str, data.shape))} {data.dtype} at {tuple(record['origin'])}"
    rows = "; data above, label below" * (len(pictures) > 3)
    return _card(tag("div", pictures, class_="slices"), record["volume"], [details + rows])


CARDS: dict[str, Callable[[Record, Names], Markup]] = {
    "coco": coco_card,
    "imagenet": imagenet_card,
    "inria": inria_card,
    "volumes": volume_card,
}


def _card(picture: Content, title: str, lines: list[str]) -> Markup:
    return tag(
        "figure", picture, tag("figcaption", tag("b", title, title=title), [tag("span", line) for line in lines])
    )


def _picture(pixels: Pixels, marks: list[Markup], pixelated: bool = False) -> Markup:
    """Marks are placed in percent of the picture, which keeps its proportions inside a frame of one shape."""
    height, width = pixels.shape[:2]
    source = "data:image/jpeg;base64," + base64.b64encode(encode_jpeg(pixels, 95 if pixelated else 85, "444")).decode()
    image = tag("img", src=source, alt="", class_="pixelated" if pixelated else "")
    return tag("div", tag("div", image, marks, class_="picture", style=f"--ratio:{width / height:.4f}"), class_="frame")


def _boxes(record: Record, tags: list[tuple[int, str]]) -> Iterator[Markup]:
    """In a crowded picture, only the first box of each class is named until the pointer is on another."""
    named = set[str]()
    for (label, text), *box in zip(tags, *(record.get(corner, ()) for corner in CORNERS), strict=False):
        left, top, right, bottom = (100 * float(side) for side in box)
        place = f"left:{left:.2f}%;top:{top:.2f}%;width:{right - left:.2f}%;height:{bottom - top:.2f}%"
        styles = "inside " * (top < 7) + "quiet" * (len(tags) > _CROWDED and text in named)
        named.add(text)
        name = tag("span", text, class_=styles) if text else ""
        yield tag("div", name, class_="box", title=text, style=f"{place};--colour:{css_colour(label)}")


def _keypoints(record: Record) -> Iterator[Markup]:
    columns = (record.get(f"object/keypoint/{name}", ()) for name in ("x", "y", "visibility", "text"))
    for x, y, visibility, name in zip(*columns, strict=False):
        if visibility:
            yield tag("i", class_="point", title=text_of(name), style=f"left:{100 * x:.2f}%;top:{100 * y:.2f}%")


def _shrunk(pixels: Pixels) -> Pixels:
    image = Image.fromarray(np.ascontiguousarray(pixels))
    image.thumbnail((_SIDE, _SIDE))
    return np.asarray(image)


def _tinted(pixels: Pixels, inside: Any, colour: tuple[int, int, int]) -> Pixels:
    result = pixels.copy()
    result[inside] = 0.5 * pixels[inside] + 0.5 * np.array(colour)
    return result


def _stretched(values: Any) -> Pixels:
    """From the 1st to the 99th percentile, so that a few extreme values do not blacken the rest."""
    finite = values[np.isfinite(values)].astype(np.float64)
    low, high = np.percentile(finite, [1, 99]) if finite.size else (0, 0)
    scaled = (np.nan_to_num(values.astype(np.float64), nan=low, posinf=high, neginf=low) - low) / ((high - low) or 1)
    stretched: Pixels = (255 * scaled.clip(0, 1)).astype(np.uint8)
    return stretched


def _central_slice(array: Any, axis: int) -> Any:
    steps = [slice(None, None, -(-side // _MOST_VOXELS_PER_SIDE)) for side in array.shape[:3]]
    return np.asarray(array[(*steps[:axis], array.shape[axis] // 2, *steps[axis + 1 :], 0)])
