"""One small image set in each of ImageNet's layouts."""

import io
import tarfile

import numpy as np
from PIL import Image

from tests.support.files import put
from tests.support.pictures import encoded, noise, quadrants

# In devkit order, which is not the sorted one. The second has no images, as in a subset.
DEVKIT = {
    "n02119789": "kit fox, Vulpes macrotis",
    "n01443537": "goldfish",
    "n01440764": "tench, Tinca tinca",
    "n03126707": "crane",
}
LABELS = {"n01440764": 1, "n02119789": 3, "n03126707": 4}
TRAIN = {
    f"{synset}/{synset}_{number}.JPEG": encoded(noise(40 + number, 30, seed=10 * label + number))
    for synset, label in LABELS.items()
    for number in (2, 10, 31)
}
VAL_SYNSETS = ["n03126707", "n01440764", "n02119789", "n01440764"]
VAL = {f"ILSVRC2012_val_{k:08d}.JPEG": encoded(noise(32, 36, seed=k)) for k in range(1, 5)}
MAPPING = "".join(f"{synset} {name}\n" for synset, name in DEVKIT.items())
SYNSET_LABELS = "".join(f"{synset}\n" for synset in VAL_SYNSETS)
DEVKIT_IDS = "".join(f"{list(DEVKIT).index(synset) + 1}\n" for synset in VAL_SYNSETS)
SOLUTION = "ImageId,PredictionString\n" + "".join(
    f"{name[:-5]},{synset} 1 2 9 9 {synset} 3 3 8 8 \n"
    for name, synset in reversed(list(zip(VAL, VAL_SYNSETS, strict=True)))
)


def xml(objects, width=100, height=50):
    body = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{box[0]}</xmin><ymin>{box[1]}</ymin>"
        f"<xmax>{box[2]}</xmax><ymax>{box[3]}</ymax></bndbox></object>"
        for name, box in objects
    )
    size = f"<size><width>{width}</width><height>{height}</height></size>"
    return f"<annotation><filename>%s</filename>{size}{body}</annotation>".encode()


BOXES = {"n01440764/n01440764_2.xml": xml([("n01440764", (25, 25, 75, 50))])}


def tar(members, mode="w", format=tarfile.GNU_FORMAT):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode, format=format) as archive:
        for name, data in reversed(members.items()):
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def meta_mat():
    import scipy.io

    names = [
        "ILSVRC2012_ID",
        "WNID",
        "words",
        "gloss",
        "num_children",
        "children",
        "wordnet_height",
        "num_train_images",
    ]
    rows = [(k, synset, name, "", 0, [], 0, 3) for k, (synset, name) in enumerate(DEVKIT.items(), 1)]
    rows.append((5, "n00001740", "entity", "", 4, [1, 2, 3, 4], 1, 0))
    buffer = io.BytesIO()
    scipy.io.savemat(buffer, {"synsets": np.array(rows, [(name, object) for name in names]).reshape(-1, 1)})
    return buffer.getvalue()


def put_all(folder, files):
    for name, data in files.items():
        put(folder / name, data)
    return folder


def official(raw):
    inner = {
        f"{synset}.tar": tar({name[10:]: data for name, data in TRAIN.items() if name.startswith(synset)})
        for synset in LABELS
    }
    devkit = {
        "ILSVRC2012_devkit_t12/data/meta.mat": meta_mat(),
        "ILSVRC2012_devkit_t12/data/ILSVRC2012_validation_ground_truth.txt": DEVKIT_IDS.encode(),
    }
    put(raw / "ILSVRC2012_img_train.tar", tar(inner))
    put(raw / "ILSVRC2012_img_val.tar", tar(VAL))
    put(raw / "ILSVRC2012_devkit_t12.tar.gz", tar(devkit, "w:gz"))
    put(raw / "ILSVRC2012_bbox_train_v2.tar.gz", tar(BOXES, "w:gz"))
    return raw


def kaggle(raw):
    put_all(raw / "ILSVRC/Data/CLS-LOC/train", TRAIN)
    put_all(raw / "ILSVRC/Data/CLS-LOC/val", VAL)
    put_all(raw / "ILSVRC/Annotations/CLS-LOC/train", BOXES)
    return put_all(raw, {"LOC_synset_mapping.txt": MAPPING, "LOC_val_solution.csv": SOLUTION})


def class_folders(raw):
    put_all(raw / "train", TRAIN | BOXES)
    put_all(raw / "val", {f"{synset}/{name}": VAL[name] for name, synset in zip(VAL, VAL_SYNSETS, strict=True)})
    return put_all(raw, {"LOC_synset_mapping.txt": MAPPING})


def flat(raw):
    put_all(raw / "train", TRAIN)
    put_all(raw / "validation", VAL)
    put_all(raw / "bounding_boxes", BOXES)
    return put_all(raw, {"LOC_synset_mapping.txt": MAPPING, "synset_labels.txt": SYNSET_LABELS})


def irregular(raw):
    """A class per kind of file that trips some reader. Returns the right RGB pixels by class."""
    colour = quadrants(64, 48)
    gray = Image.fromarray(np.tile(np.arange(0, 256, 4, dtype=np.uint8), (48, 1)))
    files = {
        "cmyk": encoded(colour.convert("CMYK")),
        "exif": encoded(colour, orientation=6),
        "gray": encoded(gray),
        "plain": encoded(colour),
        "png": encoded(colour, "PNG"),
        "progressive": encoded(colour, progressive=True),
    }
    put_all(raw / "train", {f"{kind}/x.JPEG": data for kind, data in files.items()})
    return {kind: np.asarray(gray.convert("RGB") if kind == "gray" else colour) for kind in files}
