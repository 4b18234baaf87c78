"""Drawing figures that are fit to print, and readable without colour."""

import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from elm_core.arrays import Floats

WIDTH = 7.0  # inches: a two-column page
_DPI = 200
# STIX matches a paper's Times, and embeds faster than DejaVu. The others fill in missing letters.
_FONTS = ("STIXGeneral", "DejaVu Sans", "Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei")
_STYLE: dict[str, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # placing titles automatically measures every tick label again
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.handlelength": 2.6,
    "legend.handletextpad": 0.4,
    "legend.labelspacing": 0.3,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # a label may hold dollar signs
    "text.usetex": False,
}
_COLOURS = ("#000000", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#777777")
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "os^vDxP*"
MAX_LINES = len(_COLOURS)
_ROW, _ABOVE, _BELOW, _LEFT = 1.6, 0.25, 0.42, 0.55  # inches: a panel, and the text around it
MAX_POINTS = 3000


@dataclass(frozen=True)
class Line:
    """In the unit of its axis. A line without `x` is a level, drawn right across."""

    label: str
    x: Floats
    means: Floats
    deviations: Floats


@dataclass(frozen=True)
class Panel:
    title: str
    y_label: str
    lines: Sequence[Line]


def render(
    draw: Callable[[Figure], None], size: tuple[float, float], stamp: str
) -> dict[str, bytes]:
    """The figure as "png" and "pdf". `stamp` is a caveat that must travel with it."""
    installed = set(fontManager.get_font_names())
    style: Any = _STYLE | {"font.family": [font for font in _FONTS if font in installed]}
    with mpl.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(size, dpi=_DPI, layout="constrained")
        FigureCanvasAgg(figure)
        draw(figure)
        if stamp:
            figure.suptitle(stamp, x=0.995, ha="right", size=8)
        if engine := figure.get_layout_engine():
            engine.execute(figure)
            figure.set_layout_engine(None)  # or each format would lay it out again
        png, pdf = io.BytesIO(), io.BytesIO()
        figure.savefig(png, format="png", dpi=_DPI, pil_kwargs={"compress_level": 2})
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return {"png": png.getvalue(), "pdf": pdf.getvalue()}


def style_of(index: int) -> dict[str, Any]:
    """Lines differ in dash and marker as well as colour."""
    return {
        "color": _COLOURS[index % MAX_LINES],
        "linestyle": _DASHES[index % len(_DASHES)],
        "marker": _MARKERS[index % MAX_LINES],
    }


def curves_size(panels: Sequence[Panel]) -> tuple[float, float]:
    return WIDTH, -(-len(panels) // 2) * (_ROW + _ABOVE + _BELOW) + 0.15


def draw_curves(
    figure: Figure, panels: Sequence[Panel], x_label: str, n_train: float | None = None
) -> None:
    """Two panels to a row, on one scale. All labels stand outside them, clear of the lines."""
    figure.set_layout_engine(None)  # Fixed margins, as measuring text takes longer than drawing it.
    height, cell = figure.get_figheight(), WIDTH / min(len(panels), 2)
    limit = 40 if len(panels) == 1 else 16
    longest = max(len(line.label) for panel in panels for line in panel.lines)
    width = cell - _LEFT - 0.55 - 0.055 * min(max(longest, 7), limit)
    for at, panel in enumerate(panels):
        left = at % 2 * cell + _LEFT
        bottom = height - 0.15 - (at // 2 + 1) * (_ABOVE + _ROW + _BELOW) + _BELOW
        box = (left / WIDTH, bottom / height, width / WIDTH, _ROW / height)
        axes = figure.add_axes(box, sharey=figure.axes[0] if at else None)
        handles = [_draw_line(axes, line, index) for index, line in enumerate(panel.lines)]
        labels = [shortened(line.label, limit) for line in panel.lines]
        x = np.unique(np.concatenate([line.x for line in panel.lines]))
        if n_train is not None and x[0] <= n_train <= x[-1]:
            handles.append(axes.axvline(n_train, color="0.65", linewidth=0.6, zorder=0))
            labels.append("N_train")
        _scale_x(axes, x)
        axes.set(xlabel=x_label, ylabel=panel.y_label, ymargin=0.08)
        axes.xaxis.set_label_coords(0.5, -0.15)
        axes.yaxis.set_label_coords(-0.39 / width, 0.5)
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axes.set_title(shortened(panel.title, int(16 * cell)), loc="left")
        axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), borderaxespad=0.2)


def _draw_line(axes: Any, line: Line, index: int) -> Any:
    style = style_of(index)
    if not len(line.x):
        return axes.axhline(line.means[0], **style | {"marker": ""}, linewidth=0.8, zorder=1)
    if line.deviations.any():
        band = line.means - line.deviations, line.means + line.deviations
        axes.fill_between(line.x, *band, color=style["color"], alpha=0.18, lw=0)
    step = max(1, len(line.x) // 8)
    return axes.plot(line.x, line.means, **style, markevery=(index % step, step))[0]


def _scale_x(axes: Any, x: Floats) -> None:
    """Logarithmic where the points would otherwise crowd to the left."""
    if x[0] > 0 and x[-1] > 10 * x[0] and np.median(x) < x[-1] / 2.5:
        axes.set_xscale("log")
        steps = (1, 2, 5) if x[-1] < 50 * x[0] else (1, 3) if x[-1] < 500 * x[0] else (1,)
        axes.xaxis.set_major_locator(LogLocator(subs=steps, numticks=7))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))


def draw_heat_map(
    figure: Figure, scores: Floats, C: Sequence[float], widths: Sequence[int], score_name: str
) -> None:
    """`scores` is (len(C), len(widths)), NaN where nothing was run. A cross marks the best."""
    axes = figure.subplots()
    # Clip the scale, or the dip would leave no contrast among the good configurations.
    floor = float(np.nanpercentile(scores, 10))
    mesh = axes.pcolormesh(scores, cmap="viridis", vmin=floor)
    figure.colorbar(mesh, label=score_name, extend="min", pad=0.02)
    row, column = np.unravel_index(np.nanargmax(scores), scores.shape)
    axes.plot(column + 0.5, row + 0.5, "kx", markersize=6)
    for axis, values in ((axes.xaxis, widths), (axes.yaxis, C)):
        shown = range(0, len(values), -(-len(values) // 12))
        axis.set_ticks(np.add(shown, 0.5), [f"{values[at]:g}" for at in shown])
    axes.set(xlabel="hidden units n_h", ylabel="C")


def confusion_size(classes: Sequence[str]) -> tuple[float, float]:
    side = 0.9 + 0.06 * min(max(map(len, classes)), 24) + min(0.36 * max(len(classes), 4), 4.6)
    return side, side


def draw_confusion(figure: Figure, shares: Floats, classes: Sequence[str]) -> None:
    """`shares` holds, for each true class, the fraction given to each class."""
    axes = figure.subplots()
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
    centres, names = np.arange(len(classes)) + 0.5, [shortened(name) for name in classes]
    size = min(9, 240 / len(classes))
    axes.set_xticks(centres, names, rotation=45, ha="right", rotation_mode="anchor", size=size)
    axes.set_yticks(centres, names, size=size)
    axes.set(xlabel="predicted class", ylabel="true class", ylim=(len(classes), 0))
    if len(classes) <= 20:
        for row, column in np.argwhere(shares >= 0.005):
            share = shares[row, column]
            colour = "white" if share > 0.55 else "black"
            where = (column + 0.5, row + 0.5)
            axes.text(
                *where, f"{100 * share:.0f}", c=colour, ha="center", va="center", in_layout=False
            )


def scatter_size(names: Sequence[str]) -> tuple[float, float]:
    return min(len(names), 3) * WIDTH / 3, -(-len(names) // 3) * 2.5


def draw_scatter(figure: Figure, truth: Floats, predicted: Floats, titles: Sequence[str]) -> None:
    """A panel for each column, with the line on which a perfect prediction would lie."""
    rows = np.random.default_rng(0).permutation(len(truth))[:MAX_POINTS]
    for at, title in enumerate(titles):
        axes = figure.add_subplot(-(-len(titles) // 3), min(len(titles), 3), at + 1)
        both = truth[rows, at], predicted[rows, at]
        axes.plot(*both, ".", color=_COLOURS[1], alpha=0.25, mew=0, ms=4, rasterized=True)
        ends = [np.min(both), np.max(both)]
        axes.plot(ends, ends, color="black", linewidth=0.6)
        axes.set(xlabel="true", ylabel="predicted", title=shortened(title, 40))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))


def shortened(label: str, limit: int = 24) -> str:
    label = " ".join(label.split())
    return label if len(label) <= limit else f"{label[: limit // 2]}…{label[1 - limit // 2 :]}"
