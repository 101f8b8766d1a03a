import io
import random
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from dataprep.converters import convert
from dataprep.core import DataError, Progress, StorageError
from dataprep.core.storage.paths import as_path
from dataprep.core.storage.read_ahead import RangeFile
from dataprep.verifiers import verify
from tests.support.files import put, zip_folder
from tests.support.pictures import encoded, noise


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


@pytest.mark.parametrize("other", ["s3a://bucket/a/", "s3:///bucket//a", "S3://bucket/x/../a"])
def test_spellings_of_one_place_are_equal(other):
    assert as_path(other) == as_path("s3://bucket/a")


@pytest.fixture
def served(tmp_path):
    """An LZMA zip on a loopback HTTP server, which answers with the statuses in `failures` before it behaves."""
    for number in range(3):
        put(tmp_path / f"raw/train/cat/{number}.jpg", encoded(noise(8, 8, number)))
    data, failures = zip_folder(tmp_path / "raw", ".", tmp_path / "raw.zip", zipfile.ZIP_LZMA).read_bytes(), []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            first, last = self.headers.get("Range", f"bytes=0-{len(data)}")[6:].split("-")
            status = failures.pop() if failures else 206 if "Range" in self.headers else 200
            body = data[int(first) : int(last) + 1] * (status < 300)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/raw.zip?signature=hunter2", failures
        server.shutdown()


def test_a_failing_web_server_is_not_a_missing_file(served, out):
    url, failures = served

    class Outage(Progress):
        def start(self, stage, total, unit):
            failures.extend([503] * 6 * (stage == "Converting"))

    manifest = convert("imagenet", url, out, workers=1, shards=1, on_error="skip", progress=Outage())
    assert (manifest.splits["train"].records, failures) == (3, [])
    failures.extend([403] * 2)
    with pytest.raises(StorageError, match="was refused") as caught:
        convert("imagenet", url, out, workers=1)
    assert "hunter2" not in str(caught.value)
