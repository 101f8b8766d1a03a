"""How long jobs report progress."""


class Progress:
    """Receives progress. This base class ignores it; subclass it to draw a bar or to log."""

    def start(self, stage: str, total: int | None, unit: str) -> None:
        """A stage of `total` units begins, and the one before it has ended."""

    def advance(self, amount: int) -> None:
        """So many more units are done."""

    def finish(self) -> None:
        """The current stage has ended, well or not."""
