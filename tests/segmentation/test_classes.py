"""What masks' values and colours are stored as."""

import numpy as np
import pytest
from numpy.testing import assert_equal

from dataprep.converters import convert, plan_conversion
from dataprep.core import DataError, UsageError
from dataprep.readers import open_split
from dataprep.reports import preview, summarize
from tests.support.scenes import coloured, converted, decoded, labels, photo, relabelled, save, stored_masks, write
from tests.support.tiles import write_tiff

COLOURS = {0: (128, 128, 128), 1: (0, 0, 0), 2: (128, 64, 128)}
NAMES = ["sky", "side walk", "road 2"]
TABLE = "name,r,g,b\nsky,128,128,128\nside walk,0,0,0\nroad 2,128,64,128\n"


def put(raw, mask, name="a", suffix="png", **options):
    save(raw / f"images/{name}.png", photo(ord(name[-1]), *mask.shape[:2]))
    path = raw / f"masks/{name}.{suffix}"
    write_tiff(path, mask, **options) if suffix == "tif" else save(path, mask, **options)
    return mask


def nodata(value):
    return {"suffix": "tif", "extratags": [(42113, "s", 0, str(value), True)]}


FORMS = {
    "gray": lambda mask: (mask, {}),
    "palette": lambda mask: (mask, {"palette": COLOURS}),
    "2-bit palette": lambda mask: (mask, {"palette": COLOURS, "bits": 2}),
    "16 bits": lambda mask: (mask.astype(np.uint16), {}),
    "equal channels": lambda mask: (np.dstack([mask] * 3), {}),
    "rgb": lambda mask: (coloured(mask, COLOURS), {}),
    "rgba": lambda mask: (np.dstack([coloured(mask, COLOURS), np.full_like(mask, 255)]), {}),
    "rgb bmp": lambda mask: (coloured(mask, COLOURS), {"suffix": "bmp"}),
    "rgb tiff": lambda mask: (coloured(mask, COLOURS), {"suffix": "tif", "photometric": "rgb"}),
    "shuffled palette": lambda mask: ((mask + 1) % 3, {"palette": {(k + 1) % 3: v for k, v in COLOURS.items()}}),
    "float tiff": lambda mask: (mask.astype(np.float32), {"suffix": "tif"}),
    "int32 tiff": lambda mask: (mask.astype(np.int32), {"suffix": "tif", "compression": "lzw"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_mask(form, raw, out):
    drawn = {"a": labels(0, range(3)), "b": labels(1, [0, 1])}  # In colour, the second is all gray.
    for name, mask in drawn.items():
        pixels, options = FORMS[form](mask)
        put(raw, pixels, name, **options)
    write(raw / "class_dict.csv", TABLE)
    assert [entry.name for entry in converted(raw, strict=form != "shuffled palette").classes] == NAMES
    assert_equal(stored_masks(out), drawn)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (
            "labelmap.txt",
            "# label:color_rgb:parts:actions\nsky:128,128,128::\nside walk:0,0,0::\nroad 2:128,64,128:a,b:",
        ),
        ("label_colors.txt", "128 128 128\tsky\n0 0 0\t\tside walk\n128 64 128 road 2\n"),
        ("classes.txt", "sky 128 128 128\nside walk 0 0 0\nroad 2 128 64 128"),
        ("classes.txt", "2 road 2 #804080\n0 sky #808080\n1 side walk #000000"),
        (
            "classes.csv",
            "My classes;;;\n\nR;G;B;Name\r\n128;128;128;sky\r\n;;;\r\n0;0;0;side walk\r\n128;64;128;road 2",
        ),
        ("class_dict.csv", '"name","r","g","b"\n"sky",128,128,128\n"side walk",0,0,0\n"road 2",128,64,128'),
        ("class_dict.csv", TABLE.replace(",", ", ").encode("utf-16")),
        ("classes.csv", "\ufeffid,class,colour\n0,sky,#808080\n1,side walk,#000000\n2,road 2,#804080"),
        ("class_dict.csv", "name,r,g,b\nsky,128.0,128.0,128.0\nside walk,0.0,0.0,0.0\nroad 2,128.0,64.0,128.0"),
        ("classes.csv", 'id,name,color\n0,sky,"(128, 128, 128)"\n1,side walk,"(0, 0, 0)"\n2,road 2,"(128, 64, 128)"'),
        ("classes.txt", "|name|hex|\n|---|---|\n| sky | #808080 |\n| side walk | #000000 |\n| road 2 | #804080 |"),
        ("labels.txt", '0 128 128 128 1 1 1 "sky"\n1 0 0 0 0.5 1 1 "side walk"\n2 128 64 128 1 1 1 "road 2"'),
        ("id2label.json", '{"sky": [128, 128, 128], "side walk": [0, 0, 0], "road 2": "#804080"}'),
        (None, "#808080=sky,#000000=side walk,#804080=road 2"),
    ],
)
def test_tables_of_colours(file, text, raw, out):
    put(raw, coloured(mask := labels(0, range(3)), COLOURS))
    if file:
        write(raw / file, text)
    manifest = converted(raw, strict=True, class_names=None if file else text)
    assert [(entry.label, entry.name) for entry in manifest.classes] == list(enumerate(NAMES))
    assert_equal(stored_masks(out), {"a": mask})


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("classes.txt", "sky\r\nside walk\r\nroad 2\r\n\r\n"),
        ("class_names.txt", "__ignore__\nsky\nside walk\nroad 2"),
        ("labels.txt", "Name\nsky\nside walk\nroad 2"),
        ("labels.txt", "1: side walk\n0: sky\n\n2: road 2"),
        ("classes.txt", "sky,0\nside walk,1\nroad 2,2\nvoid,255"),
        ("_classes.csv", "Pixel Value, Class\n0, sky\n1, side walk\n2, road 2"),
        ("id2label.json", '{"0": "sky", "2": "road 2", "1": "side walk"}'),
        ("id2label.json", '{"sky": 0, "road 2": 2, "side walk": 1}'),
        ("classes.txt", "Classes:\n\nsky\nside walk\nroad 2"),
        ("classes.txt", "id name\n1 - side walk\n0 - sky\n2 - road 2"),
        (None, NAMES),
        (None, dict(enumerate(NAMES))),
        (None, "sky, side walk,road 2"),
    ],
)
def test_lists_of_names(file, text, raw):
    put(raw, labels(0, range(3)))
    if file:
        write(raw / file, text)
    manifest = converted(raw, strict=True, class_names=None if file else text)
    assert [(entry.label, entry.name) for entry in manifest.classes] == list(enumerate(NAMES))


@pytest.mark.parametrize(
    ("text", "guess"),
    [
        ("side walk 1\nroad 2 2\nsky 0", "the number after a name is its value"),
        ("My classes\nname\nsky\nside walk\nroad 2", "'My classes' is a title"),
        ("Streets\n\nid name\n0 sky\n1 side walk\n2 road 2", "'Streets' is a title"),
        ("Legend\n0 sky\n1 side walk\n2 road 2", "'Legend' is a title"),
    ],
)
def test_lists_that_need_a_guess(text, guess, raw):
    put(raw, labels(0, range(3)))
    write(raw / "classes.txt", text)
    manifest = converted(raw)
    assert [(entry.label, entry.name) for entry in manifest.classes] == list(enumerate(NAMES))
    assert guess in manifest.assumed[0].statement


def test_numbered_namesakes_are_names(raw):
    put(raw, labels(0, range(2)))
    write(raw / "classes.txt", "grade 1\ngrade 2")
    assert [(each.label, each.name) for each in converted(raw, strict=True).classes] == [(0, "grade 1"), (1, "grade 2")]


def test_an_image_in_two_lists_is_warned_of(raw, out):
    for name in "ab":
        put(raw, labels(0, range(3)), name)
    write(raw / "train.txt", "a\nb")
    write(raw / "val.txt", "b")
    assert "train.txt and val.txt both name images/b.png" in convert("segmentation", raw, out, workers=1).warnings[0]


def test_a_list_from_elsewhere_is_not_needed_again(raw, out, tmp_path):
    put(raw, labels(0, range(3)))
    manifest = converted(raw, class_names=write(tmp_path / "mine.csv", TABLE))
    assert str(tmp_path) not in (out / "manifest.json").read_text()
    assert [entry.name for entry in manifest.classes] == NAMES


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a\n\nb\nc", "line 2 is blank"),
        ("0 a\n0 b", "two classes for the value 0"),
        ("a,0,0,0\nb,1,2,300", "line 2 is not a class"),
        ("a,0,0,0\nb,1,2,3\nc", "line 3 is not a class"),
        ("a,0,0,0\nb,0,0,0\nc,128,64,128", "two classes for the colour #000000"),
        ("", "lists no classes"),
    ],
)
def test_bad_lists(text, words, raw):
    put(raw, coloured(labels(0, [1, 2]), COLOURS))
    write(raw / "classes.txt", text)
    with pytest.raises(DataError, match=rf"classes\.txt.*{words}"):
        plan_conversion("segmentation", raw, workers=1)


@pytest.mark.parametrize(
    ("values", "options", "stored", "guess"),
    [
        ([0, 1, 3], {}, {0: 0, 1: 1, 3: 3}, None),
        ([0, 1, 255], {}, {0: 0, 1: 1}, "255 is no class"),
        ([0, 1, 255], {"ignore": 255}, {0: 0, 1: 1}, None),
        ([0, 255], {}, {0: 0, 255: 1}, "255 is a class"),
        ([0, 255], {"class_names": "land,road"}, {0: 0, 255: 1}, "255 is road"),
        ([0, 255], {"class_names": "0=land,255=road"}, {0: 0, 255: 1}, None),
        ([0, 128, 255], {"ignore": "none", "class_names": "0=a,128=b,255=c"}, {0: 0, 128: 1, 255: 2}, None),
        ([0, 128, 255], {"ignore": "none"}, {0: 0, 128: 1, 255: 2}, "become labels from 0"),
        ([0, 1, 2], {"ignore": [0]}, {1: 1, 2: 2}, None),
        ([0, 1, 2, 255], {"reduce_zero_label": True}, {1: 0, 2: 1}, "255 is no class"),
        ([0, 1, 2], {"class_names": "void,a,b", "ignore": "Void"}, {1: 1, 2: 2}, None),
        ([0, 100, 7100, 65_535], {}, {0: 0, 100: 1, 7100: 2}, "65535 is no class"),
        ([0, 1, 2, 3], {"classes": "3,both=0+1"}, {3: 0, 0: 1, 1: 1}, None),
        ([0, 1, 2, 3], {"class_names": "a,b,c,d", "classes": {"x": ["d", "b"], "a": "a"}}, {3: 0, 1: 0, 0: 1}, None),
    ],
)
def test_labels(values, options, stored, guess, raw, out):
    mask = put(raw, labels(0, values, dtype=np.uint8 if max(values) < 256 else np.uint16))
    manifest = converted(raw, strict=not guess, **options)
    assert_equal(stored_masks(out), {"a": relabelled(mask, stored)})
    assert {entry.label for entry in manifest.classes} == set(stored.values())
    assert not guess or any(guess in each.statement for each in manifest.assumed)


def test_one_bit_masks(raw, out):
    mask = put(raw, labels(0, [0, 1]).astype(bool))
    converted(raw, strict=True)
    assert_equal(stored_masks(out), {"a": mask})


@pytest.mark.parametrize(("value", "dtype"), [(0, np.uint8), (-9999, np.int16), (np.nan, np.float32)])
def test_nodata_is_never_a_class(value, dtype, raw, out):
    drawn = {"a": put(raw, labels(0, [value, 1, 2], dtype=dtype), **nodata(value))}
    drawn["b"] = put(raw, labels(1, [value, 1], dtype=dtype), "b", "tif")
    assert [entry.label for entry in converted(raw).classes] == [1, 2]
    assert_equal(stored_masks(out), {name: relabelled(mask, {1: 1, 2: 2}) for name, mask in drawn.items()})


def test_a_split_alone_has_the_labels_of_the_whole(raw, out):
    put(raw / "train", labels(0, [0, 1, 255]))
    mask = put(raw / "val", labels(1, [0, 255]), "b")
    converted(raw, splits=["val"])
    assert_equal(stored_masks(out, "val"), {"b": mask})


@pytest.mark.parametrize(
    ("masks", "words"),
    [
        ([(labels(0, [0, 127, 255]), {})], "whether 255 is a class.*shades of gray.*--ignore none"),
        ([(labels(0, [0, 1]), {}), (labels(0, [0, 255]), {})], "whether 255 is a class.*none has both"),
        ([(labels(0, [0, 255]), nodata(255))], "whether 255 is a class.*declared nodata"),
        ([(labels(0, [*range(0, 255, 4), *[255] * 99], 64, 64), {})], "whether 255 is a class.*smoothed"),
        (
            [(coloured(labels(0, [1, 2]), COLOURS), {})],
            r"no table.*#804080 or 128,64,128 \(384 pixels\).*--class-names",
        ),
        ([(labels(0, [0, 255]), {"suffix": "jpg"})], "JPEGs"),
        (
            [(labels(0, [0, 1]), {"palette": {1: (9, 0, 0)}}), (labels(0, [0, 1]), {"palette": {1: (0, 9, 0)}})],
            "--mask-by",
        ),
        ([(labels(0, [0, 1]), {"palette": {1: (2, 2, 2)}}), (labels(0, [0, 1, 2]), {})], "--mask-by"),
        ([(labels(0, [0, 1, -1], dtype=np.int16), {"suffix": "tif"})], r"a\.tif.*value -1 \(256 pixels\).*--ignore"),
        ([(labels(0, [0, 0.5], dtype=np.float32), {"suffix": "tif"})], r"value 0\.5 \(384 pixels\)"),
        ([(np.dstack([labels(0, [0, 255])] * 4), {})], "transparent pixels"),
        ([(np.arange(4900, dtype=np.uint16).reshape(70, 70), {})], "over 4,096 different values"),
    ],
)
def test_unclear_masks_are_refused(masks, words, raw):
    for name, (mask, options) in zip("ab", masks, strict=False):
        put(raw, mask, name, **options)
    with pytest.raises(DataError, match=f"(?s){words}"):
        converted(raw)


def test_an_unknown_value_or_colour_is_named_with_its_file_and_count(raw, out):
    write(raw / "class_dict.csv", TABLE)
    put(raw, good := labels(0, range(3)))
    put(raw, np.where(np.arange(768).reshape(24, 32) < 5, 9, good).astype(np.uint8), "b")
    (odd := coloured(good, COLOURS))[0, :3] = 1, 2, 3
    put(raw, odd, "c")
    words = r"(?s)masks/b\.png.*value 9 \(5 pixels\).*masks/c\.png.*#010203 or 1,2,3 \(3 pixels\).*class_dict\.csv"
    with pytest.raises(DataError, match=words):
        converted(raw)
    assert converted(raw, on_error="skip").splits["train"].records == 1
    converted(raw, ignore="9,#010203", strict=True)
    assert {name: (mask == 255).sum() for name, mask in stored_masks(out).items()} == {"a": 0, "b": 5, "c": 3}


@pytest.mark.parametrize(
    "options",
    [
        {"ignore": "nothing"},
        {"classes": "absent"},
        {"class_names": "a,b", "reduce_zero_label": True},
        {"class_names": "0="},
    ],
)
def test_wrong_usage(options, raw):
    put(raw, labels(0, [0, 1]))
    with pytest.raises(UsageError):
        converted(raw, **options)


def test_over_255_classes_take_16_bits_under_another_key(raw, out):
    mask = put(raw, labels(0, [*range(300), 65_535], 80, 80, np.uint16))
    assert len(converted(raw).classes) == 300
    [record] = open_split(out, "train")
    assert "image/segmentation/class/encoded" not in record
    assert_equal(decoded(record["image/segmentation/class/encoded_16bit"]), mask)


def test_summary_and_preview_show_each_share(raw, out, tmp_path):
    put(raw, labels(0, [0, 0, 0, 0, 0, 1, 1, 255]))
    summary = " ".join(summarize(converted(raw, class_names=["sky", "<b>", "rare"])).split())
    assert "0 sky 62.5% 1 <b> 25.0% 2 rare 0.0% ignored 12.5%" in summary
    page = preview(out, tmp_path / "page.html").read_text()
    assert all(text in page for text in ("<span>&lt;b&gt;</span><small>25.0%", "No pixel of rare", "12.5%"))


def test_labels_that_cannot_be_meant_get_a_warning(raw):
    put(raw, labels(0, [0]))
    assert "only one class" in converted(raw).warnings[0]
