from dataprep.core.model.arrays import Array

def copy_rows(target: Array, source: Array, tables: Array = ..., /) -> None:
    """Copy between two 3-D arrays of one shape, outside the interpreter lock. The target's rows must be contiguous.

    With `tables`, which has 256 values for each plane, the source holds bytes, and each is looked up.
    """
