"""Checks that yield findings."""

from dataprep.verifiers.findings import Finding, Report, SplitCount
from dataprep.verifiers.verification import verify

__all__ = ["Finding", "Report", "SplitCount", "verify"]
