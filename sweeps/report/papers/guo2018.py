"""Tables 1 and 2 and Figures 4 and 5 of Guo et al. 2018, measured beside published."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np

from elm_core.arrays import Floats, Ints
from elm_core.targets.confusion import class_scores
from sweeps.report.content import Cell, Figure, Score, Section, Table
from sweeps.report.errors import confusion_counts
from sweeps.report.figures import draw_confusion
from sweeps.results import CorpusResults, Sweep
from sweeps.results.estimates import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas

RAW, BOTTLENECK = "Raw heuristic features", "Bottleneck features"
BASELINE, FUSION = "CNN-BLSTM", "CNN-ELM (+heuristic features)"
SYSTEMS = {
    RAW: ("is09-segments", "elm"),
    BOTTLENECK: ("bottleneck", "elm"),
    "DNN-ELM": ("dnn", "elm"),
    BASELINE: ("cnn-blstm", "argmax"),
    "CNN-BLSTM (+heuristic features)": ("cnn+bottleneck-blstm", "argmax"),
    "CNN-ELM": ("cnn", "elm"),
    FUSION: ("cnn+bottleneck", "elm"),
}

# F1 of raw and of bottleneck features, in percent.
TABLE_1 = {
    "fear": (67.74, 66.67),
    "disgust": (79.07, 80.43),
    "happiness": (60.94, 68.66),
    "boredom": (73.94, 76.02),
    "neutral": (69.82, 83.87),
    "sadness": (84.03, 82.26),
    "anger": (80.29, 85.28),
    "average": (73.69, 77.60),
}
# Precision, recall and F1, in percent.
TABLE_2 = {
    "DNN-ELM": (85.55, 84.09, 84.56),
    BASELINE: (84.91, 86.66, 87.49),
    "CNN-BLSTM (+heuristic features)": (90.22, 87.73, 89.68),
    "CNN-ELM": (92.64, 90.83, 91.47),
    FUSION: (93.30, 91.97, 92.50),
}

HATCHES = ("", "////", "....", "xxxx", "----")  # for print without colour

Counts = dict[str, Ints]
"""By system, the confusion counts of each repeat, (n_repeats, n_classes, n_classes)."""


def sections(sweep: Sweep) -> list[Section]:
    classified = [corpus for corpus in sweep.corpora if "ua" in corpus.target.metrics]
    return [section for corpus in classified for section in _sections(corpus)]


def _sections(corpus: CorpusResults) -> list[Section]:
    counts, optimistic = _counts(corpus)
    if not counts:
        return []
    # The paper's order of emotions, then any others.
    known = [name for name in TABLE_1 if name in corpus.target.names]
    classes = known + [name for name in corpus.target.names if name not in known]
    order = [corpus.target.names.index(name) for name in classes]
    counts = {system: c[:, order][:, :, order] for system, c in counts.items()}

    text = (
        f"Measured on {len(corpus.files)} utterances ({corpus.folds_text}; "
        f"{corpus.evaluation}), pooled over folds. Repeats draw the ELM's hidden layer anew and "
        "share each fold's networks. The published figures are for all 535 utterances of EMO-DB, "
        "under a 10-fold cross-validation that the paper does not describe further."
    )
    if optimistic:
        text += (
            " Learned features have no inner loop, so a choice among their settings has no nested "
            f"estimate. Best of the grid, and so optimistic: {', '.join(optimistic)}."
        )
    blocks: list[str | Table | Figure] = [text]
    if RAW in counts or BOTTLENECK in counts:
        blocks.append(_table_1(counts, classes, corpus))
    if compared := {system: counts[system] for system in TABLE_2 if system in counts}:
        blocks.append(_table_2(compared, corpus))
        draw = partial(_draw_f1, compared, classes)
        blocks.append(Figure("guo2018-figure4", "F1 of each emotion.", draw, (8.0, 3.4)))
    if pair := {system: counts[system] for system in (BASELINE, FUSION) if system in counts}:
        caption = "Confusion matrices, in percent of each true class."
        draw = partial(_draw_confusions, pair, classes)
        blocks.append(Figure("guo2018-figure5", caption, draw, (4.2 * len(pair), 4.0)))
    return [Section("Guo et al. (2018)", blocks, corpus.name)]


def _counts(corpus: CorpusResults) -> tuple[Counts, list[str]]:
    """Nested choices where a system has several settings, and the systems that allowed none."""
    counts, optimistic = {}, []
    for system, wanted in SYSTEMS.items():
        configs = [c for c in corpus.configs if (c.features, c.model) == wanted]
        if not configs:
            continue
        estimate = Estimate(corpus, configs)
        if not estimate.is_nested:
            optimistic.append(system)
        counts[system] = confusion_counts(estimate)
    return counts, optimistic


def _scores(counts: Ints) -> Floats:
    """Precision, recall and F1, (3, n_classes + 1, n_repeats). The last class is their average."""
    scores = np.stack(class_scores(counts)).transpose(0, 2, 1)
    tested = counts[0].sum(axis=1) > 0
    return np.concatenate([scores, scores[:, tested].mean(axis=1, keepdims=True)], axis=1)


def _measured(per_repeat: Floats) -> Score:
    deviation = float(per_repeat.std(ddof=1)) if len(per_repeat) > 1 else None
    return Score(float(per_repeat.mean()), deviation)


def _published(percent: float | None, corpus: CorpusResults) -> Score | None:
    return Score(percent / 100) if percent is not None and corpus.kind == "emodb" else None


def _table_1(counts: Counts, classes: list[str], corpus: CorpusResults) -> Table:
    f1 = [_scores(counts[s])[2] if s in counts else None for s in (RAW, BOTTLENECK)]
    rows: list[list[Cell]] = []
    for index, name in enumerate([*classes, "average"]):
        raw, bottleneck = (None if x is None else _measured(x[index]) for x in f1)
        paper_raw, paper_bottleneck = (_published(x, corpus) for x in TABLE_1.get(name, [None] * 2))
        changes = _change(raw, bottleneck), _change(paper_raw, paper_bottleneck)
        rows.append([name, raw, paper_raw, bottleneck, paper_bottleneck, *changes])
    return Table(
        "guo2018-table1",
        "F1 of an ELM on raw heuristic features and on bottleneck features.",
        _beside_published("Emotion", "Raw", "Bottleneck", "Change"),
        rows,
    )


def _table_2(counts: Counts, corpus: CorpusResults) -> Table:
    rows: list[list[Cell]] = []
    for system in counts:
        rows.append([system])
        for measured, published in zip(_scores(counts[system]), TABLE_2[system], strict=True):
            rows[-1] += [_measured(measured[-1]), _published(published, corpus)]
    return Table(
        "guo2018-table2",
        "Precision, recall and F1 of each system, averaged over emotions.",
        _beside_published("System", "Precision", "Recall", "F1"),
        rows,
    )


def _change(before: Score | None, after: Score | None) -> Score | None:
    return Score(after.value - before.value) if before and after else None


def _beside_published(first: str, *measures: str) -> list[str]:
    return [first, *(name for measure in measures for name in (measure, f"{measure}, paper"))]


def _draw_f1(counts: Counts, classes: list[str], canvas: Canvas) -> None:
    axes = canvas.subplots()
    places, width = np.arange(len(classes) + 1), 0.8 / len(counts)
    for index, (system, matrices) in enumerate(counts.items()):
        offset = (index - (len(counts) - 1) / 2) * width
        f1 = 100 * _scores(matrices)[2].mean(axis=1)
        axes.bar(places + offset, f1, width, label=system, hatch=HATCHES[index], edgecolor="white")
    axes.set_xticks(places, [*classes, "average"], parse_math=False)
    axes.set(ylabel="F1 (%)", ylim=(0, 100), axisbelow=True)
    axes.grid(False, axis="x")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)


def _draw_confusions(counts: Counts, classes: list[str], canvas: Canvas) -> None:
    panels = canvas.subfigures(1, len(counts), squeeze=False)[0]
    for panel, (system, matrices) in zip(panels, counts.items(), strict=True):
        total = matrices.sum(axis=0)
        shares = total / np.maximum(total.sum(axis=1, keepdims=True), 1)
        draw_confusion(cast("Canvas", panel), shares, classes)
        panel.axes[0].set_title(system)
