"""The preview operation."""

from dataprep.core.errors import OutputError, require_whole
from dataprep.core.storage.files import write_atomically, writing_to
from dataprep.core.storage.paths import AnyPath, StrPath, as_path, read_range
from dataprep.indexers.opening import open_splits


def preview(path: StrPath, out: StrPath = "preview.html", *, samples: int = 8) -> AnyPath:
    """Write one self-contained HTML page: `samples` records of each split, histograms, and the repairs and skips.

    An earlier preview at `out` is replaced. Any other file there is left alone, with an OutputError.
    """
    from dataprep.reports.page.document import render_page  # It imports NumPy and Pillow, which inspect does without.

    require_whole("samples", samples, 1)
    root, target = as_path(path), as_path(out)
    with writing_to(target.parent):
        if target.is_dir() or (target.is_file() and not _is_free(read_range(target, 0, 2048))):
            raise OutputError(f"{target} exists, and is not a preview.", remedy="Choose another file with --out.")
    page = render_page(root, open_splits(root), samples)
    with writing_to(target.parent):
        write_atomically(target, page.encode())
    return target


def _is_free(start: bytes) -> bool:
    return not start or b": dataprep preview</title>" in start
