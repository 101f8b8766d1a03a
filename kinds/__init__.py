"""What records mean, and the layouts that give them. Each built-in kind is a module here, such as `detection`."""

from dataprep.kinds.cards import Bars, Box, Card, Picture, Point, Sizes
from dataprep.kinds.kind import Caution, Check, Context, Kind, Overview, Witness
from dataprep.kinds.registry import Layout

__all__ = [
    "Bars",
    "Box",
    "Card",
    "Caution",
    "Check",
    "Context",
    "Kind",
    "Layout",
    "Overview",
    "Picture",
    "Point",
    "Sizes",
    "Witness",
]
