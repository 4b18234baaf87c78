"""Where the held-out predictions go wrong. What shows that best depends on the kind of target."""

from collections.abc import Callable
from functools import partial

import numpy as np

from elm_core.arrays import Ints
from elm_core.targets import Classes, Ratings
from elm_core.targets.confusion import class_scores, confusion
from features.errors import counted
from sweeps.report import figures
from sweeps.report.content import Block, Cell, Figure, Folded, Score, Table
from sweeps.results import CorpusResults
from sweeps.results.answer import Answer
from sweeps.results.estimates import Estimate

LARGEST_ERRORS = 50


def errors(answer: Answer) -> list[Block]:
    return _BY_KIND[answer.corpus.target.kind](answer)


def confusion_counts(estimate: Estimate) -> Ints:
    """(n_repeats, n_classes, n_classes), with the true classes as rows."""
    target = estimate.corpus.target
    return confusion(target.values, estimate.held_out.argmax(axis=-1), len(target.names))


def _of_classes(answer: Answer) -> list[Block]:
    classes, per_repeat = answer.corpus.target.names, confusion_counts(answer.estimate)
    counts, sizes = per_repeat.mean(axis=0), per_repeat[0].sum(axis=1)
    scores = np.mean(class_scores(per_repeat), axis=1).T
    basis = answer.estimate.kind + ", mean over repeats" * (len(per_repeat) > 1)
    rows: list[list[Cell]] = [
        [name, int(size), *(Score(float(value)) if size else None for value in own)]
        for name, size, own in zip(classes, sizes, scores, strict=True)
    ]
    shares = counts / np.maximum(sizes, 1)[:, None]
    matrix = Table(
        "confusion",
        f"Confusion matrix, in utterances; rows are the true classes ({basis}).",
        ["True", *classes],
        [[name, *row] for name, row in zip(classes, counts.round(1).tolist(), strict=True)],
    )
    wrong = _always_wrong(answer)
    return [
        Figure(
            "confusion",
            f"Confusion matrix, in percent of each true class ({basis}).",
            partial(figures.draw_confusion, shares=shares, classes=classes),
            figures.confusion_size(classes),
        ),
        Table(
            "classes",
            f"Scores per class (%; {basis}). A class that is never predicted has precision 0.",
            ["Class", "Utterances", "Precision", "Recall", "F1"],
            rows,
        ),
        Folded("The confusion matrix in utterances", [matrix]),
        Folded(f"Always wrong: {counted(len(wrong.rows), 'utterance')}", [wrong]),
    ]


def _always_wrong(answer: Answer) -> Table:
    corpus, target = answer.corpus, answer.corpus.target
    informed = answer.compared_families.values()
    votes = np.concatenate([own.held_out.argmax(axis=-1) for own in [answer.estimate, *informed]])
    rows: list[list[Cell]] = []
    for row in np.flatnonzero((votes != target.values).all(axis=0)).tolist():
        taken_for = int(np.bincount(votes[:, row]).argmax())
        rows.append(
            [*_place(corpus, row), *(target.names[c] for c in (target.values[row], taken_for))]
        )
    caption = (
        "The utterances that the selection and every family got wrong in every repeat. Listen for "
        "a wrong label or a bad recording. Removing them for being wrong would inflate the score."
    )
    return Table(
        "always-wrong", caption, [*_place_columns(corpus), "True", "Mostly taken for"], rows
    )


def _of_ratings(answer: Answer) -> list[Block]:
    corpus, target, estimate = answer.corpus, answer.corpus.target, answer.estimate
    titles = [f"{name}: CCC {target.show(estimate.scores[f'ccc_{name}'])}" for name in target.names]
    draw = partial(
        figures.draw_scatter, truth=target.values, predicted=estimate.held_out[0], titles=titles
    )
    caption = (
        f"Predicted against true ratings ({estimate.kind}), for up to {figures.MAX_POINTS:,} "
        "utterances of the first repeat. On the diagonal, the two are equal."
    )
    predicted = estimate.held_out.mean(axis=0)
    spread = target.values.std(axis=0)
    distances = (np.abs(predicted - target.values) / np.where(spread, spread, 1)).mean(axis=1)
    rows: list[list[Cell]] = [
        [
            *_place(corpus, row),
            *np.stack([target.values[row], predicted[row]], axis=1).ravel().round(3).tolist(),
        ]
        for row in np.argsort(-distances, kind="stable")[:LARGEST_ERRORS].tolist()
    ]
    worst = Table(
        "largest-errors",
        "The utterances whose predictions, as a mean over repeats, are furthest from the truth, in "
        "standard deviations of each rating.",
        [
            *_place_columns(corpus),
            *(f"{s} {n}" for n in target.names for s in ("True", "Predicted")),
        ],
        rows,
    )
    scatter = Figure("scatter", caption, draw, figures.scatter_size(target.names))
    return [scatter, Folded("The largest errors", [worst])]


def _place_columns(corpus: CorpusResults) -> list[str]:
    return ["File", *["Start"] * ("start" in corpus.columns), *["Speaker"] * corpus.speakers_known]


def _place(corpus: CorpusResults, row: int) -> list[Cell]:
    start = [str(corpus.columns["start"][row])] if "start" in corpus.columns else []
    speaker = [corpus.speaker_names[corpus.speakers[row]]] * corpus.speakers_known
    return [corpus.files[row], *start, *speaker]


_BY_KIND: dict[str, Callable[[Answer], list[Block]]] = {
    Classes.kind: _of_classes,
    Ratings.kind: _of_ratings,
}
