"""Convert raw datasets into shards, and shards into other shards."""

from dataprep.converters.conversion import convert, plan_conversion
from dataprep.converters.pipeline.plan import PlanSummary, SplitSummary
from dataprep.converters.resharding import reshard

__all__ = ["PlanSummary", "SplitSummary", "convert", "plan_conversion", "reshard"]
