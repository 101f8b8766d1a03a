"""A small classifier under Keras 3, on any of its backends.

python examples/train_keras.py out/
"""

import sys

import keras

from dataprep.readers import ImageNetReader

train, val = (ImageNetReader(sys.argv[1], split, batch_size=32, size=64) for split in ("train", "val"))
model = keras.Sequential(
    [
        keras.Input((64, 64, 3)),
        keras.layers.Conv2D(32, 5, 4, activation="relu"),
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.Dense(train.num_classes),
    ]
)
model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"])
model.fit(train.as_keras(), validation_data=val.as_keras(), epochs=2, verbose=2)
print(f"{len(model.predict(val.as_keras(), verbose=0))} predictions")
