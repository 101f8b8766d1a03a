"""Checks that yield findings, and comparing two datasets."""

from dataprep.verifiers.difference import Change, Difference, diff
from dataprep.verifiers.findings import DeviceRun, EpochAccount, Finding, Forecast, Report, SplitCount
from dataprep.verifiers.source.audit import Audit
from dataprep.verifiers.verification import verify

__all__ = [
    "Audit",
    "Change",
    "DeviceRun",
    "Difference",
    "EpochAccount",
    "Finding",
    "Forecast",
    "Report",
    "SplitCount",
    "diff",
    "verify",
]
