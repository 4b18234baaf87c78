"""Ratings from a table to a prediction, against the plain computation."""

import ast
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import textbook
from in_process import feature_table, scored, swept
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error, root_mean_squared_error

from elm_core.targets import TARGETS, Ratings
from features.errors import InputError
from sweeps import sweep
from sweeps.model import load_model
from sweeps.spec.config import repeat_seed
from tests.sweeps.tracking.toy_sweep import assert_mirrors

NAMES = ["arousal", "valence"]
GRID = [{"model": "ridge", "C": [1e-4, 0.1]}, {"model": "kelm", "C": 1}, "majority"]
SPLIT = {"column": "part", "train": "train", "dev": "dev", "test": "test"}


def rated(n_speakers=5, each=16, n_features=6, between=0.2):
    rng = np.random.default_rng(0)
    speakers = np.repeat(np.arange(n_speakers), each + np.arange(n_speakers) % 3)
    X = rng.normal(size=(len(speakers), n_features))
    X[:, 0] += between * rng.normal(size=n_speakers)[speakers]
    Y = X[:, :2] * [1, 10] + [3, 1990] + rng.normal(size=(len(X), 2)) * [0.5, 5]
    return X.astype(np.float32).astype(float), Y.round(3), speakers


def corpus(folder, X, Y, speakers):
    part = np.select([speakers == 0, speakers == 1], ["test", "dev"], "train")
    names = [f"s{speaker:02}" for speaker in speakers]
    folder.mkdir(exist_ok=True)
    columns = dict(zip(NAMES, Y.T, strict=True))
    path = feature_table(folder / "t.parquet", X, names, "any", part=part, **columns)
    return {"c": {"path": path, "layout": "table", "targets": NAMES}}


def run(folder, data, **keys):
    """The answer, and its held-out predictions in the order of the data's rows."""
    done = scored(folder / "out", corpora=corpus(folder, *data), **{"models": GRID, **keys})
    return done.answers[0], done.answers[0].estimate.held_out[0, np.argsort(done.corpora[0].files)]


def ccc(y, p):
    return 2 * np.cov(y, p, bias=True)[0, 1] / (y.var() + p.var() + (y.mean() - p.mean()) ** 2)


def test_the_measures_are_the_textbook_ones():
    X, Y, _ = rated()
    P = 0.5 * Y + X[:, 2:4]
    found = Ratings(NAMES, Y).evaluate(Y, P)
    plain = {"ccc": ccc, "r": lambda y, p: np.corrcoef(y, p)[0, 1]}
    plain |= {"rmse": root_mean_squared_error, "mae": mean_absolute_error}
    for name, measure in plain.items():
        each = list(map(measure, Y.T, P.T))
        assert [found[f"{name}_{rating}"] for rating in NAMES] == pytest.approx(each)
        assert found[name] == pytest.approx(np.mean(each))


def refit(H, Y, train, test, C):
    mean = Y[train].mean(axis=0)
    return mean + H[test] @ textbook.ridge(H[train], Y[train] - mean, C)


def rescaled(outer, inner, truth):
    follows = [np.cov(y, p)[0, 1] > 0 for y, p in zip(truth.T, inner.T, strict=True)]
    matched = truth.mean(axis=0) + (outer - inner.mean(axis=0)) * truth.std(axis=0) / inner.std(0)
    return np.where(follows, matched, outer).clip(truth.min(axis=0), truth.max(axis=0))


SEED = repeat_seed(0, 0)
LAYERS = [
    ({"model": "ridge"}, lambda X, fit: X),
    ({"model": "elm", "n_h": 9}, lambda X, fit: textbook.random_layer(X, 9, "tanh", SEED)),
    ({"model": "elm", "n_h": 40}, lambda X, fit: textbook.random_layer(X, 40, "tanh", SEED)),
    ({"model": "elm", "n_h": 150}, lambda X, fit: textbook.random_layer(X, 150, "tanh", SEED)),
    (
        {"model": "elm-ae", "n_h": 30},
        lambda X, fit: textbook.autoencoder(X, fit, [30], "tanh", SEED),
    ),
    ({"model": "kelm", "gamma": 1}, lambda X, fit: textbook.kernel_units(X, "rbf")),
]


@pytest.mark.parametrize("blocks", [[[0], [1], [2], [3], [4], [5]], [[0, 2], [3, 5], [1, 4]]])
@pytest.mark.parametrize(("entry", "hidden"), LAYERS)
def test_the_fast_paths_equal_a_refit_for_every_fold_and_inner_fold(
    tmp_path, entry, hidden, blocks
):
    X, Y, speakers = data = rated(6)
    keys = {"normalisation": "train", "speaker_blocks": len(blocks), "repeats": 1}
    _, found = run(tmp_path, data, models=entry | {"C": 0.1}, **keys)
    layer_of = {}
    for block in blocks:
        fit = ~np.isin(speakers, block)
        layer_of |= dict.fromkeys(block, hidden((X - X[fit].mean(0)) / X[fit].std(0), fit))
    for fold in range(6):
        train, inner = speakers != fold, np.empty_like(Y)
        for other in set(range(6)) - {fold}:
            held = speakers == other
            inner[held] = refit(layer_of[other], Y, train & ~held, held, 0.1)
        outer = refit(layer_of[fold], Y, train, ~train, 0.1)
        np.testing.assert_allclose(
            found[~train], rescaled(outer, inner[train], Y[train]), atol=2e-3
        )


def test_a_shrunken_fit_keeps_its_level_when_it_is_refitted_with_the_dev_set(tmp_path):
    X, Y, speakers = rated(each=60, between=0)
    X[speakers == 1, 0] += 0.5
    Y[speakers == 1, 0] += 0.5
    answer, _ = run(tmp_path, (X, Y, speakers), models={"model": "ridge", "C": 1e-4}, folds=SPLIT)
    assert answer.selection.nested["ccc_arousal"] > 0.75


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"speaker_blocks": 3, "ensemble": 2},
        {"folds": SPLIT},
        {"folds": {"column": "part", "test": "test"}},
        {"time": "10m"},
        {"models": ["svm", Ridge(), "majority"]},
    ],
)
def test_a_test_speakers_ratings_have_no_say_in_its_choice_or_predictions(tmp_path, keys):
    X, Y, speakers = rated()
    own = speakers == 0
    answer, found = run(tmp_path / "a", (X, Y, speakers), **keys)
    other, again = run(tmp_path / "b", (X, np.where(own[:, None], 7 - 3 * Y, Y), speakers), **keys)
    assert answer.selection.chosen[0] == other.selection.chosen[0]
    np.testing.assert_allclose(found[: own.sum()], again[: own.sum()], atol=1e-3)
    assert answer.selection.nested["ccc"] > 0.7


def test_shuffled_ratings_give_a_ccc_near_zero(tmp_path):
    X, Y, speakers = rated(10, 100, 40)
    answer, _ = run(tmp_path, (X, np.random.default_rng(0).permutation(Y), speakers))
    assert abs(answer.selection.nested["ccc"]) < 0.06


def test_a_rating_that_differs_mostly_between_speakers_is_not_scaled_away(tmp_path):
    data = rated(14, between=4)
    answer, _ = run(tmp_path, data)
    forced, _ = run(tmp_path, data, normalisation="speaker")
    assert forced.selection.nested["ccc_arousal"] < 0.3
    assert answer.selection.nested["ccc_arousal"] > 0.9


def test_the_floor_is_the_training_mean_and_no_model_minds_the_unit(tmp_path):
    X, Y, speakers = rated()
    answer, _ = run(tmp_path, (X, Y, speakers))
    floor = answer.families["majority"].held_out[0, np.argsort(answer.corpus.files)]
    np.testing.assert_allclose(floor, [Y[speakers != own].mean(0) for own in speakers], rtol=1e-6)
    for model in ("svm", "kelm"):
        _, found = run(tmp_path / "a", (X, Y, speakers), models=model)
        _, small = run(tmp_path / "b", (X, Y / 100, speakers), models=model)
        np.testing.assert_allclose(100 * small, found, atol=0.1)


def test_there_are_no_classes_to_balance_or_to_count(tmp_path):
    both = {"model": "ridge", "C": 1, "weighting": ["none", "balanced"]}
    assert len(run(tmp_path, rated(), models=both)[0].corpus.configs) == 1
    for keys, message in [
        ({"models": both | {"weighting": "balanced"}}, "no classes to balance"),
        ({"models": "sklearn.svm.SVC"}, "no regressor"),
        ({"metric": "ua"}, "Give one of ccc"),
    ]:
        with pytest.raises(InputError, match=message):
            run(tmp_path, rated(), **keys)


def test_sweep_takes_one_target_or_several():
    X, Y, speakers = rated()
    for targets, names in ((Y[:, 0], ["target"]), (pd.DataFrame(Y, columns=NAMES), NAMES)):
        result = sweep(X=X, targets=targets, speakers=speakers, models=GRID)
        rows = result.predictions
        each = [ccc(*rows[[f"truth_{n}", f"prediction_{n}"]].to_numpy().T) for n in names]
        assert result.winners["data"]["nested"]["ccc"] == pytest.approx(np.mean(each), abs=1e-5)


@pytest.mark.slow
def test_ratings_reach_mlflow_the_report_and_the_saved_model(tmp_path):
    X, Y, speakers = rated(8, 40)
    corpora, out = corpus(tmp_path, X, Y, speakers), tmp_path / "out"
    done = swept(
        out, corpora=corpora, models={"model": "ridge", "C": [1e-3, 3e-3]}, importance=True
    )
    assert_mirrors(out)
    assert f"{done.winners['c']['nested']['ccc']:.3f}" in (out / "report.html").read_text()
    assert not list(out.glob("figures/*confusion*"))
    predicted = load_model(out / "models" / "c").predict_features(pd.DataFrame(X).add_prefix("x"))
    # Without the rescaling, so small a C would leave the predictions close to the mean.
    assert min(ccc(y, predicted[name].to_numpy()) for y, name in zip(Y.T, NAMES, strict=True)) > 0.8


def asks_for_the_kind(source):
    kinds = {*map(repr, TARGETS), *(kind.__name__ for kind in TARGETS.values())}
    for node in ast.walk(ast.parse(source)):
        is_test = isinstance(node, ast.Compare | ast.Match)
        if is_test or ast.unparse(getattr(node, "func", ast.Pass())) == "isinstance":
            parts = map(ast.unparse, ast.walk(node))
            if any(part in kinds or part.endswith("target.kind") for part in parts):
                yield ast.unparse(node)


def test_no_code_outside_the_targets_asks_for_their_kind():
    for line in ("isinstance(t, Ratings)", "kind == 'classes'", "a.target.kind != b"):
        assert list(asks_for_the_kind(line))
    root = Path(__file__).parents[2]
    found = {
        (path.relative_to(root).as_posix(), line)
        for package in ("elm_core", "sweeps")
        for path in (root / package).rglob("*.py")
        if path.parent.name != "targets"
        for line in asks_for_the_kind(path.read_text())
    }
    # A family declares the kinds that it can learn, and this one line refuses the others.
    assert found == {("elm_core/families/base.py", "target.kind not in self.targets")}
