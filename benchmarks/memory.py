"""Time and peak memory of a command and its children, on Linux."""

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Usage(NamedTuple):
    """`megabytes` has each process's highest resident size, the parent's first. Their sum bounds the joint peak."""

    seconds: float
    megabytes: list[float]
    seconds_to_progress: float | None


def measure_usage(*command: object) -> Usage:
    peaks: dict[str, float] = {}
    began, first_line, errors = time.perf_counter(), None, b""
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        os.set_blocking(process.stderr.fileno(), False)
        while process.poll() is None:
            errors += process.stderr.read() or b""
            if errors and first_line is None:
                first_line = time.perf_counter() - began
            with suppress(OSError, IndexError):
                tasks = Path(f"/proc/{process.pid}/task").iterdir()
                children = [pid for task in tasks for pid in (task / "children").read_text().split()]
                for pid in (str(process.pid), *children):
                    # Until it has started its own program, a child shows its parent's memory.
                    if pid == str(process.pid) or _command_line(pid) != _command_line(process.pid):
                        status = Path(f"/proc/{pid}/status").read_text()
                        peaks[pid] = int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
            time.sleep(0.05)
        errors += process.stderr.read() or b""
    if process.returncode:
        raise SystemExit(f"{command} failed:\n{errors.decode()[-2000:]}")
    return Usage(time.perf_counter() - began, list(peaks.values()), first_line)


def _command_line(pid: object) -> bytes:
    return Path(f"/proc/{pid}/cmdline").read_bytes()
