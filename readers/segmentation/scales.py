"""Whether a normalisation suits the values that the manifest knows of."""

import logging

from dataprep.core.errors import UsageError
from dataprep.core.text import counted
from dataprep.indexers.split import Split
from dataprep.readers.ranges import require_room
from dataprep.readers.segmentation.bands import Bands
from dataprep.readers.segmentation.planes import Levels, full_scale

_log = logging.getLogger("dataprep")

_LEAST_DEVIATION = 0.03  # Of the type's range: 8 levels of an 8-bit picture.
_SPANS = {"zero_one": 1, "zero_centered": 2}


def check_scale(split: Split, bands: Bands, levels: Levels, brightness: float) -> None:
    """Refuses what would overflow, and warns of what would be flat. The arithmetic is done in float32."""
    statistics, stored, normalize = split.entry.statistics["image"], _stored_type(split), levels.normalize
    require_room("image", statistics, "float32", "float32")
    if levels.dtype == "float16" and (normalize is None or ("float" in stored and normalize in _SPANS)):
        require_room("image", statistics, levels.dtype, "float32", 0.5 if normalize == "zero_centered" else 1)
    if len(bands.mean) != bands.count:
        raise UsageError(f"mean and std have {len(bands.mean)} numbers, and {bands.count} bands are read.")
    is_fractions = all(0 < value < 1 for value in (*bands.mean, *bands.std))
    if "int" in stored and is_fractions and max(bands.stored_mean) > 1:
        raise UsageError(
            f"mean and std are on the scale of the stored {stored} values, not of 0 to 1.",
            remedy=f"Multiply them by {full_scale(stored)}.",
        )
    if normalize in _SPANS and stored != "uint8":
        contrast = max(bands.picked(statistics.std, 0)) * _SPANS[normalize] / full_scale(stored)
        if 0 < contrast < _LEAST_DEVIATION * _SPANS[normalize]:
            _log.warning(
                'These %s images use little of their range, so normalize="%s" leaves them a contrast of %.2g%s. '
                'Give normalize="per_band".',
                stored,
                normalize,
                contrast,
                f", under a brightness shift of {brightness:g}" if brightness else "",
            )


def warn_of_gaps(split: Split, normalize: str | None) -> None:
    """A byte's nodata is one more colour, but that of a wider type may lie far outside of all real values."""
    if normalize and (count := split.entry.statistics["image"].nodata) and _stored_type(split) != "uint8":
        _log.warning(
            'The images of %s have nodata in %s, which is normalised like any other. Give normalize="per_band", '
            "which fills them in.",
            split.name,
            counted(count, "values"),
        )
    if count := split.entry.statistics["image"].non_finite:
        _log.warning(
            'The images of %s have NaN or infinity in %s, which %s. Give normalize="per_band", which fills them in.',
            split.name,
            counted(count, "values"),
            "makes all of such a sample NaN" if normalize == "standard_score" else "will reach the model",
        )


def _stored_type(split: Split) -> str:
    """An encoded picture has 8 or 16 bits, which only its values tell without reading it."""
    if split.container.conventions.arrays:
        return next(field.dtype for field in split.entry.schema.fields if field.name == "image")
    return "uint16" if any((value or 0) > 255 for value in split.entry.statistics["image"].max) else "uint8"
