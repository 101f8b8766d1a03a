"""Convert raw datasets into shards."""

from dataprep.converters.conversion import convert, plan_conversion
from dataprep.converters.plan import PlanSummary, SplitSummary

__all__ = ["PlanSummary", "SplitSummary", "convert", "plan_conversion"]
