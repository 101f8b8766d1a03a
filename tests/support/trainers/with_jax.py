"""Run on each rank as: PROCESS=N python -m tests.support.trainers.with_jax DATA FOLDER ADDRESS"""

import os
import sys

import jax

from tests.support.trainers import note, open_reader, seen_in

path, folder, address = sys.argv[1:]
reader = open_reader(path, output="jax")  # It must not start JAX's backend, or the next call would fail.
jax.config.update("jax_cpu_collectives_implementation", None)
jax.distributed.initialize(
    address, 2, int(os.environ["PROCESS"]), cluster_detection_method="deactivate", coordinator_bind_address=address
)
for epoch in range(2):
    reader.set_epoch(epoch)
    for batch in reader:
        assert all(isinstance(value, jax.Array) for value in batch.values())
        note(folder, "seen", jax.process_index(), [epoch, seen_in(batch)])
