"""Past a limit, the refusal comes from a header or a scan, before anything is unpacked or allocated."""

import json
import random
import struct
import zipfile
import zlib

import pytest

from dataprep.converters import convert, plan_conversion
from dataprep.core import DataError, limits
from dataprep.formats import tfrecord
from dataprep.reports import inspect
from dataprep.verifiers import verify
from tests.support import imagenet, sidecars
from tests.support.coco import PICTURES, document, write_raw
from tests.support.files import put, zip_folder
from tests.support.pictures import encoded, quadrants


@pytest.mark.parametrize("wrap", [bytes, zlib.compress])
def test_record_size(wrap, tmp_path):
    shard = put(tmp_path / "train.tfrecord", wrap(tfrecord.FORMAT.header(2**31) + b"x" * 99))
    with pytest.raises(DataError, match=r"record 0 \(byte 0\): its length reads 2,147,483,648, over the limit"):
        inspect(shard)
    assert not verify(shard).ok


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_image_pixels(format, tmp_path, out):
    data = bytearray(encoded(quadrants(), format))
    if format == "PNG":
        data[16:24] = struct.pack(">II", 15000, 15000)
        data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    else:
        at = data.index(b"\xff\xc0") + 5
        data[at : at + 4] = struct.pack(">HH", 15000, 15000)
    with pytest.raises(DataError, match=r"b\.jpg.*over the limit of 178,000,000 pixels"):
        convert("coco", write_raw(tmp_path / "raw", pictures=PICTURES | {"b.jpg": bytes(data)}), out, workers=1)


def test_json_nesting(tmp_path, out):
    text = json.dumps(document())[:-1] + ', "info": ' + "[" * 10**6 + "]" * 10**6 + "}"
    with pytest.raises(DataError, match=r"instances_val2017\.json is nested over the limit of 100"):
        convert("coco", write_raw(tmp_path / "raw", text), out, workers=1)


def test_nesting_is_counted_outside_strings_wherever_a_chunk_ends(monkeypatch):
    rng = random.Random(0)
    for depth in [99, 100, 101] * 20:
        value = "x"
        for _ in range(depth):
            value = rng.choice([[value, "".join(rng.choices('[]{}"\\', k=5))], {'\\"[': value}])
        monkeypatch.setattr(limits, "_CHUNK", rng.randint(2, 200))
        assert limits.is_nested_too_deep(json.dumps(value).encode()) == (depth > 100)


def test_archive_expansion(tmp_path, out, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION_BYTES", 1 << 20)
    folder = write_raw(tmp_path / "plain", pictures=PICTURES | {"b.jpg": bytes(2 << 20)})
    with pytest.raises(DataError, match=r"b\.jpg.*over the limit of 200 times"):
        convert("coco", zip_folder(folder, ".", tmp_path / "coco.zip", zipfile.ZIP_DEFLATED), out, workers=1)

    raw = imagenet.official(tmp_path / "raw")
    put(raw / "ILSVRC2012_bbox_train_v2.tar.gz", imagenet.tar({"x.xml": bytes(2 << 20)}, "w:gz"))
    with pytest.raises(DataError, match=r"bbox_train_v2\.tar\.gz.*over the limit of 200 times"):
        convert("imagenet", raw, tmp_path / "other", workers=1)


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{k + 1}: &a{k + 1} [*a{k}, *a{k}]\n" for k in range(60))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (ALIAS_BOMB, "over the limit of 200,000 values"),
        ("a: &a [*a]", "nested over the limit of 100 levels"),
        ("a:\n" + "- " * 101 + "x", "nested over the limit of 100 levels"),
        ("a:\n" + "- " * 100_000 + "x", "nested over the limit of 100 levels"),
        ("#" * 2**20, "over the limit of 1,048,576 bytes"),
    ],
    ids=["aliases", "cycle", "deep", "deeper", "long"],
)
def test_yaml(text, words, tmp_path):
    raw = sidecars.write(tmp_path, {"a.jpg": None, "a.txt": "", "data.yaml": f"names: [cat]\n{text}"})
    with pytest.raises(DataError, match=rf"data\.yaml is {words}"):
        plan_conversion("yolo", raw, workers=1)


@pytest.mark.parametrize("codec", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "definition", ['<!ENTITY a "dog">', '<!ENTITY a SYSTEM "name.txt">', '<!ATTLIST object b CDATA "c">']
)
def test_xml_defines_nothing(definition, codec, tmp_path):
    xml = f"<!DOCTYPE annotation [\n{definition}]>{sidecars.voc_xml(sidecars.voc_object('&a;'))}"
    raw = sidecars.write(tmp_path, {"a.jpg": None, "a.xml": xml.encode(codec), "name.txt": "dog"})
    with pytest.raises(DataError, match=r"a\.xml, line 2: <![A-Z]+ is not allowed"):
        plan_conversion("voc", raw, workers=1)


def test_xml_opens_no_other_file_and_may_nest_deeply(tmp_path):
    definitions = put(tmp_path / "a.dtd", "<!ENTITY a 'dog'>")
    start = f'<!DOCTYPE annotation SYSTEM "{definitions}">'
    raw = sidecars.write(
        tmp_path / "raw", {"a.jpg": None, "a.xml": start + sidecars.voc_xml(sidecars.voc_object("&a;"))}
    )
    with pytest.raises(DataError, match=r"a\.xml is not valid XML, at line 2: undefined entity"):
        plan_conversion("voc", raw, workers=1)
    put(raw / "a.xml", sidecars.voc_xml(sidecars.voc_object(more="<x>" * 100_000 + "</x>" * 100_000)))
    assert plan_conversion("voc", raw, workers=1).splits["train"].found["annotations"] == 1


@pytest.mark.parametrize(("layout", "name"), [("yolo", "a.txt"), ("voc", "a.xml")])
def test_label_file_size(layout, name, tmp_path):
    with pytest.raises(DataError, match=f"{name} is over the limit of 16,777,216 bytes"):
        plan_conversion(layout, sidecars.write(tmp_path, {"a.jpg": None, name: bytes(2**24 + 1)}), workers=1)
