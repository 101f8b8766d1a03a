"""Crops by DALI's numpy reader with a region of interest, turned on the GPU if there is one."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from dataprep.core.storage.pinned import Version
from dataprep.readers.frameworks.dali import import_dali, output_of, running
from dataprep.readers.mapped import MappedShards
from dataprep.readers.plan import Step
from dataprep.readers.reader import Batches
from dataprep.readers.volumes.crop_keys import CropKeys
from dataprep.readers.volumes.crops import Crop
from dataprep.readers.volumes.dali_turns import cast_for, finished, signs_of, turned
from dataprep.readers.volumes.fields import VolumeField

_STEPS_HELD = 6  # The next one, and those in the queues of the pipeline and of its readers.
_versions_named: dict[str, dict[Version, int]] = {}


@dataclass(frozen=True)
class DaliBackend:
    maps: MappedShards
    keys: CropKeys
    fields: list[VolumeField]
    workers: int
    batch_size: int

    def batches(self, steps: Iterator[Step], gpu: int | None) -> Batches:
        # The reader's files cannot be an input of the graph, so each epoch gets a pipeline.
        for epoch, group in groupby(steps, lambda step: step.epoch):
            own = list(group)
            filled = (np.resize(step.index, self.batch_size).tolist() for step in own)  # Its reader has no short batch.
            crops = [[self.keys.plan.crop(epoch, index) for index in indexes] for indexes in filled]
            with running(self.pipeline(crops, gpu)) as pipeline:
                for number, (step, batch) in enumerate(zip(own, crops, strict=True)):
                    outputs = self._run(pipeline, crops[number : number + _STEPS_HELD])
                    arrays = {
                        field.name: finished(output_of(out, gpu), field)
                        for field, out in zip(self.fields, outputs, strict=True)
                    }
                    yield step, arrays | self.keys.batch(batch)

    def _run(self, pipeline: Any, coming: list[list[Crop]]) -> Any:
        """DALI opens the files by name, and ahead of time. A batch counts only if they are the same afterwards."""
        self._confirm(coming)  # It would not survive a file that was cut after it had mapped it.
        try:
            outputs = pipeline.run()
        except Exception:
            self._confirm(coming)
            raise
        self._confirm(coming[:1])
        return outputs

    def _confirm(self, crops: list[list[Crop]]) -> None:
        for shard in {crop.shard for batch in crops for crop in batch}:
            for field in self.fields:
                self.maps.confirm(shard, field.name)

    def _name(self, shard: int, field: str) -> str:
        """DALI shares a map among all pipelines that give the same name, so each version of a file gets its own."""
        versions = _versions_named.setdefault(path := self.maps.path(shard, field), {})
        folder, name = os.path.split(path)
        return f"{folder}/{'./' * versions.setdefault(self.maps.confirm(shard, field), len(versions))}{name}"

    def pipeline(self, crops: list[list[Crop]], gpu: int | None) -> Any:
        """Defined, not built. `crops` has a list per step."""
        dali = import_dali()
        fn, size, fields = dali.fn, list(self.keys.plan.size), self.fields
        shards = [crop.shard for batch in crops for crop in batch]
        turns = {crop.turn for batch in crops for crop in batch}
        paths = {field.name: {shard: self._name(shard, field.name) for shard in set(shards)} for field in fields}
        files = {name: [by_shard[shard] for shard in shards] for name, by_shard in paths.items()}

        def column(values: list[list[Any]], dtype: str) -> Any:
            return fn.external_source([np.array(batch, dtype) for batch in values], cycle=True)

        def window(field: VolumeField, corner: Any) -> Any:
            # The reader itself pads only with a value of the stored type, and the same one in all channels.
            pads_later = any(field.pad_values)
            region = {
                "roi_start": corner,
                "roi_shape": size,
                "roi_axes": [0, 1, 2],
                "out_of_bounds_policy": "trim_to_shape" if pads_later else "pad",
            }
            volume = fn.readers.numpy(files=files[field.name], **region)
            # With no layout, DALI would take a volume for a sequence of pictures.
            volume = cast_for(dali, field, fn.reshape(volume, layout="DHWC"), gpu)
            padding = {"out_of_bounds_policy": "pad", "fill_values": field.pad_values}
            return fn.slice(volume, start=[0, 0, 0], shape=size, axes=[0, 1, 2], **padding) if pads_later else volume

        def graph() -> Any:
            corner = column([[crop.corner for crop in batch] for batch in crops], "int32")
            turn = column([[crop.turn for crop in batch] for batch in crops], "int32")
            flips = [column([[crop.flips[axis] for crop in batch] for batch in crops], "int32") for axis in range(3)]
            outputs = []
            for field in fields:
                signs = None
                if field.vectors:
                    signs = column([[signs_of(field, crop.flips) for crop in batch] for batch in crops], "float32")
                outputs.append(turned(fn, window(field, corner), field, turns, turn, flips, signs))
            return tuple(outputs)

        options = {"batch_size": len(crops[0]), "num_threads": self.workers, "device_id": gpu, "exec_dynamic": True}
        return dali.pipeline_def(enable_conditionals=True)(graph)(**options)
