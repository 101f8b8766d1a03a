"""Checks that yield findings, and comparing two datasets."""

from dataprep.verifiers.difference import Change, Difference, diff
from dataprep.verifiers.findings import EpochAccount, Finding, Forecast, Report, SplitCount
from dataprep.verifiers.verification import verify

__all__ = ["Change", "Difference", "EpochAccount", "Finding", "Forecast", "Report", "SplitCount", "diff", "verify"]
