"""A prediction has the name of its source, so it may replace only a file that is marked as a prediction too."""

from collections.abc import Callable

from dataprep.core.errors import OutputError
from dataprep.core.storage.paths import AnyPath

MARK = "dataprep prediction"


def require_replaceable(path: AnyPath, is_prediction: Callable[[AnyPath], bool]) -> None:
    if path.exists() and not is_prediction(path):
        raise OutputError(
            f"{path} exists, and is no earlier prediction.", remedy="Choose another folder, or remove it."
        )
