"""Checks under one of Keras's backends. Run as: KERAS_BACKEND=NAME python -m tests.support.trainers.with_keras DATA"""

import sys

import keras
import numpy as np

from dataprep.readers import ImageNetReader


def small(path, split="train", **options):
    options = {"batch_size": 4, "size": 8, "workers": 1, "backend": "cpu", "output": "numpy"} | options
    return ImageNetReader(path, split, **options)


class Recorder(keras.Model):
    """Each step writes its indexes into a variable, which works in any backend's compiled step."""

    def __init__(self):
        super().__init__()
        self.last = self.add_weight((4,), "zeros", "float32", trainable=False)
        self.head = keras.layers.Dense(3)

    def call(self, inputs, training=False):
        if training:
            padded = keras.ops.concatenate([keras.ops.cast(inputs["index"], "float32"), -keras.ops.ones(4)])
            self.last.assign(padded[:4])
        return self.head(keras.ops.mean(inputs["image"], (1, 2)))


class Notes(keras.callbacks.Callback):
    def __init__(self):
        self.epochs = {}

    def on_epoch_begin(self, epoch, logs=None):
        self.steps = self.epochs[epoch] = []

    def on_train_batch_end(self, batch, logs=None):
        self.steps.append([int(index) for index in self.model.last.numpy() if index >= 0])


def compiled(model):
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"])
    return model


def by_hand(path, epoch):
    reader = small(path)
    reader.set_epoch(epoch)
    return [batch["index"][batch["valid"]].tolist() for batch in reader]


def check_fit(path):
    model, keys = compiled(Recorder()), ["image", "index"]
    data, validation = (reader := small(path)).as_keras(keys), small(path, "val").as_keras(keys)
    assert len(data) == 6
    model.fit(data, validation_data=validation, epochs=3, callbacks=[notes := Notes()], verbose=0)
    assert notes.epochs == {epoch: by_hand(path, epoch) for epoch in range(3)}
    model.fit(reader.as_keras(keys), callbacks=[notes], verbose=0)  # It goes on, though Keras counts from 0 again.
    assert notes.epochs[0] == by_hand(path, 3)
    model.fit(small(path).as_keras(keys), initial_epoch=5, epochs=7, callbacks=[notes], verbose=0)
    assert [notes.epochs[5], notes.epochs[6]] == [by_hand(path, 5), by_hand(path, 6)]


def check_repeat(path):
    def steps(reader, **options):
        model.fit(
            reader.as_keras(keys), steps_per_epoch=4, shuffle=False, callbacks=[notes := Notes()], verbose=0, **options
        )
        return [step for own in notes.epochs.values() for step in own]

    model, keys, reader = compiled(Recorder()), ["image", "index"], small(path, repeat=True)
    expected = [step for epoch in range(3) for step in by_hand(path, epoch)]
    assert steps(reader, epochs=3) + steps(reader) == expected[:16]
    assert steps(small(path, repeat=True), initial_epoch=2, epochs=4) == expected[8:16]


def check_evaluate_and_predict(path):
    keras.utils.set_random_seed(0)
    model = compiled(keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Flatten(), keras.layers.Dense(3)]))
    [whole] = small(path, "val", batch_size=7)
    kernel, bias = model.get_weights()
    scores = whole["image"].reshape(7, -1) @ kernel + bias
    losses = np.log(np.exp(scores).sum(1)) - scores[np.arange(7), whole["label"]]
    data = small(path, "val").as_keras()
    for _ in range(2):
        expected = [losses.mean(), (scores.argmax(1) == whole["label"]).mean()]
        np.testing.assert_allclose(model.evaluate(data, verbose=0), expected, 1e-5)
        np.testing.assert_allclose(model.predict(data, verbose=0), scores, atol=1e-4)


def check_stage(path):
    """With the CPU as the stage's device."""
    plain, staged = small(path, layout="NHWC"), small(path, layout="NHWC")
    staged._outputs.rehearses = True
    image, label = staged.as_keras()[0]
    assert keras.ops.is_tensor(image)
    assert keras.ops.is_tensor(label)
    np.testing.assert_allclose(image, plain.as_keras()[0][0], atol=1e-5)
    compiled(Recorder()).fit(staged.as_keras(["image", "index"]), epochs=2, callbacks=[notes := Notes()], verbose=0)
    assert notes.epochs == {epoch: by_hand(path, epoch) for epoch in range(2)}


if __name__ == "__main__":
    check_fit(sys.argv[1])
    check_repeat(sys.argv[1])
    check_evaluate_and_predict(sys.argv[1])
    check_stage(sys.argv[1])
    print(keras.backend.backend())
