from dataprep.core.model.arrays import Array

def read_records(
    places: tuple[tuple[bytes, object, int, int, int], ...],
    container: int,
    image_key: bytes,
    label_key: bytes,
    data: Array,
    found: Array,
    /,
) -> None:
    """Read records back to back into `data`, outside the interpreter lock.

    A place is a path, the file's version, an offset, a size, and a CRC or -1. A row of `found` becomes the start and
    size of the image and the label, as int64, or zeros for a record that is unusual or damaged.
    """
