"""What applies to any layout, between the listing and the plan: choosing classes, and holding out."""

__all__: list[str] = []
