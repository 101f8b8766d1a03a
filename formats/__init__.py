"""Containers, as bytes only. Read shards with `dataprep.readers.open_split`."""

from dataprep.formats.spelling import Conventions

__all__ = ["Conventions"]
