"""What an analysis is: some probes, and what to tell the reader of their scores."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from features.recipes.degraded import Condition
from sweeps.analyses.choices import Choices
from sweeps.engine.dataset import Dataset


@dataclass(frozen=True)
class Probe:
    """One way of fitting and testing each fold's choice. The default is the sweep's own way."""

    speakers: int | None = None
    """Train on so many speakers only."""
    condition: Condition | None = None
    """Degrade the test speech."""
    shuffled: str | None = None
    """Shuffle this group of columns among the test rows."""
    at_random: bool = False
    """Shuffle as many columns as that group has, drawn from all groups."""
    one_file: bool = False
    """Scale by the training rows, where the sweep uses the test speakers' own statistics."""

    @property
    def is_random(self) -> bool:
        return self.speakers is not None or self.shuffled is not None

    @property
    def reference(self) -> "Probe":
        return Probe(one_file=self.one_file)

    @property
    def control(self) -> "Probe | None":
        """A large group costs more than a small one, whatever is in it. This shows how much."""
        return replace(self, at_random=True) if self.shuffled else None


class Analysis(ABC):
    key: ClassVar[str]
    """Its key in the spec and in the results."""

    @abstractmethod
    def check(self, dataset: Dataset) -> None:
        """Raise ValueError, with a way out, if it is impossible for any winner."""

    @abstractmethod
    def probes(self, choices: Choices) -> Mapping[Probe, Mapping[str, Any]]:
        """Each probe, with the columns that name it in the table. References are among them."""

    @abstractmethod
    def notes(self, choices: Choices) -> list[str]:
        """What was done, and what must not be read into it."""
