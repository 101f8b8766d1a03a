"""What the Ray tests run, in a module that the cluster's workers can import."""

import os
import signal
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from dataprep.converters.pipeline.jobs import RecordsJob


@dataclass(frozen=True)
class Watched:
    """Notes its node, and with `dies` kills its worker in the middle of the first shard that any of them writes."""

    builder: object
    notes: Path
    dies: bool

    def __repr__(self):
        return repr(self.builder)

    def source_hash(self, item):
        return self.builder.source_hash(item)

    def build(self, item):
        import ray

        (self.notes / f"node-{ray.get_runtime_context().get_node_id()}").touch()
        deadline = time.monotonic() + 60
        while len(list(self.notes.glob("node-*"))) < 2 and time.monotonic() < deadline:
            time.sleep(0.05)  # The other node may still be starting its worker.
        if self.dies and not (self.notes / "killed").exists():
            (self.notes / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return self.builder.build(item)


def watch(notes):
    from dataprep.converters import conversion

    def job(*fields):
        return RecordsJob(*fields[:5], Watched(fields[5], Path(notes), dies=len(fields[6]) > 4), *fields[6:])

    conversion.Plan = partial(conversion.Plan, job_type=job)
