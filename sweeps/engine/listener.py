"""How a sweep tells of its progress. It runs the same whoever listens."""

from collections.abc import Iterator
from contextlib import contextmanager

from features.parallel import Progress


class Listener:
    """This one ignores everything. The terminal's is `sweeps.console.Display`."""

    def say(self, *lines: str) -> None:
        pass

    def warn(self, text: str) -> None:
        pass

    @contextmanager
    def counter(self, description: str) -> Iterator[Progress]:
        """A step that is not the sweeping itself, and may count its progress."""
        yield lambda done, total: None

    def advance(self, done: float, under_way: float, total: float, trial: str) -> None:
        """A trial has ended. The amounts are of work, in any one unit."""
