"""A small COCO-style dataset of drawn shapes."""

import json
import math
import random
from pathlib import Path
from typing import Any

import msgspec
from PIL import Image, ImageDraw

from dataprep.core.errors import OutputError
from dataprep.core.storage.files import writing_to

_SHAPES = {"triangle": 3, "square": 4, "hexagon": 6, "star": 10, "circle": 36}
_SHADES = {"white": (250, 250, 250), "pale": (214, 216, 222), "grey": (160, 164, 174)}  # The preview adds colour.


def draw_demo(folder: Path) -> Path:
    """Draw the dataset in `folder/raw`, unless that would write among someone's files."""
    marker = folder / ".dataprep-demo"
    with writing_to(folder):
        if folder.exists() and not marker.exists() and any(folder.iterdir()):
            raise OutputError(f"{folder} is not empty.", remedy="Give the demo a new folder.")
        folder.mkdir(parents=True, exist_ok=True)
        marker.touch()
    draw_dataset(folder / "raw")
    with writing_to(folder):
        _roughen(folder / "raw")
    return folder / "raw"


def _roughen(raw: Path) -> None:
    """Add each shape's corners as keypoints, and some of the flaws that real data has."""
    for name, mode, encoding in (("000007.jpg", "RGB", "PNG"), ("000021.jpg", "CMYK", "JPEG")):
        with Image.open(raw / "train" / name) as picture:
            converted = picture.convert(mode)
        converted.save(raw / "train" / name, encoding)
    for split in ("train", "val"):
        path = raw / "annotations" / f"instances_{split}.json"
        document = msgspec.json.decode(path.read_bytes())
        for shape in document["annotations"]:
            outline = shape["segmentation"][0]
            corners = list(zip(outline[0::2], outline[1::2], strict=True))
            few = corners if len(corners) < _SHAPES["star"] else []
            tips = corners[::2] if len(corners) == _SHAPES["star"] else few
            shape["keypoints"] = [value for tip in tips for value in (*tip, 2)]
        if split == "train":
            document["annotations"].append(document["annotations"][9] | {"id": 5000, "bbox": [40, 40, 0, 0]})
        path.write_text(json.dumps(document))


def draw_dataset(folder: Path, train: int = 96, val: int = 32, seed: int = 0) -> None:
    """Write images, instances and captions in the official layout. The same seed draws the same set."""
    rng = random.Random(seed)
    categories = [{"id": number, "name": name} for number, name in enumerate(_SHAPES, 1)]
    with writing_to(folder):
        (folder / "annotations").mkdir(parents=True, exist_ok=True)
        for split, ids in (("train", range(1, train + 1)), ("val", range(train + 1, train + val + 1))):
            (folder / split).mkdir(exist_ok=True)
            images, objects, captions = [], list[dict[str, Any]](), []
            for image_id in ids:
                picture, shapes, caption = _draw_picture(rng)
                name = f"{image_id:06d}.jpg"
                picture.save(folder / split / name, quality=90)
                images.append({"id": image_id, "file_name": name, "width": picture.width, "height": picture.height})
                objects += [shape | {"id": image_id * 10 + k, "image_id": image_id} for k, shape in enumerate(shapes)]
                captions.append({"id": image_id, "image_id": image_id, "caption": caption})
            for kind, annotations in (("instances", objects), ("captions", captions)):
                document = {"images": images, "annotations": annotations, "categories": categories}
                (folder / "annotations" / f"{kind}_{split}.json").write_text(json.dumps(document))


def _draw_picture(rng: random.Random) -> tuple[Image.Image, list[dict[str, Any]], str]:
    side = 8 * round(rng.triangular(28, 48))
    width, height = (side, side * 3 // 4) if rng.random() < 0.85 else (side * 3 // 4, side)
    picture = Image.new("RGB", (width, height), tuple(rng.randint(45, 85) for _ in range(3)))
    cells = [(column, row) for column in (0.25, 0.75) for row in (0.25, 0.75)]
    shapes, words = [], []
    for column, row in rng.sample(cells, rng.randint(2, 4)):
        label, shade = rng.randrange(len(_SHAPES)), rng.choice(list(_SHADES))
        name = list(_SHAPES)[label]
        radius = rng.uniform(0.13, 0.24) * min(width, height)
        points = _outline(name, column * width, row * height, radius, rng.uniform(0, math.tau))
        ImageDraw.Draw(picture).polygon(points, fill=_SHADES[shade])
        shapes.append({"category_id": label + 1, "iscrowd": 0, **_geometry(points)})
        words.append(f"a {shade} {name}")
    return picture, shapes, f"{', '.join(words[:-1])} and {words[-1]}.".capitalize()


def _outline(shape: str, x: float, y: float, radius: float, turn: float) -> list[tuple[float, float]]:
    points = []
    for corner in range(_SHAPES[shape]):
        reach = radius * (0.45 if shape == "star" and corner % 2 else 1)
        angle = turn + math.tau * corner / _SHAPES[shape]
        points.append((round(x + reach * math.cos(angle), 2), round(y + reach * math.sin(angle), 2)))
    return points


def _geometry(points: list[tuple[float, float]]) -> dict[str, Any]:
    xs, ys = zip(*points, strict=True)
    twice_area = sum(xs[k - 1] * ys[k] - xs[k] * ys[k - 1] for k in range(len(points)))
    return {
        "segmentation": [[value for point in points for value in point]],
        "bbox": [min(xs), min(ys), round(max(xs) - min(xs), 2), round(max(ys) - min(ys), 2)],
        "area": round(abs(twice_area) / 2, 2),
    }
