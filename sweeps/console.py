"""What a launch shows in the terminal."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from rich import progress
from rich.console import Console
from rich.table import Column

from features.parallel import Progress
from sweeps.engine.forecast import duration
from sweeps.engine.listener import Listener

# A log file gets a line this often, in place of a bar.
LOG_SECONDS = 30
# A pace measured over less than this is noise.
FORECAST_SECONDS = 5


class TimeLeft:
    """The time left, at the pace since the first trial ended. Before that, Ray was starting."""

    def __init__(self) -> None:
        self._first: tuple[float, float] | None = None
        self.end: float | None = None

    def note(self, now: float, done: float, under_way: float, total: float) -> None:
        reached = done + under_way / 2
        since, before = self._first = self._first or (now, reached)
        if now - since >= FORECAST_SECONDS and reached > before:
            self.end = now + (total - reached) * (now - since) / (reached - before)

    def __str__(self) -> str:
        if self.end is None:
            return ""
        return f"about {duration(max(self.end - time.monotonic(), 1))} left"


class Display(Listener):
    def __init__(self) -> None:
        # Names and labels are users' text, so nothing is read as markup.
        self._console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        cropped = Column(no_wrap=True, max_width=max(self._console.width - 62, 10))
        self._bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=20),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[left]}", markup=False),
            progress.TextColumn("{task.fields[detail]}", markup=False, table_column=cropped),
            console=self._console,
            refresh_per_second=2,
            transient=True,
            disable=not self._console.is_terminal,
        )
        self._left = TimeLeft()
        self._sweeping = self._bars.add_task(
            "Sweeping", start=False, total=None, visible=False, left=self._left, detail=""
        )
        self._logged = time.monotonic()

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bars.stop()

    def say(self, *lines: str) -> None:
        for line in lines:
            self._console.print(line)

    def warn(self, text: str) -> None:
        self._console.print(f"Warning: {text}", style="yellow")

    @contextmanager
    def counter(self, description: str) -> Iterator[Progress]:
        self._bars.update(self._sweeping, visible=False)
        bar = self._bars.add_task(description, total=None, left="", detail="")

        def show(done: int, total: int) -> None:
            self._bars.update(bar, completed=done, total=total)
            self._log(f"{description}: {done} of {total}")

        try:
            yield show
        finally:
            self._bars.remove_task(bar)

    def advance(self, done: float, under_way: float, total: float, trial: str) -> None:
        self._bars.start_task(self._sweeping)
        self._left.note(time.monotonic(), done, under_way, total)
        self._bars.update(self._sweeping, completed=done, total=total, detail=trial, visible=True)
        self._log(f"Sweeping: {done / total:.0%} {self._left}".strip())

    def _log(self, line: str) -> None:
        if not self._console.is_terminal and time.monotonic() - self._logged > LOG_SECONDS:
            self._logged = time.monotonic()
            self.say(line)
