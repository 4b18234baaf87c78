"""A picture of a timeline: for each recording, a panel with a line for each class or rating."""

from pathlib import Path

import numpy as np
import pandas as pd

from features.errors import InputError
from features.files import atomic_write, check_replaceable

MOST_RECORDINGS = 12
MARK = "elm-sweeps timeline"
# Where each format keeps the name of the program that made it, which marks our own plots.
_MAKER_FIELDS = {".png": "Software", ".svg": "Creator", ".pdf": "Creator"}


def check_plot(file: Path) -> None:
    if file.suffix.lower() not in _MAKER_FIELDS:
        raise InputError(f"--plot takes a file that ends in {', '.join(_MAKER_FIELDS)}: {file}")
    check_replaceable(file, lambda found: MARK.encode() in found.read_bytes(), "a timeline's plot")


def plot_timeline(table: pd.DataFrame, names: list[str], file: Path) -> None:
    """`table` is what `Model.predict` gives with a window, and `names` are the model's `labels`."""
    from matplotlib import colormaps, rc_context
    from matplotlib.figure import Figure

    prefix = next(word for word in ("p_", "score_", "") if all(word + n in table for n in names))
    colours = colormaps["tab10" if len(names) <= 10 else "tab20"]
    recordings = list(table.groupby(level=0))
    if len(recordings) > MOST_RECORDINGS:
        raise InputError(f"No plot was drawn, as it holds at most {MOST_RECORDINGS} recordings.")
    # A long recording is continued on further lines, so that single windows can be told apart.
    n_lines = min(6, -(-len(table) // 150)) if len(recordings) == 1 else 1
    with rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(14, 1 + 1.9 * n_lines * len(recordings)), layout="constrained")
        panels = figure.subplots(len(recordings) * n_lines, sharey=True, squeeze=False)[:, 0]
        for number, panel in enumerate(panels):
            rows, line = recordings[number // n_lines][1], number % n_lines
            times = (rows["start"] + rows["end"]).to_numpy() / 2
            start, end = rows["start"].min(), rows["end"].max()
            edges = [start, *(times[1:] + times[:-1]) / 2, end]
            drawn = [
                panel.stairs(rows[prefix + name], edges, baseline=None, color=colours(i % 20), lw=2)
                for i, name in enumerate(names)
            ]
            for mark, shade in (("pause", "0.88"), ("unusual", "mistyrose")):
                marked = np.asarray(rows.get(mark, np.zeros(len(rows))), float)
                place = panel.get_xaxis_transform()
                drawn.append(
                    panel.stairs(marked, edges, fill=True, color=shade, transform=place, zorder=0)
                )
            width = (end - start) / n_lines
            panel.set_xlim(start + line * width, start + (line + 1) * width)
            panel.set_title("" if line else rows["file"].iloc[0], loc="left")
        figure.supxlabel("Seconds")
        figure.supylabel({"p_": "Probability", "score_": "Score", "": "Rating"}[prefix])
        figure.legend(drawn, [*names, "(pause)", "(unusual)"], loc="outside right upper")
        with atomic_write(file) as partial:
            figure.savefig(partial, metadata={_MAKER_FIELDS[file.suffix.lower()]: MARK})
