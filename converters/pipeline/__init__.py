"""From a Source's listing to staged shards: the plan, the jobs and the assembly."""

__all__: list[str] = []
