"""Every command with URLs gives what it gives with folders."""

import numpy as np
import pytest

from dataprep.converters import convert, reshard, write_dataset
from dataprep.converters.sources.volumes import blocks
from dataprep.core import OutputError, UsageError
from dataprep.indexers import index
from dataprep.readers import RecordReader, open_split
from dataprep.reports import inspect, preview
from dataprep.verifiers import diff, verify
from tests.support import cubes, imagenet, records
from tests.support.files import dataprep, put, snapshot, zip_folder
from tests.support.pictures import encoded, noise


def test_the_same_bytes_and_proofs(reference, s3, tmp_path):
    raw, out = s3.upload(reference.raw, "raw"), s3 / "out"
    reference.case.convert(raw, out)
    assert snapshot(s3.download("out", tmp_path / "copy")) == reference.files
    report = verify(out, deep=True, against=raw)
    has_foreground = (reference.out / "foreground").exists()
    assert (report.findings, report.unchecked, len(report.proved)) == ([], [], 4 + has_foreground)
    np.testing.assert_equal(list(open_split(out)), list(open_split(reference.out)))
    assert (inspect(out), diff(out, reference.out).same_bytes) == (inspect(reference.out), True)
    assert not any(file.written for file in index(out))

    name = reference.manifest.splits["train"].shards[0].files[0]
    s3.files.pipe_file(f"{out}/{name}", (reference.out / name).read_bytes()[:-1])
    assert {finding.file for finding in verify(out).faults} == {name}
    reference.case.convert(raw, out)
    assert s3.files.cat_file(f"{out}/{name}") == (reference.out / name).read_bytes()


def same_as_local(dataset, raw, s3, tmp_path, **options):
    local = convert(dataset, raw, tmp_path / "local", workers=1, **options)
    assert convert(dataset, s3.upload(raw, "raw"), s3 / "out", workers=1, **options) == local
    assert verify(s3 / "out", against=s3 / "raw").findings == []


def test_a_users_records(s3, tmp_path):
    local = write_dataset(tmp_path / "local", records.ITEMS, records.build, shards=3, workers=1)
    assert write_dataset(s3 / "out", records.ITEMS, records.build, shards=3, workers=2) == local
    assert snapshot(s3.download("out", tmp_path / "copy")) == snapshot(tmp_path / "local")
    [batch] = RecordReader(s3 / "out", "val", batch_size=7, output="numpy")
    assert batch["caption"] == [f"photo {number}" for number in records.ITEMS["val"]]


def test_zips_and_tars_are_read_in_place(drawn, s3, tmp_path):
    zip_folder(drawn, ".", tmp_path / "coco/raw/all.zip")
    same_as_local("coco", tmp_path / "coco/raw", s3, tmp_path / "coco", shards=1)
    s3.url += " again"
    same_as_local("imagenet", imagenet.official(tmp_path / "raw"), s3, tmp_path, shards=1)


def test_every_container_of_volumes(s3, tmp_path):
    for number, kind in enumerate(cubes.CONTAINERS):
        cubes.save(tmp_path / f"raw/v{number}", kind, cubes.random_volume(number, (5, 6, 7)))
    same_as_local("volumes", tmp_path / "raw", s3, tmp_path)


def test_a_large_volume_is_uploaded_in_parts_and_joined(s3, tmp_path, monkeypatch):
    """The data's slabs are large enough for S3 to join them, and the label's are not."""
    monkeypatch.setattr(blocks, "_SLAB_BYTES", 42 << 20)
    cubes.save(tmp_path / "raw/train/data", "npy", cubes.random_volume(0, (13, 512, 512, 4)))
    cubes.save(tmp_path / "raw/train/label", "npy", cubes.random_volume(1, (13, 512, 512), np.uint8))
    same_as_local("volumes", tmp_path / "raw", s3, tmp_path, axes="DHWC")


def test_more_than_a_thousand_keys_in_a_listing(s3):
    picture = encoded(noise(8, 8))
    s3.files.pipe({s3 / f"raw/train/cat/{number}.jpg": picture for number in range(1100)})
    s3.files.pipe_file(s3 / "raw/train/dog/", b"")  # As a console marks a folder.
    assert convert("imagenet", s3 / "raw", s3 / "out", workers=2).splits["train"].records == 1100


def test_the_command_line_and_other_writers_shards(drawn, s3, tmp_path):
    assert dataprep("convert", "coco", drawn, s3 / "out", "--shards", 2).returncode == 0
    s3.files.copy(s3 / "out/val-*", s3 / "bare/")
    assert "2 index files with 9 lines: 2 written" in dataprep("index", s3 / "bare/val-*").stdout
    assert (verify(s3 / "bare").findings, len(open_split(s3 / "bare", "val"))) == ([], 9)
    assert inspect(s3 / "bare").splits["val"].records == 9
    reshard(s3 / "bare", s3 / "adopted", shards=3, workers=1)
    reshard(s3 / "out", tmp_path / "val", splits="val", format="ofrecord", workers=1)
    assert diff(s3 / "adopted", tmp_path / "val").same_content
    preview(s3 / "out", s3 / "page.html")
    assert b"<figure>" in s3.files.cat_file(s3 / "page.html")
    assert "samples/s" in dataprep("bench", s3 / "out", "--steps=1", "--warmup=0", "--batch-size=1").stdout


def test_overwriting_and_what_is_never_written_to(drawn, s3, tmp_path):
    convert("coco", drawn, s3 / "out", workers=1, shards=3)
    with pytest.raises(OutputError, match="--overwrite"):
        convert("coco", drawn, s3 / "out", workers=1, shards=2)
    for out in (s3 / "out", tmp_path / "local"):
        convert("coco", drawn, out, workers=1, shards=2, overwrite=True)
    assert snapshot(s3.download("out", tmp_path / "copy")) == snapshot(tmp_path / "local")

    with pytest.raises(OutputError, match=r"notes\.txt"):
        convert("coco", drawn, s3.upload(put(tmp_path / "mine/notes.txt", "x").parent, "mine"), workers=1)
    with pytest.raises(UsageError, match="overlap"):
        convert("coco", s3 / "raw", s3 / "raw/out")
