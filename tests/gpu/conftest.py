"""What only a card can show: make test-gpu. With DATAPREP_DEVICE=cpu the tests rehearse on the host."""

import os

import pytest

# The frameworks share one process here, and TensorFlow or JAX would take most of the card's memory at once.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture
def card_among():
    """`card_among(count)` is the first card of a framework that sees so many, and `card_among(count, 1)` its second."""

    def card(count, number=0):
        if os.environ.get("DATAPREP_DEVICE") == "cpu" and not number:
            return "cpu"
        if number >= count:
            pytest.skip("The framework sees no second GPU" if count else "The framework sees no GPU")
        return f"cuda:{number}"

    return card
