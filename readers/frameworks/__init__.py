"""What readers need of launchers, PyTorch, TensorFlow and DALI."""

__all__: list[str] = []
