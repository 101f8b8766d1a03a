from dataprep.core.model.arrays import Array

def read_records(
    files: list[tuple[bytes, object] | None],
    places: Array,
    container: int,
    image_key: bytes,
    label_key: bytes,
    data: Array,
    found: Array,
    /,
) -> None:
    """Read records back to back into `data`, outside the interpreter lock.

    A file is a path and its version. A row of `places` is a file's number from 1, an offset, a size, and a CRC or -1.
    A row of `found` becomes the start and size of the image and the label, or zeros for a record that is unusual or
    damaged. All rows are int64.
    """
