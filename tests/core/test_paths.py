import io
import random

import pytest

from dataprep.converters import convert
from dataprep.core import DataError
from dataprep.core.paths import as_path
from dataprep.core.read_ahead import RangeFile
from dataprep.verifiers import verify


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("sftp://me:hunter2@host/a/b", "sftp://host/a/b"),
        ("ftp://token@host:21/a@b", "ftp://host:21/a@b"),
        ("https://host/coco.zip?X-Amz-Signature=hunter2&a=b", "https://host/coco.zip"),
        ("s3://bucket/what?.jpg", "s3://bucket/what?.jpg"),
    ],
)
def test_a_url_is_shown_without_its_secrets(url, shown):
    path = as_path(url)
    assert (str(path), path.name) == (shown, shown.rpartition("/")[2])
    assert "hunter2" not in repr(path)
    assert str(DataError(f"{url} is bad", [url], url)) == f"{shown} is bad\n  {shown}\n{shown}"


@pytest.mark.parametrize("frugal", [False, True])
def test_a_range_file_reads_as_a_file_does(frugal):
    rng = random.Random(0)
    data, fetched, used = rng.randbytes(3 << 20), [], 0
    file = RangeFile(lambda at, size: fetched.append(size) or data[at : at + size], len(data), frugal)
    plain = io.BytesIO(data)
    for _ in range(2000):
        if rng.random() < 0.1:
            plain.seek(file.seek(rng.randrange(len(data) + 9)))
        size = rng.randrange(9000)
        read = file.read(size)
        assert read == plain.read(size)
        used += len(read)
    assert sum(fetched) <= 1.25 * used if frugal else len(fetched) < 500


def test_a_file_system_that_is_no_object_store(drawn, tmp_path):
    local = convert("coco", f"file://{drawn}", tmp_path / "out", workers=1, shards=1)
    assert convert("coco", drawn, f"memory://{tmp_path.name}/out", workers=1, shards=1) == local
    assert verify(f"memory://{tmp_path.name}/out").findings == []
