"""Packed volumes through DALI. They are read and checked on the host: its numpy reader takes a file per sample."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from dataprep.readers.frameworks.dali import import_dali, output_of, running
from dataprep.readers.plan import Step
from dataprep.readers.reader import Batches
from dataprep.readers.volumes.cpu_backend import CpuBackend
from dataprep.readers.volumes.dali_turns import cast_for, finished, signs_of, turned
from dataprep.readers.volumes.small_batches import SmallBatches


@dataclass(frozen=True)
class DaliPacked:
    host: CpuBackend | SmallBatches
    turns: tuple[int, ...]
    workers: int
    batch_size: int

    @property
    def _columns(self) -> range:
        """Those of a batch's `turn` that the graph uses. DALI refuses an input that leads nowhere."""
        return range(0 if any(self.turns) else 1, 4)

    def batches(self, steps: Iterator[Step], gpu: int | None) -> Batches:
        fields = self.host.fields
        with running(self.pipeline(gpu)) as pipeline, closing(self.host.windows(steps, self.workers)) as windows:
            for step, batch in windows:
                turns = batch.pop("turn").astype(np.int32)
                inputs = {field.name: batch[field.name] for field in fields}
                inputs |= {f"turn{column}": np.ascontiguousarray(turns[:, column]) for column in self._columns}
                for field in (field for field in fields if field.vectors):
                    inputs[f"{field.name}_signs"] = np.array([signs_of(field, row[1:]) for row in turns], np.float32)
                outputs = zip(fields, pipeline.run(**inputs), strict=True)
                yield step, batch | {field.name: finished(output_of(out, gpu), field) for field, out in outputs}

    def pipeline(self, gpu: int | None) -> Any:
        """Defined, not built."""
        dali = import_dali()
        fn, fields = dali.fn, self.host.fields

        def graph() -> Any:
            columns = {column: fn.external_source(name=f"turn{column}") for column in self._columns}
            turn, flips = columns.get(0), [columns[1 + axis] for axis in range(3)]
            outputs = []
            for field in fields:
                volume = cast_for(dali, field, fn.external_source(name=field.name, layout="DHWC"), gpu)
                signs = fn.external_source(name=f"{field.name}_signs") if field.vectors else None
                outputs.append(turned(fn, volume, field, self.turns, turn, flips, signs))
            return tuple(outputs)

        options = {"batch_size": self.batch_size, "num_threads": self.workers, "device_id": gpu, "exec_dynamic": True}
        return dali.pipeline_def(enable_conditionals=True)(graph)(**options, prefetch_queue_depth=1)
