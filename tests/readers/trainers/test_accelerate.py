"""Two processes under a real Accelerator."""

import pytest

from dataprep.readers import EpochPlan
from tests.support.trainers import BATCH, SIZE, by_hand, notes, run_together

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("accelerate")]


@pytest.fixture(scope="module")
def seen(numbers, tmp_path_factory):
    pytest.importorskip("accelerate")
    folder = tmp_path_factory.mktemp("accelerate")
    place = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1"}
    ranks = [place | {"RANK": rank, "LOCAL_RANK": rank} for rank in "01"]
    run_together(["-m", "tests.support.trainers.with_accelerate", numbers, folder], ranks)
    return notes(folder)


@pytest.mark.parametrize("name", ["bare", "told"])
def test_a_reader_is_shared_once_and_reshuffled(name, seen, numbers):
    assert seen[name] == {rank: by_hand(numbers, 3, rank, 2) for rank in range(2)}


@pytest.mark.parametrize("name", ["placed", "unplaced"])
@pytest.mark.parametrize(("way", "epochs"), [("bare", (0, 1, 2)), ("plan", (4, 5, 6)), ("loader", (4, 5, 6))])
def test_a_plan_is_shared_once_and_reshuffled(name, way, epochs, seen):
    for rank in range(2):
        plans = [EpochPlan(SIZE, BATCH, epoch=epoch, rank=rank, world_size=2) for epoch in epochs]
        assert seen[f"{name}-{way}"][rank] == [list(plan) for plan in plans]


def test_metrics_get_each_sample_once(seen):
    plain, doubled, *dropping = map(sorted, seen["gathered"][0])
    assert (plain, doubled) == (list(range(SIZE)), sorted(plain * 2))
    assert [(len(each), len(set(each))) for each in dropping] == [(18, 18)] * 2


def test_a_placed_plan_is_not_dispatched(seen):
    assert "only rank 0's share" in seen["dispatched"][0][0]


def test_a_reader_inside_a_prepared_loader_is_refused(seen):
    assert all("share out a second time" in seen["wrapped"][rank][0] for rank in range(2))
