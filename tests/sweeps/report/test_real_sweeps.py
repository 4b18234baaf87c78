"""The report on real sweeps of every shape."""

import html
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from in_process import feature_table, scored, swept

from features.errors import InputError
from sweeps.registry.destination import Destination
from sweeps.report.build import write_report
from sweeps.report.systems import compare
from sweeps.report.tables import latex_text
from sweeps.results import outputs
from sweeps.results.predictions import predictions_of
from sweeps.spec.loading import load_spec
from tests.sweeps.tracking.toy_sweep import runs_of

pytestmark = pytest.mark.slow

MODELS = [
    {"model": "elm", "C": [0.01, 1], "n_h": [5, 20, 60]},
    {"model": "ridge", "C": [0.01, 1]},
    {"model": "majority"},
]


def corpus(folder, n_speakers, name="table", one_label_each=False):
    speakers = np.repeat(np.arange(n_speakers), 12)
    labels = speakers % 3 if one_label_each else np.arange(len(speakers)) % 3
    X = np.random.default_rng(len(name)).normal(size=(len(labels), 32)) + 3 * np.eye(3, 32)[labels]
    split = np.where(speakers < 2, "test", "train")
    return feature_table(folder / f"{name}.parquet", X, speakers, labels, split=split)


@pytest.mark.parametrize(
    ("n_speakers", "one_label_each", "settings", "nested"),
    [
        (2, False, {}, False),
        (9, True, {"metric": "f1_pooled"}, True),
        (4, False, {"folds": {"kind": "stratified", "k": 3}}, True),
        (6, False, {"folds": {"column": "split", "test": "test"}}, True),
        (4, False, {"search": {"method": "random", "budget": 4}}, True),
        (4, False, {"ensemble": 2}, True),
    ],
)
def test_the_report_agrees_with_the_selection(
    tmp_path, n_speakers, one_label_each, settings, nested
):
    path = corpus(tmp_path, n_speakers, one_label_each=one_label_each)
    sweep = scored(tmp_path / "out", corpora={"c": path}, models=MODELS, repeats=2, **settings)
    write_report(sweep)
    (results,) = sweep.corpora
    selection = results.select()
    metric, row = results.metric, pd.read_csv(sweep.out / "tables/winners.csv").iloc[0]
    assert row["Best of grid (optimistic)"] == pytest.approx(
        100 * selection.best_of_grid[metric], abs=1e-3
    )
    assert (sweep.out / "tables/c-tests.csv").exists() == nested
    if nested:
        assert row["Nested"] == pytest.approx(100 * selection.nested[metric], abs=1e-3)
        assert row["Nested low"] < row["Nested"] <= row["Nested high"]
    else:
        assert np.isnan(row["Nested"])
    assert ("Evaluation" in row) == results.speaker_dependent


def test_the_preset_measures_the_other_two_corpora(tmp_path):
    pytest.importorskip("torch")
    spec = load_spec("gluege2017").model_dump(exclude_defaults=True)
    corpora = {name: corpus(tmp_path, 3, name) for name in ("enterface", "smartkom")}
    sweep = scored(tmp_path / "out", **spec | {"corpora": corpora})
    write_report(sweep)
    table = pd.read_csv(sweep.out / "tables/gluege2017-table3.csv")
    assert table["Measured WA"].isna().tolist() == [True] * 4 + [False] * 6
    for name in ("enterface-figure3.pdf", "smartkom-figure4.pdf"):
        assert (sweep.out / "figures" / name).exists()


def test_ratings_get_scatter_plots_and_can_be_compared_with_a_table(tmp_path):
    random, speakers = np.random.default_rng(0), np.repeat(np.arange(8), 20)
    X = random.normal(size=(160, 6))
    y = 3 + X[:, :2] + 0.5 * random.normal(size=(160, 2))
    path = feature_table(tmp_path / "c.parquet", X, speakers, "", arousal=y[:, 0], valence=y[:, 1])
    source = {"path": path, "layout": "table", "targets": ["arousal", "valence"]}
    sweep = scored(tmp_path / "out", corpora={"c": source}, models=MODELS, group_by="speaker")
    write_report(sweep)
    assert {p.stem for p in sweep.out.glob("figures/*")} >= {"c-scatter", "c-curves", "c-heat-map"}
    assert not list(sweep.out.glob("*/*confusion*"))
    (answer,) = sweep.answers
    table = predictions_of(answer.estimate)
    truth, given = table["truth_arousal"], table["prediction_arousal"]
    mae = pd.read_csv(sweep.out / "tables/c-scores.csv", index_col=0)["Nested"]["MAE of arousal"]
    assert mae == pytest.approx((truth - given).abs().mean(), abs=1e-5)
    assert f"(CCC) of {answer.selection.nested['ccc']:.3f} (95% interval" in answer.sentences[0]

    (sweep.out / outputs.MANIFEST).write_text(sweep.manifest())
    first = table[table["repeat"] == 0]
    theirs = first[["file"]].assign(Arousal=first["truth_arousal"] + 2, Valence=3.0)
    theirs[::-1].to_csv(tmp_path / "theirs.csv", sep=";", decimal=",", index=False)
    scores, tests = compare([sweep.out, tmp_path / "theirs.csv"], "mae_arousal")
    assert [row[1].value for row in scores.rows] == pytest.approx([mae, 2], abs=1e-5)
    assert tests.rows[0][-1] == "yes"

    theirs = theirs.rename(columns={"Arousal": "arousal_preds", "Valence": "valence_preds"})
    theirs = theirs.assign(arousal=first["truth_arousal"], valence=first["truth_valence"])
    theirs.to_csv(tmp_path / "theirs.csv", index=False)
    scores, _ = compare([sweep.out, tmp_path / "theirs.csv"], "mae_arousal")
    assert scores.rows[1][1].value == pytest.approx(2, abs=1e-5)
    theirs.rename(columns=lambda n: n.replace("preds", "w2v")).to_csv(tmp_path / "theirs.csv")
    with pytest.raises(InputError, match="could be in arousal or in arousal_w2v"):
        compare([sweep.out, tmp_path / "theirs.csv"])


def test_every_output_tells_the_same_story_when_an_svm_wins(tmp_path, capsys):
    models = [{"model": "elm", "n_h": [2, 3], "C": 1}, {"model": "svm"}, {"model": "majority"}]
    out = tmp_path / "out"
    (entry,) = swept(out, corpora={"c": corpus(tmp_path, 8)}, models=models).winners.values()
    terminal, (low, high) = capsys.readouterr().out, entry["intervals"]["ua_pooled"]
    score, winner = entry["nested"]["ua_pooled"], entry["label"]
    assert winner.startswith("svm") and winner in entry["answer"][-1]
    assert f"{score:.1%} (95% interval {100 * low:.1f} to {100 * high:.1f}" in entry["answer"][0]
    assert "significantly below svm" in entry["answer"][1]

    (run,) = (run for run in runs_of(out) if run.data.tags["level"] == "corpus")
    assert run.data.metrics["nested_ua_pooled"] == score
    assert run.data.tags["winner.model"] == "svm"
    (version,) = Destination(out, None).client().search_model_versions()
    described = json.loads((out / "models/c/model.json").read_bytes())["description"]
    described = described if isinstance(described, str) else " ".join(described)
    assert f"This is {winner}" in described
    page = html.unescape((out / "report.html").read_text("utf-8"))
    notes = run.data.tags["mlflow.note.content"], version.description
    for sentence in entry["answer"]:
        for text in (terminal, page, described, *map(html.unescape, notes)):
            assert sentence in " ".join(text.replace("\\", "").split())
        assert latex_text(sentence) in (out / "tables/answer.tex").read_text("utf-8")
    row = (out / "tables/winners.tex").read_text("utf-8")
    assert latex_text(f"{100 * score:.1f} [{100 * low:.1f}, {100 * high:.1f}]") in row
    assert latex_text(winner) in row


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser_the_answer_is_first_and_the_navigation_stays(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    sweep = scored(tmp_path / "out", corpora={"c": corpus(tmp_path, 4)}, models=MODELS)
    write_report(sweep)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto((sweep.out / "report.html").as_uri())
        answer = page.get_by_text(sweep.answers[0].sentences[0])
        playwright.expect(answer).to_be_in_viewport(ratio=1)
        page.get_by_role("link", name="Methods").click()
        playwright.expect(answer).not_to_be_in_viewport()
        playwright.expect(page.get_by_role("link", name="Answer")).to_be_in_viewport()
        page.go_back()
        playwright.expect(answer).to_be_in_viewport()
