"""Labels in a wrong convention, in all of a split or in a part of it, and sound sets that must get no warning."""

import numpy as np
import pytest

from tests.support.coco import Converted
from tests.support.pictures import encoded, noise

WIDTH, HEIGHT, IMAGES = 400, 300, 20
PICTURE = encoded(noise(WIDTH, HEIGHT))


def outline(x, y, w, h, across=1, down=1):
    return [[value for a, b in ((x, y), (x + w, y), (x + w, y + h), (x, y + h)) for value in (a / across, b / down)]]


def sound(x, y, w, h):
    return {"bbox": [x, y, w, h], "segmentation": outline(x, y, w, h), "keypoints": [x, y, 2, x + w, y + h, 1, 0, 0, 0]}


def box_alone(x, y, w, h):
    return {"bbox": [x, y, w, h]}


def warnings_of(folder, change, images, base=sound, objects=5):
    """The first `objects` of the first `images` are changed."""
    rng, annotations = np.random.default_rng(0), []
    for image in range(IMAGES):
        for number in range(5):
            size = (rng.uniform(0.05, 0.2, 2) * (WIDTH, HEIGHT)).astype(int)
            box = [*rng.integers(0, (WIDTH, HEIGHT) - size).tolist(), *size.tolist()]
            labels = base(*box) | (change(*box) if image < images and number < objects else {})
            annotations.append({"id": len(annotations), "image_id": image, "category_id": 1} | labels)
    content = {
        "images": [{"id": k, "file_name": f"{k}.jpg", "width": WIDTH, "height": HEIGHT} for k in range(IMAGES)],
        "annotations": annotations,
        "categories": [{"id": 1, "name": "thing", "keypoints": ["a", "b", "c"]}],
    }
    return Converted(folder, content, pictures={f"{k}.jpg": PICTURE for k in range(IMAGES)}).manifest.warnings


IN_PART = {
    "masks of val are empty": lambda *box: {"segmentation": outline(*box, WIDTH, HEIGHT)},
    "boxes of val are under a pixel": lambda x, y, w, h: {"bbox": [x / WIDTH, y / HEIGHT, w / WIDTH, h / HEIGHT]},
    "boxes of val do not fit their own masks": lambda x, y, w, h: {"bbox": [x, y, x + w, y + h]},
    "keypoints of val lie in the top left": lambda x, y, w, h: {"keypoints": [x / WIDTH, y / HEIGHT, 2]},
    "keypoints of val lie far outside": lambda x, y, w, h: {"keypoints": [x + 2 * WIDTH, y, 2]},
    "boxes of val reach outside": lambda x, y, w, h: {"bbox": [WIDTH - 5, y, w, h], "segmentation": []},
}


@pytest.mark.parametrize("images", [3, IMAGES])
@pytest.mark.parametrize("words", IN_PART)
def test_a_wrong_convention_in_several_images_names_them(words, images, tmp_path):
    [warning] = warnings_of(tmp_path, IN_PART[words], images)
    assert words in warning
    assert f"{images} images: 0.jpg, 1.jpg, 2.jpg" in warning


@pytest.mark.parametrize(("images", "objects"), [(2, 5), (IMAGES, 1)])
@pytest.mark.parametrize("words", IN_PART)
def test_a_few_odd_labels_get_no_warning(words, images, objects, tmp_path):
    assert warnings_of(tmp_path, IN_PART[words], images, objects=objects) == ()


WITHOUT_MASKS = {
    "Read as a centre and a size": lambda x, y, w, h: {"bbox": [x + w / 2, y + h / 2, w, h]},
    "Read as two corners": lambda x, y, w, h: {"bbox": [x, y, x + w, y + h]},
    "If they are percentages": lambda x, y, w, h: {"bbox": [x / 4, y / 3, w / 4, h / 3]},
}


@pytest.mark.parametrize("words", WITHOUT_MASKS)
def test_a_wrong_convention_with_no_masks_to_show_it(words, tmp_path):
    [warning] = warnings_of(tmp_path, WITHOUT_MASKS[words], IMAGES, box_alone)
    assert words in warning


def test_boxes_that_are_drawn_past_the_edge_are_no_other_convention(tmp_path):
    assert warnings_of(tmp_path, lambda x, y, w, h: {"bbox": [WIDTH - w + 6, y, w, h]}, IMAGES, box_alone, 1) == ()


def test_slivers_may_have_empty_masks(tmp_path):
    assert warnings_of(tmp_path, lambda x, y, w, h: sound(x + 0.1, y, 0.2, h), IMAGES) == ()
