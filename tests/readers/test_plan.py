import itertools
import random
import tracemalloc

import numpy as np
import pytest

from dataprep.core import UsageError
from dataprep.readers import EpochPlan
from dataprep.readers.draws import uniforms
from dataprep.readers.frameworks.launcher import find_place

SHUFFLES = ["global", "block", False]


def global_batches(size, batch_size, world_size, **options):
    """Steps x global batch, of indexes and of validity."""
    plans = [EpochPlan(size, batch_size, rank=rank, world_size=world_size, **options) for rank in range(world_size)]
    steps = [[plan.step(number) for plan in plans] for number in range(len(plans[0]))]
    return [
        np.array([np.concatenate([getattr(part, k) for part in step]) for step in steps]).reshape(len(steps), -1)
        for k in ("index", "valid")
    ]


def order(size, **options):
    return EpochPlan(size, size, **options).step(0).index


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_each_index_comes_once_on_any_world_size(shuffle):
    rng = random.Random(0)
    for world_size in range(1, 65):
        size, batch_size = rng.choice([1, 2, 17, 101, 1003]), rng.randint(1, 9)
        index, valid = global_batches(size, batch_size, world_size, shuffle=shuffle, epoch=rng.randrange(9))
        assert index.shape == (-(-size // (batch_size * world_size)), batch_size * world_size)
        assert sorted(index[valid]) == list(range(size))
        assert 0 <= index.min() <= index.max() < size


@pytest.mark.parametrize("shuffle", ["global", "block"])
@pytest.mark.parametrize("size", [2**14, 2**14 + 1, 65_536, 65_537, 1_281_167])
def test_large_orders_are_permutations(size, shuffle):
    assert (np.bincount(order(size, shuffle=shuffle), minlength=size) == 1).all()


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_the_global_batch_does_not_depend_on_the_world_size(shuffle):
    expected = global_batches(1003, 64, 1, shuffle=shuffle)
    for world_size in (2, 8, 64):
        np.testing.assert_equal(global_batches(1003, 64 // world_size, world_size, shuffle=shuffle), expected)


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_drop_last_drops_another_tail_each_epoch(shuffle):
    tails = set()
    for epoch in range(5):
        index, valid = global_batches(1003, 5, 4, shuffle=shuffle, drop_last=True, epoch=epoch)
        assert (valid.all(), index.size, len(set(index.flat))) == (True, 1000, 1000)
        tails.add(frozenset(range(1003)) - set(index.flat))
    assert len(tails) == 5
    with pytest.raises(UsageError, match="drop all 3"):
        EpochPlan(3, 4, drop_last=True)


def test_the_order_is_fixed_for_good():
    """Saved states count along this order, so no release may change it."""
    assert order(10, seed=1, epoch=2).tolist() == [2, 7, 8, 9, 1, 0, 3, 5, 4, 6]
    assert EpochPlan(10**9, 4, seed=1, epoch=2).step(5).index.tolist() == [156592730, 383699028, 872653946, 393839426]
    assert EpochPlan(10**6, 2, shuffle="block").step(200).index.tolist() == [268979, 268980]


def test_the_global_shuffle_mixes():
    orders = {(seed, epoch): order(50_000, seed=seed, epoch=epoch) for seed in range(3) for epoch in range(3)}
    for first, second in itertools.combinations([np.arange(50_000), *orders.values()], 2):
        assert abs(np.corrcoef(first, second)[0, 1]) < 0.02
    # Each tenth of the data is spread evenly over each tenth of the epoch, and neighbours are strangers.
    for shuffled in orders.values():
        for pairs in ((np.arange(50_000), shuffled), (shuffled[1:], shuffled[:-1])):
            counts = np.histogram2d(*pairs, bins=10)[0]
            assert ((counts - 500) ** 2 / 500).sum() < 140


def test_the_block_shuffle_reads_long_runs():
    first, second = (order(100_000, shuffle="block", epoch=epoch) for epoch in (0, 1))
    assert 300 < np.count_nonzero(np.diff(first) != 1) <= 100_000 / 256 + 2
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.2


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_resuming_a_billion_records_takes_no_memory(shuffle):
    tracemalloc.start()
    plan = EpochPlan(10**9, 64, rank=4095, world_size=4096, start=987_654_321, epoch=89, shuffle=shuffle)
    first, last = plan.step(0), plan.step(len(plan) - 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (peak < 200_000, first.valid.all(), last.valid.any(), last.handed_out) == (True, True, False, 10**9)


def test_draws_depend_on_seed_epoch_and_index_alone():
    many = uniforms(1, 2, np.arange(20_000), 4)
    np.testing.assert_array_equal(uniforms(1, 2, np.array([77, 5]), 2), many[[77, 5], :2])
    others = np.hstack([many, uniforms(2, 1, np.arange(20_000), 1), uniforms(1, 3, np.arange(20_000), 1)])
    assert np.abs(np.corrcoef(others.T) - np.eye(6)).max() < 0.03
    assert np.abs(np.histogram(many, 10, (0, 1))[0] - 8000).max() < 350


def test_it_is_a_pytorch_batch_sampler(torch):
    plan = EpochPlan(11, 4, seed=3)
    loader = torch.utils.data.DataLoader(range(11), batch_sampler=plan)
    for epoch in (0, 1):
        plan.set_epoch(epoch)
        assert torch.cat(list(loader))[:11].tolist() == order(11, seed=3, epoch=epoch).tolist()
    assert len(loader) == 3


@pytest.mark.parametrize(
    ("variables", "place"),
    [
        ({}, (0, 1, None, None)),
        (
            {
                "RANK": 5,
                "WORLD_SIZE": 8,
                "LOCAL_RANK": 1,
                "LOCAL_WORLD_SIZE": 4,
                "SLURM_PROCID": 1,
                "SLURM_STEP_NUM_TASKS": 2,
            },
            (5, 8, 1, 4),
        ),
        ({"OMPI_COMM_WORLD_RANK": 3, "OMPI_COMM_WORLD_SIZE": 4, "OMPI_COMM_WORLD_LOCAL_RANK": 1}, (3, 4, 1, None)),
        ({"HOROVOD_RANK": 1, "HOROVOD_SIZE": 2}, (1, 2, None, None)),
        (
            {"SLURM_PROCID": 6, "SLURM_STEP_NUM_TASKS": 8, "SLURM_LOCALID": 2, "SLURM_STEP_TASKS_PER_NODE": "4(x2)"},
            (6, 8, 2, 4),
        ),
        ({"SLURM_PROCID": 0, "SLURM_NTASKS": 8}, (0, 1, None, None)),
    ],
    ids=["alone", "torchrun inside srun", "mpi", "horovod", "srun", "sbatch without srun"],
)
def test_the_launchers_rank(variables, place, monkeypatch):
    monkeypatch.setattr("os.environ", {name: str(value) for name, value in variables.items()})
    assert find_place(None, None) == place
    assert (find_place(2, 3)[:2], find_place(None, 1)[:2]) == ((2, 3), (0, 1))
