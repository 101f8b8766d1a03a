"""Convert raw datasets and your own records into shards, and shards into other shards."""

from dataprep.converters.conversion import convert, plan_conversion
from dataprep.converters.pipeline.plan import PlanSummary, SplitSummary
from dataprep.converters.pipeline.source import (
    Builder,
    Built,
    Candidate,
    FileItem,
    Flag,
    Item,
    Listing,
    Request,
    Source,
    SplitListing,
)
from dataprep.converters.resharding import reshard
from dataprep.converters.writing import write_dataset

__all__ = [
    "Builder",
    "Built",
    "Candidate",
    "FileItem",
    "Flag",
    "Item",
    "Listing",
    "PlanSummary",
    "Request",
    "Source",
    "SplitListing",
    "SplitSummary",
    "convert",
    "plan_conversion",
    "reshard",
    "write_dataset",
]
