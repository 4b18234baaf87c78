import csv
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn import metrics

from elm_core.statistics import holm
from sweeps.report import __main__ as command
from sweeps.report.build import write_report
from sweeps.report.comparisons import comparisons
from sweeps.report.content import Score, Table
from sweeps.report.curves import Curves
from sweeps.report.groups import groups
from sweeps.report.papers import gluege2017
from sweeps.report.tables import as_csv, as_latex, latex_document
from sweeps.results.advice import edge_advice
from sweeps.results.answer import Answer
from sweeps.results.estimates import Estimate
from sweeps.results.store import RUNNING
from sweeps.spec.config import Config
from sweeps.spec.loading import load_spec
from tests.sweeps.report.drawn import (
    ELMS,
    HOSTILE,
    LABELS,
    MAJORITY,
    NAME,
    SKILLS,
    SPEAKERS,
    SVM,
    folder_of,
    hidden,
    predicted,
    stored,
    sweep_of,
)

SEX = np.where(SPEAKERS < 4, "f", "m")
RIDGE = Config("openear", "ridge", {"C": 1.0})


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    out = tmp_path_factory.mktemp("report")
    corpus = stored(out, synthetic=True, speaker_dependent=True, columns={"sex": list(SEX)})
    return out, corpus, write_report(sweep_of(out, corpus, name="<u>sweep", group_by="Sex"))


def rows_of(out, name):
    (path,) = out.glob(f"tables/*{name}.csv")
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def test_every_file_is_listed_and_stays_in_its_folder(report):
    out, _, files = report
    assert set(files[NAME]) == {out / "report.html", *out.glob("figures/*"), *out.glob("tables/*")}
    assert all(re.fullmatch(r"[\w.-]+", path.name) for path in files[NAME])
    for figure in ("curves", "curves-elm", "heat-map", "confusion"):
        assert next(out.glob(f"figures/*{figure}.png")).read_bytes().startswith(b"\x89PNG")
        pdf = next(out.glob(f"figures/*{figure}.pdf")).read_bytes()
        assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf


def test_tables_hold_the_nested_predictions_scores(report):
    out, corpus, _ = report
    true, repeats = LABELS, predicted(corpus, ELMS[0])
    pooled = [100 * metrics.balanced_accuracy_score(true, given) for given in repeats]
    row = next(row for row in rows_of(out, "-scores") if row["Score"] == "pooled UA")
    assert float(row["Nested"]) == pytest.approx(np.mean(pooled), abs=1e-3)
    assert float(row["Seed deviation"]) == pytest.approx(np.std(pooled, ddof=1), abs=1e-3)
    assert float(row["Nested low"]) < np.mean(pooled) < float(row["Nested high"]) < 90
    assert float(row["Best of grid"]) > 90

    expected = np.mean([metrics.precision_recall_fscore_support(true, p) for p in repeats], axis=0)
    columns = [
        [float(r[c]) for r in rows_of(out, "classes")] for c in ("Precision", "Recall", "F1")
    ]
    np.testing.assert_allclose(columns, 100 * expected[:3], atol=1e-3)

    matrix = [list(map(float, list(row.values())[1:6])) for row in rows_of(out, "confusion")]
    expected = np.mean([metrics.confusion_matrix(true, given) for given in repeats], axis=0)
    np.testing.assert_allclose(matrix, expected, atol=0.05)

    speakers = rows_of(out, "speakers")
    for row in speakers:
        right = (repeats == true)[:, int(row["Speaker"][-1]) == SPEAKERS]
        assert float(row["WA"]) == pytest.approx(100 * right.mean(), abs=1e-3)
    recalls = [float(row["UA"]) for row in speakers]
    assert recalls == sorted(recalls)
    assert [row["Hardest"] for row in speakers] == ["yes"] * 3 + [""] * 7

    for row in rows_of(out, "by-sex"):
        own = row["sex"] == SEX
        expected = np.mean([metrics.balanced_accuracy_score(true[own], p[own]) for p in repeats])
        assert float(row["UA"]) == pytest.approx(100 * expected, abs=1e-3)
        assert float(row["UA low"]) < 100 * expected < float(row["UA high"])

    never_right = (np.concatenate([repeats, predicted(corpus, SVM)]) != true).all(axis=0)
    listed = [row["File"] for row in rows_of(out, "always-wrong")]
    assert listed and listed == list(np.array(corpus.files)[never_right])


def test_one_speakers_interval_is_over_their_utterances(report):
    table, absent, _ = groups(Estimate(report[1]), ["speaker", "age"])
    assert {row[-1] for row in table.rows} == {"utterances"}
    assert all(row[3].interval[0] < row[3].value < row[3].interval[1] for row in table.rows)
    assert "no values in the column age" in absent


def test_each_model_is_tested_with_its_own_nested_selection(tmp_path):
    corpus = stored(tmp_path, SKILLS | {RIDGE: (0, 0)})
    write_report(sweep_of(tmp_path, corpus))
    rows = rows_of(tmp_path, "tests")
    pairs = [("elm", "svm"), ("elm", "ridge"), ("svm", "ridge")]
    assert [(row["First"], row["Second"]) for row in rows] == pairs
    gap = corpus.scores(ELMS[0])["ua_pooled"] - corpus.scores(SVM)["ua_pooled"]
    assert float(rows[0]["Difference"]) == pytest.approx(100 * gap, abs=1e-3)
    assert float(rows[1]["p"]) == pytest.approx(2 / 2**10, rel=0.05)
    adjusted = holm([float(row["p"]) for row in rows])
    assert [float(row["p (Holm)"]) for row in rows] == pytest.approx(adjusted, rel=0.1)
    assert [row["Significant"] == "yes" for row in rows] == [p < 0.05 for p in adjusted]


def test_the_page_is_self_contained_and_users_text_stays_text(report):
    out, _, _ = report
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((out / "report.html").read_text("utf-8"))
    assert not {"b", "i", "u", "script"} & {tag for tag, _ in tags}
    assert {*HOSTILE, "Results of <u>sweep"} <= set(texts)
    assert [values["src"][:5] for tag, values in tags if tag == "img"] == ["data:"] * 4
    links = [values["href"] for tag, values in tags if tag == "a"]
    anchors = {f"#{values.get('id')}" for _, values in tags}
    assert all(link in anchors or (out / link).is_file() for link in links)
    for fact in (
        "f00dcafe",
        "numpy 9.9",
        "in ten folds",
        "There were blocks.",
        "C 0.1, 10; activation tanh; n_h 50, 100, 400",
        "Try n_h from 400 to 1600",
    ):
        assert fact in "".join(texts)


def test_no_cell_is_a_formula_and_every_table_carries_the_caveats(report):
    out, _, _ = report
    assert [row["Class"] for row in rows_of(out, "classes")] == ["<b>", "'=1+1", *HOSTILE[2:]]
    for path in out.glob("tables/*.csv"):
        _, *rows = cells = list(csv.reader(path.read_text("utf-8").splitlines()))
        assert not any(cell.startswith(("=", "@", "+")) for row in cells for cell in row)
        assert {row[-1] for row in rows} == {"synthetic speech, speaker-dependent"}
        assert "synthetic speech, speaker-dependent" in path.with_suffix(".tex").read_text("utf-8")


def test_a_negative_score_stays_a_number_and_a_missing_one_empty():
    table = Table(
        "t", "", ["a", "b"], [["-x", Score(-0.015, None, (-0.02, 0.0))], [1, Score(np.nan)]]
    )
    assert as_csv(table).splitlines() == ["a,b,b low,b high", "'-x,-1.5,-2.0,0.0", "1,,,"]


def pdf_text(path):
    return subprocess.run(["pdftotext", path, "-"], capture_output=True, check=True).stdout.decode()


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs poppler")
def test_figures_show_labels_as_typed_and_carry_the_caveats(report):
    for path in report[0].glob("figures/*.pdf"):
        text = pdf_text(path)
        assert "synthetic speech, speaker-dependent" in text
        assert "confusion" not in path.name or all(label in text for label in HOSTILE)


@pytest.mark.slow
@pytest.mark.skipif(not all(map(shutil.which, ["pdflatex", "pdftotext"])), reason="needs LaTeX")
def test_the_latex_compiles_and_prints_labels_as_typed(report, tmp_path):
    folder = shutil.copytree(report[0] / "tables", tmp_path / "tables")
    long = Table("long", "Long", ["n"], [[f"*row{n}"] for n in range(120)])
    (folder / "long.tex").write_text(as_latex(long))
    (folder / "one.tex").write_text(latex_document(["long"]))
    for name in ("all-tables", "one"):
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", name]
        assert (run := subprocess.run(command, cwd=folder, capture_output=True)).returncode == 0, (
            run
        )
    text = pdf_text(folder / "all-tables.pdf")
    assert all(label in text for label in [*HOSTILE[:4], "rger]--*"])
    assert "nested selection among 8" in " ".join(text.split())
    assert "*row119" in pdf_text(folder / "one.pdf")


def test_curves_draw_the_selecting_metric_its_band_and_n_train(report):
    corpus, canvas = report[1], Figure()
    (figure,) = Curves(corpus, "ua_pooled").by_family(ELMS[0])
    figure.draw(canvas)
    (axes,), scores = canvas.axes, [corpus.scores(config) for config in ELMS[3:]]
    mean, spread = (100 * np.array([s[k] for s in scores]) for k in ("ua_pooled", "ua_pooled_std"))
    first, second, n_train = axes.lines
    np.testing.assert_allclose(second.get_xydata().T, [[50, 100, 400], mean])
    band = axes.collections[1].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose(np.unique(band), np.unique([mean - spread, mean + spread]))
    assert list(n_train.get_xdata()) == [220, 220]
    assert first.get_linestyle() != second.get_linestyle()
    assert not axes.texts, "A label inside the axes could be struck through."


def test_the_overview_has_each_familys_best_at_each_width(report):
    corpus = report[1]
    (panel,) = Curves(corpus, "wa").overview()[0].draw.keywords["panels"]
    elm, svm = panel.lines
    grid = np.reshape([100 * corpus.scores(config)["wa"] for config in ELMS], (2, 3))
    np.testing.assert_allclose(elm.means, grid.max(axis=0))
    np.testing.assert_allclose(svm.means, 100 * corpus.scores(SVM)["wa"])


def test_a_two_layer_grid_gets_a_whole_line_per_first_layer(tmp_path):
    grid = [hidden("elm-ae", 1.0, a, b) for a in (10, 20) for b in (10, 20, 30)]
    (figure,) = Curves(stored(tmp_path, dict.fromkeys(grid, (0.5, 0.5))), "ua").by_family(None)
    lines = {x.label: list(x.x) for panel in figure.draw.keywords["panels"] for x in panel.lines}
    assert lines == {"tanh": [10, 20], "10 x n_h": [10, 20, 30], "20 x n_h": [10, 20, 30]}


def test_the_heat_map_has_C_in_rows_and_n_h_in_columns(report):
    corpus, canvas = report[1], Figure()
    Curves(corpus, "ua").heat_map()[0].draw(canvas)
    expected = np.reshape([100 * corpus.scores(config)["ua"] for config in ELMS], (2, 3))
    np.testing.assert_allclose(canvas.axes[0].collections[0].get_array(), expected)


def test_a_score_chosen_on_the_test_folds_gets_no_interval_and_no_test(tmp_path):
    answer = Answer(stored(tmp_path, SKILLS | {RIDGE: (0, 0)}, adaptive=("elm",)))
    assert not answer.intervals
    assert "for want of a nested estimate: elm." in answer.sentences[1]
    models, tests, _ = comparisons(answer)
    assert models.rows[0][:2] == ["elm", None]
    assert [row[:2] for row in tests.blocks[0].rows] == [["svm", "ridge"]]


def test_an_encoders_blocks_are_tested_as_one_feature_set(tmp_path):
    skills = {SVM.replace(features=f): (0.6, 0.6) for f in ("openear", "whisper@0", "whisper@1")}
    features, tests, _ = comparisons(Answer(stored(tmp_path, skills)))
    assert len(features.rows) == 4
    assert [set(row[:2]) for row in tests.blocks[0].rows] == [{"openear", "whisper"}]


def test_what_a_race_dropped_is_listed_with_its_blocks(tmp_path):
    corpus = stored(tmp_path, dropped={ELMS[1]: 0, ELMS[2]: 4})
    (table,) = comparisons(Answer(corpus))[-1].blocks
    assert table.rows == [[ELMS[2].label, "openear", 4], [ELMS[1].label, "openear", 0]]


def test_the_command_keeps_edits_and_also_opens_an_earlier_folder(tmp_path):
    out = folder_of(tmp_path, stored(tmp_path, {SVM: (0.6, 0.6)}, name="c"))
    command.main(out)
    (out / "tables/c-scores.tex").write_text("mine")
    (out / "report.html").unlink()
    command.main(out)
    assert (out / "tables/c-scores.tex").read_text() == "mine"
    assert (out / "report.html").is_file() and not (out / "earlier").exists()

    (earlier := out / "earlier/old").mkdir(parents=True)
    (out / "store/sweep.json").rename(earlier / "sweep.json")
    command.main(earlier)
    for name in ("report.html", "predictions.csv"):
        assert (earlier / name).read_bytes() == (out / name).read_bytes()


@pytest.mark.parametrize("is_empty", [False, True])
def test_an_unfinished_sweep_declares_no_winner_and_spares_the_report(tmp_path, is_empty):
    corpus = stored(tmp_path)
    corpus.ledger.want(dict.fromkeys(corpus.configs if is_empty else [SVM], 4))
    out = folder_of(tmp_path, corpus, record=RUNNING)
    (out / "report.html").write_text("finished")
    command.main(out)
    page = (out / command.UNFINISHED).read_text("utf-8")
    assert f"{0 if is_empty else 7} of 8 configurations finished" in page and "no winner" in page
    assert ("<img" in page) != is_empty and "nested" not in page
    assert {path.name for path in out.iterdir()} == {"store", "report.html", command.UNFINISHED}
    assert (out / "report.html").read_text() == "finished"


@pytest.mark.parametrize(
    ("C", "widths", "expected"),
    [
        (1.0, (100,), []),
        (0.01, (100,), ["C from 0.0001 to 0.01"]),
        (100.0, (400,), ["C from 100 to 10000", "n_h from 400 to 1600"]),
        (1.0, (50,), ["n_h from 12 to 50"]),
        (1.0, (20, 30), ["layers from 2 to 3", "n_h of layer 2 from 30 to 120"]),
    ],
)
def test_edge_advice(C, widths, expected):
    shapes = [(50,), (100,), (400,), (20, 10), (20, 30)]
    grid = [hidden("elm-ae", c, *w) for c in (0.01, 1.0, 100.0) for w in shapes]
    advice = edge_advice([*grid, Config("f", "ridge", {"C": 1e9})], hidden("elm-ae", C, *widths))
    assert [sentence.partition("Try ")[2][:-1] for sentence in advice] == expected


def test_an_axis_that_was_not_swept_gets_no_advice():
    assert edge_advice([SVM, MAJORITY], SVM) == []


def test_the_papers_tables_put_each_measurement_beside_its_own_row(tmp_path):
    best = gluege2017.TABLE_2[0].config
    skills = {best: (0.8, 0.8), best.replace(C=1e-3): (1, 1), SVM: (0.6, 0.6)}
    corpus = stored(tmp_path, skills, kind="emodb")
    compared, own = gluege2017.sections(sweep_of(tmp_path, corpus))
    _, figure, table2, selected = own.blocks
    assert figure.name == "figure2"
    scores = corpus.scores(best)
    assert table2.rows[0][2].value == 0.9
    assert table2.rows[0][4:] == [Score(scores[m], scores[f"{m}_std"]) for m in ("wa", "ua")]
    assert table2.rows[1][4:] == [None, None]
    assert selected.rows[0][1] == best.label
    measured = {tuple(row[:2]): row[-2] for row in compared.blocks[0].rows if row[-2]}
    assert list(measured) == [("EMO-DB", "SL ELM-AE"), ("EMO-DB", "SVM")]
    assert measured["EMO-DB", "SVM"] == Score(corpus.scores(SVM)["wa"])


@pytest.mark.parametrize("kind", gluege2017.TABLE_3)
def test_the_preset_covers_every_published_row(kind):
    spec = load_spec("gluege2017")
    covered = {
        config
        for entry in spec.models
        if kind in (entry.only or [kind])
        for config in entry.configs(spec.features)
    }
    rows = gluege2017.TABLE_3[kind].rows + (gluege2017.TABLE_2 if kind == "emodb" else [])
    assert {row.config for row in rows} <= covered
