"""A real Trainer must see what a hand-written loop sees."""

import importlib

import pytest

from dataprep.core import UsageError
from tests.support.trainers import SIZE, by_hand, notes, open_reader, run_together

pytestmark = pytest.mark.filterwarnings(
    "ignore:::pytorch_lightning", "ignore:::lightning_fabric", "ignore::FutureWarning"
)
STEPS = 8
BY_STEPS = {"max_epochs": None, "max_steps": 3 * STEPS}


@pytest.fixture
def fit(torch, numbers, tmp_path):
    script = importlib.import_module("tests.support.trainers.with_lightning")

    def run(name, *loaders, **options):
        script.fit(numbers, tmp_path, name, *loaders, **options)
        return notes(tmp_path)[name].get(0, []), notes(tmp_path)[f"{name}-weights"].get(0)

    return run


@pytest.mark.parametrize("options", [{}, {"weights": [0.5, 2.5] * 11 + [1]}, {"last_batch": "short"}], ids=list)
def test_epochs_differ_and_nothing_is_said(options, fit, numbers, caplog):
    expected = by_hand(numbers, 3, **options)
    assert fit("returned", **options)[0] == expected
    assert fit("given", open_reader(numbers, **options), open_reader(numbers, "val"))[0] == expected
    assert not [record for record in caplog.records if record.name == "dataprep"]


@pytest.mark.parametrize(
    ("save", "trainer"),
    [
        ({"every_n_train_steps": 1}, {}),
        ({"save_on_train_epoch_end": True}, {}),
        ({"save_on_train_epoch_end": False}, {}),
        ({"save_on_train_epoch_end": False}, {"val_check_interval": 3}),
        ({"save_on_train_epoch_end": True}, {"reload_dataloaders_every_n_epochs": 1}),
        ({"every_n_train_steps": 1}, {"accumulate_grad_batches": 3}),
        ({"every_n_train_steps": 4}, BY_STEPS),
        ({"save_on_train_epoch_end": True}, BY_STEPS),
        ({"save_on_train_epoch_end": False}, BY_STEPS),
    ],
    ids=[
        "each step",
        "epoch's end",
        "validation's end",
        "validation in mid-epoch",
        "reloaded",
        "accumulated",
        "max_steps",
        "max_steps, epoch's end",
        "max_steps, validation's end",
    ],
)
def test_every_checkpoint_continues_as_the_uninterrupted_run(save, trainer, fit, numbers, tmp_path):
    def loaders():
        return (None if "reload_dataloaders_every_n_epochs" in trainer else open_reader(numbers)), open_reader(
            numbers, "val"
        )

    whole, weights = fit("whole", *loaders(), save=save, trainer=trainer)
    assert whole == by_hand(numbers, 3)
    checkpoints = sorted((tmp_path / "whole").iterdir())[:-1]
    assert len(checkpoints) >= 2
    for path in checkpoints:
        step = int(path.stem[-3:])
        done = step // 3 * STEPS + step % 3 * 3 if "accumulate_grad_batches" in trainer else step
        assert fit(f"from{step}", *loaders(), resume=path, trainer=trainer) == (whole[done:], weights), path.name


def test_epochs_that_are_cut_short_still_differ(fit, numbers, tmp_path):
    trainer, steps = {"limit_train_batches": 3}, by_hand(numbers, 3)
    expected = [*steps[:3], *steps[STEPS:][:3], *steps[2 * STEPS :][:3]]
    assert fit("whole", trainer=trainer, save={"every_n_train_steps": 1})[0] == expected
    for step in (2, 3):
        resumed = fit(f"from{step}", trainer=trainer, resume=tmp_path / f"whole/step={step:03d}.ckpt")
        assert resumed[0] == expected[step:]


def test_a_run_that_max_steps_stopped_goes_on(fit, numbers, tmp_path, caplog):
    seen, resume = [], None
    for steps in (2, 8, 11, 24):
        trainer = BY_STEPS | {"max_steps": steps}
        seen += fit(f"to{steps}", trainer=trainer, resume=resume, save={"save_on_train_epoch_end": True})[0]
        resume = tmp_path / f"to{steps}/step={steps:03d}.ckpt"
    assert (seen, "left out" in caplog.text) == (by_hand(numbers, 3), False)
    assert fit("by-epochs", resume=tmp_path / "to2/step=002.ckpt")[0] == seen[STEPS:]
    assert "its last 6 steps are left out" in caplog.text


@pytest.mark.parametrize("step", [0, 2, STEPS - 1, STEPS + 1])
def test_a_batch_that_was_interrupted_comes_again(step, fit, numbers, tmp_path):
    import pytorch_lightning as lightning

    class Crash(lightning.Callback):
        def on_train_batch_start(self, trainer, *_):
            if trainer.global_step == step:
                raise MemoryError

    with pytest.raises(MemoryError):
        fit(
            "first",
            callbacks=[lightning.callbacks.OnExceptionCheckpoint(tmp_path, "last"), Crash()],
            trainer={"enable_checkpointing": True, "default_root_dir": tmp_path},
        )
    assert fit("second", resume=tmp_path / "last.ckpt")[0] == by_hand(numbers, 3)[step:]


def test_a_callback_may_look_at_a_batch(fit, numbers, tmp_path, caplog):
    import pytorch_lightning as lightning

    class Look(lightning.Callback):
        def on_train_batch_end(self, trainer, *_):
            next(iter(trainer.train_dataloader))

    whole = fit("whole", callbacks=[Look()], save={"every_n_train_steps": 4})[0]
    assert (whole, "repeats epoch" in caplog.text) == (by_hand(numbers, 3), False)
    for step in (4, 8):
        assert fit(f"from{step}", resume=tmp_path / f"whole/step={step:03d}.ckpt")[0] == whole[step:]


def test_another_batch_size_in_mid_epoch_loses_nothing(fit, tmp_path):
    first, resume = fit("first", save={"every_n_train_steps": 4})[0][:4], tmp_path / "first/step=004.ckpt"
    rest = fit("smaller", resume=resume, batch_size=2)[0]
    assert sorted(index for epoch, pairs in first + rest if not epoch for index, _ in pairs) == list(range(SIZE))
    with pytest.raises(UsageError, match="before all samples are read"):
        fit("larger", resume=resume, batch_size=6)


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["ddp", "ddp_spawn"])
def test_two_devices(strategy, torch, numbers, tmp_path):
    run_together(["-m", "tests.support.trainers.with_lightning", numbers, tmp_path, strategy], [{"MASTER_PORT": "1"}])
    seen, expected = notes(tmp_path), {rank: by_hand(numbers, 3, rank, 2) for rank in range(2)}
    assert seen["given"] == expected
    first = [index for steps in seen["given"].values() for epoch, pairs in steps if not epoch for index, _ in pairs]
    assert sorted(first) == list(range(SIZE))
    validated = [index for steps in seen["given-val"].values() for step in steps for index in step]
    assert sorted(validated) == sorted([*range(7)] * 3)
    if strategy == "ddp":
        assert seen["returned"] == expected
        for step in (4, 6):
            assert seen[f"from{step}"] == {rank: steps[step:] for rank, steps in expected.items()}
            assert seen[f"from{step}-weights"] == seen["given-weights"]
