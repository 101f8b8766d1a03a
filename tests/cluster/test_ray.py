"""Real Ray. Each driver is a process of its own, as Ray leaves threads and signal handlers behind."""

import ipaddress
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest

from dataprep.converters import convert
from dataprep.converters.demo import draw_dataset
from dataprep.converters.pipeline.jobs import RecordsJob
from dataprep.core import read_ledger
from dataprep.core.execution.local import LocalEngine
from tests.support.cases import CASES
from tests.support.files import cut, dataprep, run_script, snapshot

ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": "dummy-token",
    "PYTHONPATH": os.pathsep.join(filter(None, (str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")))),
}


@pytest.fixture(scope="module")
def address():
    command = [sys.executable, "-m", "tests.support.cluster"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, env=os.environ | ENVIRONMENT, **pipes) as cluster:
        found = cluster.stdout.readline().strip()
        assert found.startswith("127.0.0.1:")
        yield found


def test_two_nodes_and_a_killed_worker_give_the_same_bytes(address, drawn, tmp_path, out):
    script = f"""
from dataprep.converters import convert
from dataprep.core import Progress
from tests.support.ray_tasks import watch
watch({str(tmp_path)!r})
class Bar(Progress):
    def start(self, stage, total, unit): self.left = total if stage == "Converting" else None
    def advance(self, amount):
        if self.left: self.left -= amount; print(f"left={{self.left}}")
convert("coco", {str(drawn)!r}, {str(out)!r}, shards=4, engine="ray", ray_address={address!r}, progress=Bar())
"""
    left = re.findall(r"left=(\d+)", run_script("-c", script, **ENVIRONMENT))
    assert (len(left), left[-1]) == (8, "0")
    assert (len(list(tmp_path.glob("node-*"))), (tmp_path / "killed").exists()) == (2, True)
    convert("coco", drawn, tmp_path / "local", workers=1, shards=4)
    assert snapshot(out) == snapshot(tmp_path / "local")


def test_stages_slabs_and_verify(address, tmp_path):
    names = ("imagenet-ofrecord", "inria-npy", "table-tfrecord", "volumes-npy", "yolo-tfrecord", "voc-ofrecord")
    for name in names:
        CASES[name].draw(tmp_path / name / "raw")
        CASES[name].convert(tmp_path / name / "raw", tmp_path / name / "local")
    script = f"""
import os, ray
from dataprep.verifiers import verify
from tests.support.cases import CASES
ray.init({address!r})
for name in {names!r}:
    os.chdir(os.path.join({str(tmp_path)!r}, name))
    CASES[name].convert("raw", "out", engine="ray", workers=None)
    assert verify("out", deep=True, against="raw", engine="ray").findings == []
assert ray.is_initialized()
"""
    run_script("-c", script, **ENVIRONMENT)
    for name in names:
        assert snapshot(tmp_path / name / "out") == snapshot(tmp_path / name / "local")

    cut(shard := tmp_path / "inria-npy/out/train/mask-00001.npy", 200)
    flags = ("--engine", "ray", "--ray-address", address)
    result = dataprep("verify", tmp_path / "inria-npy/out", *flags, env=os.environ | ENVIRONMENT)
    assert (result.returncode, shard.name in result.stdout) == (1, True)


def test_a_closure_of_the_users_gives_the_same_bytes(address, tmp_path):
    script = f"""
import os
from dataprep.converters import write_dataset
from tests.support import records
def main(prefix):
    def build(number):
        assert number != 5, "no five"
        return records.build(number) | {{"note": prefix + str(number)}}
    write_dataset("ray", records.ITEMS, build, shards=3, on_error="skip", engine="ray", ray_address={address!r})
    write_dataset("local", records.ITEMS, build, shards=3, on_error="skip", workers=1)
os.chdir({str(tmp_path)!r})
main("no. ")
"""
    run_script("-c", script, **ENVIRONMENT)
    assert snapshot(tmp_path / "ray") == snapshot(tmp_path / "local")
    assert "no five" in (tmp_path / "ray/ledger/train.jsonl").read_text()


def test_an_item_that_crashes_its_worker_is_named(address, out):
    script = f"""
import ctypes
from dataprep.converters import write_dataset
def build(number):
    return {{"text": ctypes.string_at(0) if number == 33 else b"sound"}}
write_dataset({str(out)!r}, {{"val": range(40)}}, build, on_error="skip", engine="ray", ray_address={address!r})
"""
    run_script("-c", script, **ENVIRONMENT)
    assert [skip.reason for entry in read_ledger(out, "val") for skip in entry.skips] == ["crashed"]
    assert sum(entry.status == "written" for entry in read_ledger(out, "val")) == 39


def test_a_private_cluster_stays_on_loopback_and_ends_with_the_run(drawn, out):
    script = f"""
import ray, psutil
from dataprep.converters import convert
from dataprep.core import Progress
class Look(Progress):
    def finish(self):
        for process in psutil.Process().children(recursive=True):
            try:
                assert "dashboard.py" not in " ".join(process.cmdline())
                print(*(each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"))
            except psutil.NoSuchProcess:
                pass
convert("coco", {str(drawn)!r}, {str(out)!r}, shards=2, engine="ray", workers=1, progress=Look())
assert not ray.is_initialized()
"""
    hosts = {
        ipaddress.ip_address(host.removeprefix("::ffff:"))
        for host in run_script("-c", script, RAY_AUTH_TOKEN="dummy-token").split()
    }
    assert hosts
    assert all(host.is_loopback for host in hosts)


def test_a_task_carries_its_own_items_only(tmp_path, monkeypatch):
    sizes, run = {}, LocalEngine.run

    def measuring(engine, tasks):
        if tasks and isinstance(tasks[0], RecordsJob):
            sizes[len(tasks)] = max(len(pickle.dumps(task)) for task in tasks)
        return run(engine, tasks)

    monkeypatch.setattr(LocalEngine, "run", measuring)
    for shards in (1, 8):
        draw_dataset(tmp_path / f"raw{shards}", train=8 * shards, val=1)
        convert("coco", tmp_path / f"raw{shards}", tmp_path / f"out{shards}", workers=1, shards=shards, splits="train")
    assert sizes[8] < 1.6 * sizes[1]
