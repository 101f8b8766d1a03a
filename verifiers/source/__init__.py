"""The shards against the raw data.

Each layout's audit reads the source with other code than its converter, so that a bug cannot vouch for itself.
"""

__all__: list[str] = []
