"""What people look at."""

from dataprep.reports.inspection import Inspection, SplitFacts, inspect
from dataprep.reports.previewing import preview
from dataprep.reports.summary import summarize

__all__ = ["Inspection", "SplitFacts", "inspect", "preview", "summarize"]
