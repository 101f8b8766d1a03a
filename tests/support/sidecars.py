"""YOLO and VOC datasets, written by hand and bent into the forms that people have."""

import numpy as np
from PIL import Image

from dataprep.converters import convert
from dataprep.core import read_ledger
from dataprep.verifiers import verify
from tests.support.coco import HEIGHT, WIDTH, records
from tests.support.files import put
from tests.support.pictures import encoded, noise

PHOTO = encoded(noise(WIDTH, HEIGHT))


def write(raw, files):
    """A name with no content gets a photo of 48 x 32."""
    for name, content in files.items():
        put(raw / name, PHOTO if content is None else content)
    return raw


def voc_object(name="dog", box=(13, 9, 36, 24), more=""):
    corners = "".join(
        f"<{tag}>{value}</{tag}>" for tag, value in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
    )
    return f"<object>{more}<name>{name}</name><bndbox>{corners}</bndbox></object>"


def voc_xml(*objects, size=(WIDTH, HEIGHT), official=False):
    """Object N is on line N + 1."""
    source = "<source><annotation>PASCAL VOC2007</annotation></source>" if official else ""
    head = f"<filename>other.jpg</filename>{source}<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return "\n".join([f"<annotation>{head}", *(objects or [voc_object()]), "</annotation>\n"])


def palette_png(indexes):
    image = Image.fromarray(np.asarray(indexes, np.uint8))
    image.putpalette([value for index in range(256) for value in (255 - index, index, 7)])
    return encoded(image, "PNG")


def draw_yolo(raw):
    put(raw / "data.yaml", "path: ../datasets/shapes\ntrain: images/train\nval: images/val\nnames: [wedge, kite]\n")
    for number in range(13):
        split, x = "train" if number < 10 else "val", 0.1 + number / 50
        put(raw / f"images/{split}/{number}.jpg", encoded(noise(64, 48, number)))
        put(raw / f"labels/{split}/{number}.txt", f"0 {x:.2f} 0.1 0.6 0.2 0.4 0.7\n1 0.7 0.3 0.9 0.6 0.7 0.9 0.5 0.6\n")
    return raw


def draw_voc(raw):
    root, indexes = raw / "VOCdevkit/VOC2007", np.zeros((48, 64))
    indexes[8:24, 12:36], indexes[30:40, 40:60], indexes[0] = 1, 2, 255
    for number in range(13):
        second = voc_object("cat", (41, 31, 60, 40 + number % 5), "<difficult>1</difficult>")
        put(root / f"JPEGImages/{number:06d}.jpg", encoded(noise(64, 48, number)))
        put(root / f"Annotations/{number:06d}.xml", voc_xml(voc_object(), second, size=(64, 48), official=True))
        put(root / f"SegmentationObject/{number:06d}.png", palette_png(indexes))
    for name, numbers in (("train", range(10)), ("val", range(10, 13)), ("trainval", range(13))):
        put(root / f"ImageSets/Main/{name}.txt", "".join(f"{number:06d}\n" for number in numbers))
    put(root / "ImageSets/Main/cat_val.txt", "000010  1\n000011 -1\n000012  0\n")
    return raw


def boxes(record):
    """Left, top, right and bottom in pixels, to a hundredth."""
    corners = np.stack([record[f"image/object/bbox/{corner}"] for corner in ("xmin", "ymin", "xmax", "ymax")], 1)
    return (corners * ([record["image/width"], record["image/height"]] * 2)).round(2).tolist()


class Converted:
    """A conversion that its audit agrees with. `records` is by split and id."""

    def __init__(self, layout, folder, files=None, raw=None, **options):
        self.raw, self.out = raw or write(folder / "raw", files), folder / "out"
        self.manifest = convert(layout, self.raw, self.out, workers=1, shards=1, overwrite=True, **options)
        self.records = {
            split: {record["image/source_id"].decode(): record for record in records(self.out, split)}
            for split in self.manifest.splits
        }
        self.ids = {split: sorted(own) for split, own in self.records.items()}
        self.classes = [(entry.label, entry.name, entry.source_id) for entry in self.manifest.classes]
        self.unused = {name: each.reason for each in self.manifest.unused for name in each.names}
        self.guesses = {each.topic: each.statement for each in self.manifest.assumed}
        paths = {"annotations": options["annotations"]} if "annotations" in options else {}
        report = verify(self.out, against=self.raw, workers=1, **paths)
        assert report.findings == []
        assert any("is in the shards" in sentence for sentence in report.proved)

    def notes(self, split="train"):
        """Each repair's and skip's details, by reason."""
        notes = {}
        for entry in read_ledger(self.out, split):
            for note in (*entry.repairs, *entry.skips):
                notes.setdefault(note.reason, []).append(f"{entry.source}: {note.detail}")
        return notes
