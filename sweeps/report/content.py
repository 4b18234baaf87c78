"""What a report is made of, apart from how it is written out.

All text here is plain text. Each writer escapes it for its own format.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas

    from elm_core.targets import Target


@dataclass(frozen=True)
class Score:
    """A score with its standard deviation or its interval. A fraction is shown `in_percent`."""

    value: float
    deviation: float | None = None
    interval: tuple[float, float] | None = None
    in_percent: bool = True


def score_cell(
    target: Target,
    value: float,
    deviation: float | None = None,
    interval: tuple[float, float] | None = None,
) -> Score:
    return Score(float(value), deviation, interval, target.in_percent)


def heading_of(target: Target, metric: str) -> str:
    """A metric's name with its unit, for a column or an axis."""
    return target.metrics[metric].title + " (%)" * target.in_percent


Cell = str | int | float | Score | None


@dataclass(frozen=True)
class Table:
    """Written as tables/NAME.csv and tables/NAME.tex. None is an empty cell.

    The rows whose positions are `marked` are set in bold.
    """

    name: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    marked: Collection[int] = ()


@dataclass(frozen=True)
class Figure:
    """Written as figures/NAME.png and figures/NAME.pdf. `size` is in inches."""

    name: str
    caption: str
    draw: Callable[[Canvas], None]
    size: tuple[float, float] = (7.0, 3.0)


@dataclass(frozen=True)
class Headline:
    """A corpus's one figure, what it is, and the sentences of its answer."""

    corpus: str
    figure: str
    meaning: str
    sentences: Sequence[str]


@dataclass(frozen=True)
class Folded:
    """Blocks that the page shows only once their `summary` is clicked."""

    summary: str
    blocks: Sequence[Block]


Block = str | Table | Figure | Headline | Folded


@dataclass(frozen=True)
class Section:
    """Blocks under one title. Sections with the same title become the parts of one.

    A section about one corpus names it: its files are then called CORPUS-NAME, and its captions
    say so if the corpus is synthetic or its folds are speaker-dependent.
    """

    title: str
    blocks: Sequence[Block]
    corpus: str | None = None
