"""The `dataprep` command: parse, call, print.

Commands import what they call when they run, so that `--help` and each command start quickly.
"""

from dataprep.cli.app import main

__all__ = ["main"]
