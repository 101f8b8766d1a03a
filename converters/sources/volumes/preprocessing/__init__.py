"""`--orient`, `--normalize` and `--spacing`, by nnU-Net's rules. A preprocessed array is read like any other."""

__all__: list[str] = []
