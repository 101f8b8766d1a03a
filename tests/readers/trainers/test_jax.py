import socket

import pytest

from tests.support.trainers import by_hand, notes, run_together


@pytest.mark.slow
def test_ranks_are_the_process_indexes(jax, numbers, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    ranks = [{"PROCESS": rank, "JAX_PLATFORMS": "cpu"} for rank in "01"]
    run_together(["-m", "tests.support.trainers.with_jax", numbers, tmp_path, address], ranks)
    assert notes(tmp_path)["seen"] == {rank: by_hand(numbers, 2, rank, 2) for rank in range(2)}
