"""The results that have arrived for a corpus, arranged as curves."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self

if TYPE_CHECKING:
    from elm_core.targets import Target
    from sweeps.spec.config import Config

LEADERS = 10


class Settings(NamedTuple):
    """A configuration or a curve, on a corpus."""

    key: str
    label: str
    params: dict[str, str]


class Result(NamedTuple):
    """A row of results.csv. A configuration without hidden units has a `curve` to itself."""

    config: Settings
    curve: Settings
    corpus: str
    family: tuple[str, str]  # the features and the model
    n_h: int | None
    C: float | None
    label_without_C: str
    scores: dict[str, float]
    facts: dict[str, str]
    provisional: bool

    @classmethod
    def of(cls, config: "Config", row: Mapping[str, Any], provisional: bool = False) -> Self:
        def settings(own: "Config") -> Settings:
            axes = {"corpus": row["corpus"], **own.row(), "n_h": own.n_h or None}
            return Settings(repr((row["corpus"], own)), own.label, as_params(axes))

        own = settings(config)
        rest = {name: value for name, value in row.items() if name not in own.params}
        return cls(
            own,
            settings(config.curve) if config.n_h else own,
            row["corpus"],
            (config.features, config.model),
            config.n_h,
            config.C,
            config.design.label,
            finite(rest),
            as_params({k: v for k, v in rest.items() if not isinstance(v, float)}),
            provisional,
        )


@dataclass
class Scores:
    """`titles` and `scale` show the `metrics` to people. `winners` are the winner's params."""

    metrics: Sequence[str] = ("ua_pooled", "wa_pooled")
    titles: Mapping[str, str] = field(default_factory=dict)
    scale: int = 1
    winners: Sequence[Mapping[str, str]] = ()
    curves: dict[str, dict[int | None, Result]] = field(default_factory=dict)

    @classmethod
    def of(cls, metrics: Sequence[str], target: "Target | None") -> Self:
        if target is None:
            return cls(metrics)
        unit, scale = (" (%)", 100) if target.in_percent else ("", 1)
        return cls(metrics, {name: target.metrics[name].title + unit for name in metrics}, scale)

    def add(self, result: Result) -> bool:
        """False if the result is of no use: it has no score, or its final one is here already."""
        points = self.curves.get(curve := result.curve.key, {})
        known = points.get(result.n_h)
        if self.metrics[0] not in result.scores or (known and not known.provisional):
            return False
        self.curves.setdefault(curve, points)[result.n_h] = result
        return True

    def ranked(self, results: Iterable[Result]) -> list[Result]:
        """The best first. Ties go to the winner, and the order of arrival has no say."""

        def rank(result: Result) -> tuple[float, bool, int, str]:
            score, config = result.scores[self.metrics[0]], result.config
            return -score, config.params not in self.winners, result.n_h or 0, config.key

        return sorted(results, key=rank)

    def results(self, provisional: bool) -> list[Result]:
        """All results, ranked, with or without the provisional ones."""
        found = (result for points in self.curves.values() for result in points.values())
        return self.ranked(result for result in found if provisional or not result.provisional)

    def leaders(self) -> list[Result]:
        """The best configurations, each family's best, and the winner."""
        ranked = self.results(provisional=False)
        winners = [result for result in ranked if result.config.params in self.winners]
        found = [*ranked[:LEADERS], *best_of_each(ranked), *winners]
        return list({result.config.key: result for result in found}.values())


def best_of_each(ranked: Sequence[Result]) -> list[Result]:
    best: dict[tuple[str, str], Result] = {}
    for result in ranked:
        best.setdefault(result.family, result)
    return list(best.values())


def as_params(values: Mapping[str, Any]) -> dict[str, str]:
    """The values that are set, as text."""
    return {
        name: f"{value:.12g}" if isinstance(value, float) else str(value)
        for name, value in values.items()
        if value is not None and value == value and value != ""
    }


def finite(values: Mapping[str, Any]) -> dict[str, float]:
    return {k: v for k, v in values.items() if isinstance(v, float) and math.isfinite(v)}
