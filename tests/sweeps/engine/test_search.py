"""Random and Optuna searches."""

import pytest
import textbook
from in_process import InProcess, Interrupted, feature_table, scored

MODEL = {
    "model": "elm",
    "activation": ["tanh", "relu"],
    "C": [0.01, 1, 100],
    "n_h": {"from": 10, "to": 1000},
}


def spec_of(folder, method):
    if method == "optuna":
        pytest.importorskip("optuna")
    search = {"method": method, "budget": 14}
    models = [MODEL, {"model": "ridge", "C": [0.01, 1]}]
    X, labels, speakers = textbook.corpus(0)
    corpora = {"toy": feature_table(folder / "toy.parquet", X, speakers, labels)}
    return {"corpora": corpora, "models": models, "search": search, "repeats": 1}


def stored(out):
    return {path: path.stat().st_mtime_ns for path in out.glob("store/*/*.npz")}


@pytest.mark.parametrize("method", ["random", "optuna"])
def test_a_search_resumes_and_scores_each_draw_as_a_grid_does(tmp_path, method):
    spec = spec_of(tmp_path, method)
    (whole,) = scored(tmp_path / "whole", **spec).corpora
    drawn = whole.table.query("model == 'elm'")
    assert 10 <= len(drawn) / 3 <= 14
    assert set(drawn.groupby(["activation", "n_h"])["C"].agg(tuple)) == {(0.01, 1, 100)}

    with pytest.raises(KeyboardInterrupt):
        scored(tmp_path / "resumed", Interrupted(after=3), **spec)
    kept = stored(tmp_path / "resumed")
    (resumed,) = scored(tmp_path / "resumed", **spec).corpora
    assert resumed.table.equals(whole.table)
    assert len(kept) == 3
    assert stored(tmp_path / "resumed").items() >= kept.items()
    scored(tmp_path / "resumed", executor := InProcess(), **spec)
    assert executor.trials == []

    models = [MODEL | {"n_h": drawn["n_h"].unique().tolist()}]
    (grid,) = scored(tmp_path / "grid", **spec | {"search": None, "models": models}).corpora
    for config in (config for config in whole.configs if config.model == "elm"):
        assert whole.scores(config) == grid.scores(config)


@pytest.mark.parametrize(("method", "is_nested"), [("random", True), ("optuna", False)])
def test_a_search_that_saw_the_scores_is_not_called_nested(tmp_path, method, is_nested):
    (results,) = scored(tmp_path / "out", **spec_of(tmp_path, method)).corpora
    assert (results.select().nested is not None) == is_nested
    assert results.select(c for c in results.configs if c.model == "ridge").nested is not None
