"""What a volume's blended prediction stands for, and so what its file holds."""

from typing import Literal

from dataprep.core.errors import DataError, UsageError
from dataprep.core.text import counted
from dataprep.indexers.split import Split
from dataprep.readers.volumes.predictions.windows import Window

Content = Literal["ids", "highest", "threshold", "scores"]

_USUAL_THRESHOLD = 0.5
_ROUNDING = 1e-3


class Meaning:
    """The labels of any split tell, since the one that is predicted often has none."""

    def __init__(self, split: Split, scores: bool | None, threshold: float | None, classes: int | None) -> None:
        assert split.manifest
        if scores and threshold is not None:
            raise UsageError("With scores=True the scores are written as they are. Leave out threshold.")
        self._scores, self._given_threshold = scores, threshold
        self._classes = classes or 0
        self.threshold = _USUAL_THRESHOLD if threshold is None else threshold
        entries = split.manifest.splits.values()
        labels = [field for entry in entries for field in entry.schema.fields if field.name == "label"]
        self._channels_of_values = {
            label.shape[-1] for label in labels if label.shape[-1] != 1 or not ("int" in label.dtype or split.classes)
        }

    def content(self, window: Window) -> Content:
        """Raises an error for a window that does not fit the keywords."""
        channels, has_threshold = len(window.values), self._given_threshold is not None
        if has_threshold and (window.has_ids or channels > 1):
            raise UsageError("threshold is for one channel of float scores. Leave it out.")
        if window.has_ids:
            if self._scores:
                raise UsageError("With scores=True the predictions must be floats, and these are whole numbers.")
            return "ids"
        if self._scores or (self._scores is None and not has_threshold and channels in self._channels_of_values):
            return "scores"
        if self._scores is None and not has_threshold and max(2, channels) < self._classes:
            raise DataError(
                f"A prediction has {counted(channels, 'channels')} of floats, and the labels {self._classes} classes.",
                remedy="Give a channel for each class, or class ids as whole numbers. To write the scores of regions "
                "as they are, give scores=True, and to take the channels as the classes, scores=False.",
            )
        if channels > 1:
            return "highest"
        low, high = window.values.min(), window.values.max()
        if not has_threshold and (low < -_ROUNDING or high > 1 + _ROUNDING):
            raise DataError(
                f"A prediction is one channel of floats from {low:.3g} to {high:.3g}, so it is no probability.",
                remedy="For logits give threshold=0, to keep the values scores=True, and class ids as whole numbers.",
            )
        return "threshold"
