"""What people look at."""

from dataprep.reports.summary import summarize

__all__ = ["summarize"]
