"""A real Trainer must see what a hand-written loop sees."""

import importlib

import pytest

from tests.support.trainers import SIZE, by_hand, notes, open_reader, run_together

pytestmark = pytest.mark.filterwarnings(
    "ignore:::pytorch_lightning", "ignore:::lightning_fabric", "ignore::FutureWarning"
)
STEPS = 8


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
    ],
    ids=["each step", "epoch's end", "validation's end", "validation in mid-epoch", "reloaded", "accumulated"],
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
