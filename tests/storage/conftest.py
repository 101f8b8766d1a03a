"""A real S3 server on loopback: SeaweedFS, whose program DATAPREP_WEED names."""

import itertools
import json
import os
import socket
import subprocess
import time
from contextlib import ExitStack

import fsspec
import pytest

from dataprep.converters.output import locking
from dataprep.core.storage import connections

KEY, SECRET = "dummy-access-key", "dummy-secret-key"
_NUMBERS = itertools.count()


class Server:
    def __init__(self, program, folder):
        with ExitStack() as stack:
            listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(8)]
            ports = [listener.getsockname()[1] for listener in listeners]
        names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
        identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.folder, self.endpoint = folder, f"http://127.0.0.1:{ports[0]}"
        self.command = [
            *(program, "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
            *("-s3", f"-s3.config={folder / 's3.json'}", "-s3.port.iceberg=0", "-volume.preStopSeconds=0"),
            *("-master.volumeSizeLimitMB=512", "-volume.max=32", "-master.electionTimeout=1s"),
            *(f"-{name}={port}" for name, port in zip(names, ports, strict=True)),
        ]
        self.environment = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, cwd=self.folder)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def client(self):
        """Stock s3fs, to put files there and to look at them."""
        return fsspec.filesystem("s3", endpoint_url=self.endpoint, key=KEY, secret=SECRET, use_listings_cache=False)

    def wait(self):
        deadline = time.monotonic() + 90
        while True:
            try:
                self.client().makedirs("bucket", exist_ok=True)
                self.client().pipe_file("bucket/ready", b"x" * 9000)
                return
            except Exception:
                if time.monotonic() > deadline or self.process.poll() is not None:
                    raise RuntimeError((self.folder / "log").read_text()[-2000:]) from None
                time.sleep(0.3)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    if not (program := os.environ.get("DATAPREP_WEED")):
        pytest.skip("DATAPREP_WEED is not set")
    server = Server(program, tmp_path_factory.mktemp("weed"))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        server.start()
        try:
            server.wait()
            yield server
        finally:
            server.stop()


class Place:
    """A prefix of its own for one test."""

    def __init__(self, server):
        self.files, self.url = server.client(), f"s3://bucket/test {next(_NUMBERS)}"

    def __truediv__(self, name):
        return f"{self.url}/{name}"

    def upload(self, folder, name):
        paths = [path for path in folder.rglob("*") if path.is_file()]
        self.files.pipe({self / f"{name}/{path.relative_to(folder)}": path.read_bytes() for path in paths})
        return self / name

    def download(self, name, folder):
        prefix = (self / name).removeprefix("s3://") + "/"
        for key in self.files.find(prefix):
            (path := folder / key.removeprefix(prefix)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.files.cat_file(key))
        return folder


@pytest.fixture
def s3(server, monkeypatch):
    monkeypatch.setattr(locking, "BEAT_SECONDS", 0.2)
    connections.file_system.cache_clear()
    return Place(server)
