"""The page that a sweep's link opens: per corpus, the answer and a few curves.

MLflow's own charts lose their settings on a reload, cannot replace a provisional point, and have
no room for the answer. So we draw this page, and MLflow shows it as a run's file.
"""

import io
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Any

import jinja2

from sweeps.tracking.scores import Result, Scores, best_of_each

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00")
MARKERS, LEVEL_DASHES = "os^vD", ("--", ":")
_APART = 0.05  # Curves nearer than this share of the scores' range look like one.

Curve = dict[float, Result]


def overview_page(corpora: Mapping[str, Scores], winners: Mapping[str, Mapping[str, Any]]) -> str:
    """Without `winners`, the sweep is not finished, and provisional results are shown too."""
    sections = []
    for name, scores in corpora.items():
        ranked = scores.results(provisional=not winners)
        sections.append(
            {
                "corpus": name,
                "winner": winners.get(name, {}),
                "scores": scores,
                "ranked": ranked,
                "best": best_of_each(ranked),
                **_figure(ranked, scores),
            }
        )
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True
    )
    return pages.get_template("overview.html.jinja").render(
        sections=sections, finished=bool(winners), now=time.strftime("%H:%M:%S on %d %B")
    )


def distinct(curves: Sequence[Curve], metric: str) -> list[Curve]:
    """Of ranked curves, each family's best, and then the best that lie apart from those chosen."""
    values = [result.scores[metric] for curve in curves for result in curve.values()]
    least = _APART * (max(values) - min(values))

    def lie_apart(one: Curve, other: Curve) -> bool:
        gaps = [abs(one[x].scores[metric] - other[x].scores[metric]) for x in one if x in other]
        return not gaps or fmean(gaps) > least

    leading: dict[tuple[str, str], Curve] = {}
    for curve in curves:
        leading.setdefault(_peak(curve).family, curve)
    chosen = list(leading.values())[: len(COLOURS)]
    for curve in curves:
        if len(chosen) < len(COLOURS) and all(lie_apart(curve, other) for other in chosen):
            chosen.append(curve)
    return [curve for curve in curves if any(curve is other for other in chosen)]


def _peak(curve: Curve) -> Result:
    return next(iter(curve.values()))


def _figure(ranked: Sequence[Result], scores: Scores) -> dict[str, Any]:
    """Curves against the hidden units or, where no model has any, against C."""
    metric, has_units = scores.metrics[0], any(result.n_h for result in ranked)
    names = "{0} on {1}" if len({result.family[0] for result in ranked}) > 1 else "{0}"

    def line_name(result: Result) -> str:
        label = result.curve.label if has_units else result.label_without_C
        return names.format(label, result.family[0])

    curves: dict[str, Curve] = {}
    others = []
    for result in ranked:
        if x := result.n_h if has_units else result.C:
            curves.setdefault(line_name(result), {}).setdefault(x, result)
        else:
            others.append(result)
    if not curves:
        return {}
    shown = distinct(list(curves.values()), metric)
    # A baseline far below the curves would leave them no room. The table has it.
    floor = min(result.scores[metric] for curve in shown for result in curve.values())
    levels = [r for r in best_of_each(others) if r.scores[metric] >= floor]
    lines = {line_name(_peak(curve)): curve for curve in shown}
    flat = {names.format(result.config.label, result.family[0]): result for result in levels}
    svg = _draw(lines, flat, scores, "Hidden units" if has_units else "C")
    return {"svg": svg, "shown": len(shown), "curves": len(curves)}


def _draw(
    lines: Mapping[str, Curve], levels: Mapping[str, Result], scores: Scores, x_name: str
) -> str:
    import matplotlib as mpl
    from matplotlib.figure import Figure

    style: Any = {"svg.fonttype": "none", "text.parse_math": False, "font.size": 9}
    style |= {"axes.spines.top": False, "axes.spines.right": False, "lines.markersize": 4}
    ticks = sorted({x for curve in lines.values() for x in curve})
    with mpl.rc_context(style):
        figure = Figure((10, 2.05))
        margins = {"left": 0.06, "right": 0.73, "bottom": 0.2, "top": 0.97, "wspace": 0.22}
        (row,) = figure.subplots(1, len(scores.metrics), squeeze=False, gridspec_kw=margins)
        for axes, metric in zip(row, scores.metrics, strict=True):
            handles = []
            for curve, colour, marker in zip(lines.values(), COLOURS, MARKERS, strict=False):
                x = sorted(at for at in curve if metric in curve[at].scores)
                y = [scores.scale * curve[at].scores[metric] for at in x]
                final = [index for index, at in enumerate(x) if not curve[at].provisional]
                axes.plot(x, y, marker, color=colour, markerfacecolor="white")
                handles += axes.plot(x, y, marker=marker, color=colour, markevery=final)
            for result, dashes in zip(levels.values(), LEVEL_DASHES, strict=False):
                level = scores.scale * result.scores.get(metric, float("nan"))
                handles.append(axes.axhline(level, color="0.2", linestyle=dashes, linewidth=1))
            if median(ticks) < ticks[-1] / 3:  # The points would crowd to the left.
                axes.set_xscale("log")
                axes.minorticks_off()
                some = ticks[:: -(-len(ticks) // 7)]
                axes.set_xticks(some, [f"{tick:g}" for tick in some])
            axes.set(xlabel=x_name, ylabel=f"{scores.titles.get(metric, metric)}, not nested")
            axes.yaxis.label.set_fontsize(8)
            axes.grid(color="0.92")
        labels = [*lines, *levels][: len(handles)]
        row[-1].legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        figure.savefig(text := io.StringIO(), format="svg", bbox_inches="tight")
    return text.getvalue()[text.getvalue().index("<svg") :]
