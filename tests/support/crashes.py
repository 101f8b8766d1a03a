"""A script that converts and dies on the way. Run as: python -m tests.support.crashes MODE CASE RAW OUT"""

import itertools
import os
import random
import shutil
import signal
import sys
from pathlib import Path

from dataprep.core import Progress, read_ledger
from dataprep.core.storage.files import SyncedFile
from dataprep.formats.npy_slabs import SlabWriter
from dataprep.verifiers import verify
from tests.support.cases import CASES
from tests.support.files import snapshot
from tests.support.growing import GROWING, NEW, OLD


def die_at(step, in_writes=False):
    """kill -9 this process just before its so-manyeth change to the disk. Returns the counter of changes."""
    counter = itertools.count()

    def wrap(function):
        def dying(*arguments, **keywords):
            if next(counter) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments, **keywords)

        return dying

    for name in ("fsync", "replace", "unlink", "rmdir"):
        setattr(os, name, wrap(getattr(os, name)))
    for writer in (SyncedFile, SlabWriter) if in_writes else ():
        writer.write = wrap(writer.write)
    return counter


def seeded_points(case, raw, out, count):
    counter = die_at(-1, in_writes=True)
    case.convert(raw, out)
    expected = snapshot(out)
    for step in random.Random(f"{case.dataset} {case.options}").sample(range(next(counter)), count):
        shutil.rmtree(out)
        if (child := os.fork()) == 0:
            die_at(step, in_writes=True)
            case.convert(raw, out)
            os._exit(0)
        yield "killed" if os.WIFSIGNALED(os.waitpid(child, 0)[1]) else "survived"
        case.convert(raw, out)
        assert snapshot(out) == expected, step


def every_step(case, raw, out, stride, earlier):
    """Die at each step in turn. OUT must be unfinished, the old output or the new, and must resume."""
    options = {"seed": 5, "overwrite": bool(earlier)}
    case.convert(raw, out, **options)
    expected, states = snapshot(out), set()
    allowed = [expected["manifest.json"], *([snapshot(earlier)["manifest.json"]] if earlier else [])]
    for step in itertools.count(0, stride):
        shutil.rmtree(out)
        if earlier:
            shutil.copytree(earlier, out)
        if (child := os.fork()) == 0:
            die_at(step)
            case.convert(raw, out, **options)
            os._exit(0)
        if (status := os.waitpid(child, 0)[1]) == 0:
            break
        assert os.WIFSIGNALED(status), step
        report = verify(out)
        if report.ok:
            states.add(["new", "old"][allowed.index(snapshot(out)["manifest.json"])])
        else:
            assert "unfinished" in report.findings[0].problem, (step, report.findings)
            assert not (out / "manifest.json").exists(), step
            states.add("unfinished")
        case.convert(raw, out, **options)
        assert snapshot(out) == expected, step
        assert not (out / ".dataprep").exists(), step
    return sorted(states)


def every_step_of_an_append(growing, folder, stride):
    """OUT must be the old dataset or the new, whole, and the same command must finish the job."""
    growing.convert(growing.draw(folder / "old", OLD), folder / "before")
    raw, out, states = growing.draw(folder / "new", NEW), folder / "out", set()
    growing.append(raw, shutil.copytree(folder / "before", folder / "after"))
    known = {snapshot(folder / name)["manifest.json"]: name for name in ("before", "after")}
    for step in itertools.count(0, stride):
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(folder / "before", out)
        if (child := os.fork()) == 0:
            die_at(step)
            growing.append(raw, out)
            os._exit(0)
        if (status := os.waitpid(child, 0)[1]) == 0:
            break
        assert os.WIFSIGNALED(status), step
        assert (report := verify(out, deep=True, workers=1)).ok, (step, report.findings)
        states.add(state := known[snapshot(out)["manifest.json"]])
        assert list(read_ledger(out, "train")) == list(read_ledger(folder / state, "train")), step
        growing.append(raw, out)
        assert snapshot(out) == snapshot(folder / "after"), step
        assert not (out / ".dataprep").exists(), step
    return sorted(states)


class AfterTheFirstShard(Progress):
    def __init__(self, action):
        self.action, self.armed = action, False

    def start(self, stage, total, unit):
        self.armed = stage == "Converting"

    def advance(self, amount):
        if self.armed:
            self.armed = False
            self.action()


def strike(mode):
    workers = children()
    print(*workers, file=sys.__stdout__, flush=True)
    if mode == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    elif mode == "interrupt":
        os.killpg(0, signal.SIGINT)
    elif mode == "worker":
        os.kill(workers[0], signal.SIGKILL)
    else:
        input()


def children():
    tasks = Path("/proc/self/task").iterdir()
    return [int(pid) for task in tasks for pid in (task / "children").read_text().split()]


if __name__ == "__main__":
    if sys.argv[1] == "steps":
        name, raw, out, stride, *earlier = sys.argv[2:]
        print(*every_step(CASES[name], Path(raw), Path(out), int(stride), Path(earlier[0]) if earlier else None))
    elif sys.argv[1] == "append":
        print(*every_step_of_an_append(GROWING[sys.argv[2]], Path(sys.argv[3]), int(sys.argv[4])))
    elif sys.argv[1] == "seeded":
        name, raw, out, count = sys.argv[2:]
        print(*seeded_points(CASES[name], Path(raw), Path(out), int(count)))
    else:
        from dataprep.cli import console, main

        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs inherit it as ignored.
        mode = sys.argv.pop(1)
        console._Lines = lambda: AfterTheFirstShard(lambda: strike(mode))
        main()
