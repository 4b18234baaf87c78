"""Fusions and ensembles, against plain refits."""

import numpy as np
import pandas as pd
import pytest
import textbook
from in_process import InProcess, feature_table, scored, swept
from refits import fused_scores, rows_of, standardised, ua

from elm_core import autoencoder
from features.errors import InputError
from features.normalise import by_speaker
from features.representation.fusion import most_unfinished
from sweeps.model import load_model

CS = [0.003, 0.1]
FUSIONS = ["a", "b", "c", "ab", "bc", "abc"]


class Tables:
    """A corpus with three further tables of unequal widths, a, b and c."""

    def __init__(self, folder, prefix=lambda name: name):
        X, self.labels, self.speakers = textbook.corpus(3, 5, 18, n_features=110, signal=0.22)
        self.parts = dict(zip("abc", np.split(X.astype(np.float32), [20, 80], axis=1), strict=True))
        self.folder, self.X = folder, X
        for name, part in self.parts.items():
            table = pd.DataFrame(part).add_prefix(prefix(name))
            table.insert(0, "file", [f"u{row:05}.wav" for row in range(len(X))])
            table.to_parquet(folder / f"{name}.parquet")

    def name(self, fusion):
        return "&".join(str(self.folder / f"{part}.parquet") for part in fusion)

    def spec(self, fusions=FUSIONS, labels=None, **keys):
        labels = self.labels if labels is None else labels
        path = feature_table(self.folder / "corpus.parquet", self.X, self.speakers, labels)
        return {
            "corpora": {"c": path},
            "features": list(map(self.name, fusions)),
            "models": {"model": "ridge", "C": CS},
            "metric": "ua_pooled",
            "normalisation": "train",
            "prior_correction": "none",
            **keys,
        }

    def scores(self, fusion, train, test, C):
        parts = [self.parts[name].astype(float) for name in fusion]
        return fused_scores(parts, self.labels, train, test, C)

    def fusion_of(self, config):
        return next(fusion for fusion in FUSIONS if self.name(fusion) == config.features)


@pytest.fixture
def tables(tmp_path):
    return Tables(tmp_path)


@pytest.mark.parametrize("normalisation", ["train", "speaker"])
def test_a_fusion_is_ridge_on_the_mean_of_the_gram_matrices(tables, tmp_path, normalisation):
    (results,) = scored(tmp_path / "out", **tables.spec(normalisation=normalisation)).corpora
    assert len(results.configs) == len(FUSIONS) * len(CS)
    speakers, is_own = tables.speakers, normalisation == "speaker"
    for config in results.configs:
        parts = [tables.parts[name] for name in tables.fusion_of(config)]
        parts = [(by_speaker(part, speakers) if is_own else part).astype(float) for part in parts]
        expected = np.empty((len(speakers), 3))
        for test in speakers == np.unique(speakers)[:, None]:
            expected[test] = fused_scores(parts, tables.labels, ~test, test, config.C, is_own)
        found = results.held_out(config)[0]
        np.testing.assert_allclose(found, expected[rows_of(results.files)], atol=3e-3)


@pytest.mark.parametrize(
    "model",
    [
        {"model": "kelm", "kernel": ["rbf", "cosine"], "C": 10, "weighting": ["none", "balanced"]},
        {"model": "svm", "C": 0.01},
        {"model": "elm", "n_h": 40, "C": 0.1},
    ],
)
def test_a_fusion_scores_the_same_alone_as_among_others(tables, tmp_path, model):
    (among,) = scored(tmp_path / "all", **tables.spec(models=model, repeats=1)).corpora
    (alone,) = scored(tmp_path / "one", **tables.spec(["bc"], models=model, repeats=1)).corpora
    for config in alone.configs:
        np.testing.assert_allclose(among.held_out(config), alone.held_out(config), atol=5e-3)


def test_fusions_hold_each_part_once_and_compute_its_gram_matrix_once_a_fold(
    tables, tmp_path, monkeypatch
):
    widths, gram = [], autoencoder.gram
    monkeypatch.setattr(autoencoder, "gram", lambda X: widths.append(X.shape[1]) or gram(X))

    class Watching(InProcess):
        def run(self, trials, problems, on_outcome):
            (self.problem,) = problems.values()
            super().run(trials, problems, on_outcome)

    scored(tmp_path / "out", executor := Watching(), **tables.spec())
    assert sorted(widths) == 5 * [20] + 5 * [30] + 5 * [60]
    parts = executor.problem.views[0].matrices.parts.values()
    assert sorted(part.raw.shape[1] for part in parts) == [20, 30, 60]
    scored(tmp_path / "out", again := InProcess(), **tables.spec(["ab", "c"]))
    assert not again.trials


def test_few_windows_are_unfinished_at_a_time():
    windows = {f"{a}": [(f"m@{b}", 1.0) for b in range(a, a + 4)] for a in range(0, 22, 2)}
    assert most_unfinished(windows) == 2


def test_each_fold_averages_the_designs_that_its_inner_loop_ranks_first(tables, tmp_path):
    (results,) = scored(tmp_path / "out", **tables.spec(ensemble=3)).corpora
    speakers, labels = tables.speakers, tables.labels
    selection, order = results.select(), rows_of(results.files)

    def inner(fusion, C, held):
        guessed = np.zeros((len(labels), 3))
        for test in speakers == np.unique(speakers[~held])[:, None]:
            parts = [standardised(tables.parts[name].astype(float), ~test) for name in fusion]
            guessed[test] = fused_scores(parts, labels, ~test & ~held, test, C, is_scaled=True)
        return round(ua(labels[~held], guessed[~held]), 7)

    for fold, members in enumerate(selection.chosen):
        held = speakers == fold
        table = {(fusion, C): inner(fusion, C, held) for fusion in FUSIONS for C in CS}
        chosen = [(tables.fusion_of(config), config.C) for config in members]
        best = sorted(max(table[fusion, C] for C in CS) for fusion in FUSIONS)[:-4:-1]
        assert [table[member] for member in chosen] == best
        assert len({fusion for fusion, _ in chosen}) == 3
        expected = np.zeros((len(labels), 3))
        expected[held] = np.mean([tables.scores(f, ~held, held, C) for f, C in chosen], axis=0)
        rows = held[order]
        np.testing.assert_allclose(
            selection.nested_scores[0, rows], expected[order][rows], atol=3e-3
        )


@pytest.mark.parametrize("normalisation", ["train", "speaker"])
def test_a_held_out_speakers_labels_have_no_say_in_the_fusion_or_ensemble_that_scores_them(
    tables, tmp_path, normalisation
):
    models = {"model": "ridge", "C": CS, "weighting": ["none", "balanced"]}
    keys = {"models": models, "ensemble": 3, "normalisation": normalisation}
    # The new labels also change the classes' sizes, which the class weights depend on.
    changed = np.where(tables.speakers == 2, tables.labels == 0, tables.labels)
    found = []
    for at, labels in enumerate([tables.labels, changed]):
        (results,) = scored(tmp_path / f"out{at}", **tables.spec(labels=labels, **keys)).corpora
        selection, order = results.select(), np.argsort(results.files)
        inner = np.array([results.ledger.inner(config) for config in results.configs])
        found.append((selection.chosen, inner, selection.nested_scores[0, order]))
    (chosen, inner, scores), (chosen_after, inner_after, scores_after) = found
    own = tables.speakers == 2
    assert chosen_after[2] == chosen[2]
    np.testing.assert_array_equal(inner_after[:, 2], inner[:, 2])
    np.testing.assert_allclose(scores_after[own], scores[own], atol=1e-3)
    assert chosen_after != chosen
    assert np.abs(scores_after - scores)[~own].max() > 0.05


def test_a_saved_ensemble_of_fusions_predicts_as_its_refitted_members(tables, tmp_path):
    winner = swept(tmp_path / "out", **tables.spec(["ab", "bc", "c"], ensemble=3)).winners["c"]
    names = {tables.name(fusion): fusion for fusion in FUSIONS}
    rows = np.ones(len(tables.labels), bool)
    members = [tables.scores(names[m["features"]], rows, rows, m["C"]) for m in winner["members"]]
    table = pd.concat([pd.read_parquet(tables.name(n)).iloc[:, 1:] for n in "cba"], axis=1)
    found = load_model(tmp_path / "out/models/c").predict_features(table)
    assert len(members) == 3
    np.testing.assert_allclose(found.filter(like="score_"), np.mean(members, axis=0), atol=1e-3)


@pytest.mark.parametrize("keys", [{"fusions": ["ab"]}, {"fusions": ["a", "b"], "ensemble": 2}])
def test_tables_whose_columns_have_the_same_names_give_no_model_that_confuses_them(tmp_path, keys):
    tables = Tables(tmp_path, prefix=lambda name: "x")
    winner = swept(tmp_path / "out", **tables.spec(**keys)).winners["c"]
    assert "No model was saved, as its tables both have a column x0" in winner["answer"][-1]
    assert not (tmp_path / "out/models/c").exists()


def test_learned_features_cannot_be_fused(tmp_path):
    spec = {"features": "egemaps&cnn-blstm", "models": "ridge"}
    with pytest.raises(InputError, match="cnn-blstm is learned inside each fold"):
        scored(tmp_path / "out", **spec)
