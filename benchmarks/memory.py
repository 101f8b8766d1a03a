"""Peak memory of a command and its children, on Linux."""

import subprocess
import time
from contextlib import suppress
from pathlib import Path


def peak_megabytes(*command: object) -> list[float]:
    """Each process's highest resident size, the parent's first. Their sum bounds the joint peak."""
    peaks: dict[str, float] = {}
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError, IndexError):
                tasks = Path(f"/proc/{process.pid}/task").iterdir()
                for pid in [
                    str(process.pid),
                    *(pid for task in tasks for pid in (task / "children").read_text().split()),
                ]:
                    peaks[pid] = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
            time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"{command} failed")
    return list(peaks.values())
