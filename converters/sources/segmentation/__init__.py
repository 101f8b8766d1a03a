"""Images with a class for each pixel, as whole pictures or patches. Inria is a preset of this code."""

__all__: list[str] = []
