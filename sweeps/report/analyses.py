"""The learning curve, robustness and importance, each as a figure and a table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import NullLocator

from sweeps.report.content import Cell, Figure, Section, Table, heading_of, score_cell
from sweeps.report.figures import style_of
from sweeps.results import CorpusResults, Sweep

Points = Sequence[Mapping[str, Any]]

SIZE = (5.0, 2.8)
MAX_BARS = 20
_INTERVALS = "95% intervals are over test speakers, and paired for changes"
_SERIES = {
    "test speaker": "scaled by each test speaker's own recordings",
    "test corpus": "scaled by the test corpus's own recordings",
    "training rows": "scaled by the training rows (one file at a time)",
}


def sections(sweep: Sweep) -> list[Section]:
    found = []
    for corpus in sweep.corpora:
        for key, analysis in corpus.analyses.items():
            title, blocks = _BLOCKS[key](corpus, analysis["points"])
            notes = " ".join(analysis["notes"])
            found.append(Section(title, [notes, *blocks], corpus.name))
    return found


def _learning_curve(corpus: CorpusResults, points: Points) -> tuple[str, list[Figure | Table]]:
    caption = f"The {_metric(corpus, points)} by the number of training speakers; {_INTERVALS}."
    draw = partial(_draw_learning_curve, corpus, points)
    table = _table("learning-curve", caption, corpus, points, {"speakers": "Training speakers"})
    return "Learning curve", [Figure("learning-curve", caption, draw, SIZE), table]


def _robustness(corpus: CorpusResults, points: Points) -> tuple[str, list[Figure | Table]]:
    caption = f"The {_metric(corpus, points)} on degraded test speech; {_INTERVALS}."
    draw = partial(_draw_robustness, corpus, points)
    names = {"condition": "Test speech", "scaled_by": "Scaled by"}
    table = _table("robustness", caption, corpus, points, names)
    return "Robustness", [Figure("robustness", caption, draw, SIZE), table]


def _importance(corpus: CorpusResults, points: Points) -> tuple[str, list[Figure | Table]]:
    whole, *groups = points
    groups.sort(key=lambda point: point["change"])
    caption = f"The {_metric(corpus, points)} with one group of features shuffled; {_INTERVALS}."
    shown = groups[:MAX_BARS]
    some = f" These are the {MAX_BARS} largest falls of {len(groups)}." * (shown != groups)
    draw = partial(_draw_importance, corpus, shown)
    figure = Figure("importance", caption + some, draw, (SIZE[0], 1.1 + 0.2 * len(shown)))
    names = {"shuffled": "Shuffled", "features": "Features", "folds": "Folds that use it"}
    table = _table("importance", caption, corpus, [whole, *groups], names)
    controls = [None, *(score_cell(corpus.target, p["change_at_random"]) for p in groups)]
    rows = [[*row, control] for row, control in zip(table.rows, controls, strict=True)]
    table = replace(table, columns=[*table.columns, "Change for as many at random"], rows=rows)
    return "Importance", [figure, table]


_BLOCKS = {"learning_curve": _learning_curve, "robustness": _robustness, "importance": _importance}


def _metric(corpus: CorpusResults, points: Points) -> str:
    return corpus.target.metrics[points[0]["metric"]].title


def _table(
    name: str, caption: str, corpus: CorpusResults, points: Points, names: Mapping[str, str]
) -> Table:
    def cell(value: float | None, low: float | None, high: float | None) -> Cell:
        interval = None if low is None or high is None else (low, high)
        return None if value is None else score_cell(corpus.target, value, interval=interval)

    rows = [
        [
            *(point.get(key) for key in names),
            cell(point["score"], point["low"], point["high"]),
            cell(point["change"], point["change_low"], point["change_high"]),
        ]
        for point in points
    ]
    headings = [*names.values(), heading_of(corpus.target, points[0]["metric"]), "Change"]
    return Table(name, caption, headings, rows)


def _shown(corpus: CorpusResults, points: Points, *keys: str) -> Any:
    numbers = np.array([[point[key] for point in points] for key in keys], float)
    return numbers * (100 if corpus.target.in_percent else 1)


def _bars(corpus: CorpusResults, points: Points, *keys: str) -> tuple[Any, Any]:
    """The values, and the lengths of their intervals' two arms."""
    value, low, high = _shown(corpus, points, *keys)
    return value, np.abs([value - low, high - value])


def _score_axes(canvas: Canvas, corpus: CorpusResults, points: Points) -> Any:
    """The chance level is always in view, so that a small gap does not fill the figure."""
    axes, target = canvas.subplots(), corpus.target
    axes.set_ylabel(heading_of(target, points[0]["metric"]))
    if (chance := corpus.compute_chance(points[0]["metric"])) is not None:
        level = chance * (100 if target.in_percent else 1)
        axes.axhline(level, color="0.5", linewidth=0.6, zorder=0)
        where = axes.get_yaxis_transform()
        axes.text(0.01, level, "chance", transform=where, va="bottom", size=8, color="0.3")
    return axes


def _draw_learning_curve(corpus: CorpusResults, points: Points, canvas: Canvas) -> None:
    axes, x = _score_axes(canvas, corpus, points), [point["speakers"] for point in points]
    axes.errorbar(x, *_bars(corpus, points, "score", "low", "high"), fmt="ko-", capsize=2)
    axes.set(xscale="log", xlabel="training speakers (logarithmic scale)")
    axes.set_xticks(x, [f"{count:g}" for count in x])
    axes.xaxis.set_minor_locator(NullLocator())


def _draw_robustness(corpus: CorpusResults, points: Points, canvas: Canvas) -> None:
    """No line joins the conditions: the telephone band is no further step of noise."""
    axes = _score_axes(canvas, corpus, points)
    scalings = list(dict.fromkeys(point["scaled_by"] for point in points))
    for at, scaling in enumerate(scalings):
        own = [point for point in points if point["scaled_by"] == scaling]
        x = np.arange(len(own)) + 0.16 * (at - (len(scalings) - 1) / 2)
        style = style_of(at) | {"linestyle": "none", "label": _SERIES[scaling]}
        bars = _bars(corpus, own, "score", "low", "high")
        axes.errorbar(x, *bars, capsize=2, **style)
    names = [point["condition"].removeprefix("noise at ").replace("dB ", "dB\n") for point in own]
    axes.set_xticks(range(len(own)), [name.replace(" band", "\nband") for name in names])
    axes.set_xlim(-0.5, len(own) - 0.5)
    canvas.legend(loc="outside lower center", fontsize=8)


def _draw_importance(corpus: CorpusResults, points: Points, canvas: Canvas) -> None:
    axes, y = canvas.subplots(), np.arange(len(points))
    change, arms = _bars(corpus, points, "change", "change_high", "change_low")
    axes.errorbar(-change, y, xerr=arms, fmt="ko", capsize=2, label="the group")
    (at_random,) = _shown(corpus, points, "change_at_random")
    style = style_of(1)
    style.update(linestyle="none", fillstyle="none", markersize=5)
    axes.plot(-at_random, y, label="as many features drawn at random", **style)
    canvas.legend(loc="outside lower center", ncols=2, fontsize=8)
    axes.axvline(0, color="0.5", linewidth=0.6, zorder=0)
    axes.set_yticks(y, [f"{point['shuffled'][-40:]} ({point['features']:,})" for point in points])
    unit = " (points)" * corpus.target.in_percent
    axes.set(xlabel=f"fall in {_metric(corpus, points)} when shuffled{unit}")
    axes.set(ylabel="group (features)", ylim=(len(points) - 0.5, -0.5))
