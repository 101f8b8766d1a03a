"""A linear classifier in JAX. After jax.distributed.initialize(), each process would read its own share.

python examples/train_jax.py out/
"""

import sys

import jax
import jax.numpy as jnp

from dataprep.readers import ImageNetReader


def loss(weights: jax.Array, batch: dict[str, jax.Array]) -> jax.Array:
    scores = jax.nn.log_softmax(batch["image"].reshape(len(batch["image"]), -1) @ weights)
    return -(jnp.take_along_axis(scores, batch["label"][:, None], 1)[:, 0] * batch["valid"]).mean()


@jax.jit
def step(weights: jax.Array, batch: dict[str, jax.Array]) -> jax.Array:
    return weights - 0.001 * jax.grad(loss)(weights, batch)


reader = ImageNetReader(sys.argv[1], "train", batch_size=32, size=16, output="jax")
weights = jnp.zeros((16 * 16 * 3, reader.num_classes))
for epoch in range(2):
    reader.set_epoch(epoch)
    seen = 0
    for batch in reader:
        weights, seen = step(weights, batch), seen + batch["valid"].sum()
    print(f"epoch {epoch}: trained on {seen} samples")
