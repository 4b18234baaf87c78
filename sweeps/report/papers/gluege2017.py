"""Glüge, Böck and Ott (2017): their Figures 2-4 and Tables 2 and 3, published beside measured."""

from dataclasses import dataclass

from sweeps.report.content import Cell, Figure, Score, Section, Table
from sweeps.report.curves import Curves
from sweeps.report.figures import Panel
from sweeps.results import CorpusResults, Sweep
from sweeps.results.estimates import grouped
from sweeps.spec.config import Config

TITLE = "Glüge et al. (2017)"
FEATURES = "openear"
SMALLEST_C = 10  # of the paper's grid


def _autoencoder(*widths: int, activation: str = "tanh") -> Config:
    return Config(FEATURES, "elm-ae", {"activation": activation, "C": 100.0, "widths": widths})


@dataclass(frozen=True)
class Row:
    """A published result: WA and UA in percent, and their deviations."""

    classifier: str
    config: Config
    scores: tuple[float, float]
    deviations: tuple[float, float] | None = None


@dataclass(frozen=True)
class Experiment:
    title: str
    figure: int
    utterances: int
    rows: list[Row]


_ELM = Config(FEATURES, "elm", {"activation": "tanh", "C": 100.0, "widths": (70000,)})
_SVM = Config(FEATURES, "svm", {"C": 1.0, "degree": 1})
_GERDA = Config(FEATURES, "gerda")

TABLE_2 = [
    Row("SL ELM-AE", _autoencoder(4100), (90.0, 87.2), (0.4, 0.6)),
    Row("ML ELM-AE", _autoencoder(4000, 4000), (84.0, 82.0), (0.8, 1.1)),
    Row("ELM", _ELM, (87.6, 87.0), (0.6, 0.8)),
]
TABLE_3 = {
    "emodb": Experiment(
        "EMO-DB",
        figure=2,
        utterances=494,
        rows=[
            TABLE_2[0],
            Row("ELM", _ELM, (87.6, 87.0), (0.4, 0.8)),  # the paper's two tables differ here
            Row("SVM", _SVM, (85.6, 84.6)),
            Row("GerDA", _GERDA, (81.9, 79.1)),
        ],
    ),
    "enterface": Experiment(
        "eNTERFACE",
        figure=3,
        utterances=1277,
        rows=[
            Row("SL ELM-AE", _autoencoder(2750), (74.4, 74.4)),
            Row("SVM", _SVM, (72.4, 72.5)),
            Row("GerDA", _GERDA, (61.1, 61.1)),
        ],
    ),
    "smartkom": Experiment(
        "SmartKom",
        figure=4,
        utterances=3819,
        rows=[
            Row("SL ELM-AE", _autoencoder(350), (53.6, 33.4)),
            Row("SVM", _SVM, (39.0, 23.5)),
            Row("GerDA", _GERDA, (59.5, 25.0)),
        ],
    ),
}
_COLUMNS = ["Classifier", "n_h", "Published WA", "Published UA", "Measured WA", "Measured UA"]


def sections(sweep: Sweep) -> list[Section]:
    classified = [corpus for corpus in sweep.corpora if "ua" in corpus.target.metrics]
    given = [(c, kind) for c in classified for kind in TABLE_3 if kind in (c.kind, c.name.lower())]
    result = [_own_section(corpus, TABLE_3[kind]) for corpus, kind in given]
    rows: list[list[Cell]] = []
    for kind, experiment in TABLE_3.items():
        corpora: list[CorpusResults | None] = [corpus for corpus, own in given if own == kind]
        for corpus in corpora or [None]:
            title = (
                f"{experiment.title} ({corpus.name})"
                if corpus and corpora[1:]
                else experiment.title
            )
            rows += [[title, *_cells(row, corpus)] for row in experiment.rows]
    caption = (
        "The paper's Table 3: means over folds (%), with the deviation over repeats, at the "
        "published settings. Empty cells were not run."
    )
    blocks: list[str | Table] = [Table("gluege2017-table3", caption, ["Corpus", *_COLUMNS], rows)]
    if others := [c.name for c in sweep.corpora if all(c is not corpus for corpus, _ in given)]:
        blocks.append(
            f"Not among the paper's corpora: {', '.join(others)}. If one is, in a manifest, name "
            "it emodb, enterface or smartkom."
        )
    return [Section(TITLE, blocks), *result]


def _own_section(corpus: CorpusResults, experiment: Experiment) -> Section:
    blocks: list[str | Table | Figure] = [
        f"The paper has {experiment.utterances} utterances, leave-one-speaker-out, with openEAR "
        f"features and speaker normalisation. This run has {len(corpus.files)}, "
        f"in {corpus.folds_text}, with {_on(corpus, _SVM).features} features and "
        f"{corpus.normalisation} normalisation."
    ]
    configs = corpus.configs
    curves = [_on(corpus, _autoencoder(1, activation=name)).curve for name in ("sigmoid", "tanh")]
    points = grouped(
        (c for c in configs if c.curve in curves), lambda c: c.params.get("activation")
    )
    if points:
        panels = []
        for metric in ("wa", "ua"):
            drawn = Curves(corpus, metric)
            lines = [drawn.line(str(own[0].params["activation"]), own) for own in points]
            panels.append(Panel(f"{experiment.title}: SL ELM-AE, C = 100", drawn.heading, lines))
        subject = f"The paper's Figure {experiment.figure}: WA and UA, as means over folds"
        blocks.append(drawn.figure(f"figure{experiment.figure}", subject, panels))
    rows = TABLE_2 if experiment.figure == 2 else experiment.rows[:1]
    if experiment.figure == 2:
        caption = (
            "The paper's Table 2: means over folds (%), with the deviation over repeats, at the "
            "published widths, with tanh and C = 100."
        )
        blocks.append(Table("table2", caption, _COLUMNS, [_cells(row, corpus) for row in rows]))
    if selected := _selected(corpus, rows):
        blocks.append(selected)
    return Section(TITLE, blocks, corpus.name)


def _on(corpus: CorpusResults, config: Config) -> Config:
    """A corpus may come as a feature table, whose features are not called openear."""
    names = [features for features, _ in corpus.ledger.sources]
    return config if FEATURES in names else config.replace(features=next(iter(names)))


def _grid_score(corpus: CorpusResults, config: Config, metric: str) -> Score:
    """One configuration's score, with its deviation over repeats if it has several."""
    row = corpus.row(config)
    return Score(row[metric], row[f"{metric}_std"] if row["repeats"] > 1 else None)


def _cells(row: Row, corpus: CorpusResults | None) -> list[Cell]:
    deviations = [value / 100 for value in row.deviations] if row.deviations else [None, None]
    published = [Score(s / 100, d) for s, d in zip(row.scores, deviations, strict=True)]
    measured: list[Cell] = [None, None]
    if corpus is not None and (config := _on(corpus, row.config)) in corpus.configs:
        measured = [_grid_score(corpus, config, metric) for metric in ("wa", "ua")]
    return [row.classifier, ", ".join(map(str, row.config.widths)), *published, *measured]


def _selected(corpus: CorpusResults, rows: list[Row]) -> Table | None:
    """The published widths were the best of the paper's grid, so give the best of ours too."""

    def kind(config: Config) -> tuple[Config, int]:
        return config.replace(activation=None, C=None, widths=()), config.layers

    cells: list[list[Cell]] = []
    for row in rows:
        wanted = kind(_on(corpus, row.config))
        grid = [c for c in corpus.configs if kind(c) == wanted and (c.C or 0) >= SMALLEST_C]
        if grid:
            selection = corpus.select(grid)
            best = [_grid_score(corpus, selection.best, metric) for metric in ("wa", "ua")]
            nested = [
                Score(selection.nested[m]) if selection.nested else None for m in ("wa", "ua")
            ]
            cells.append([row.classifier, selection.best.label, *best, *nested])
    caption = (
        f"Selecting anew within the paper's range of C ({SMALLEST_C} and above): the best of the "
        "grid, as the paper selects, and the nested estimate (%)."
    )
    columns = ["Classifier", "Best of grid", "Best WA", "Best UA", "Nested WA", "Nested UA"]
    return Table("selected", caption, columns, cells) if cells else None
