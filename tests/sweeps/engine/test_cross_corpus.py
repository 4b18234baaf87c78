import numpy as np
import pandas as pd
import pytest
import textbook
from in_process import feature_table, scored, swept
from refits import fused_scores, rows_of, standardised

from features.errors import InputError
from features.normalise import by_speaker
from sweeps.model import load_model
from sweeps.results.answer import Answer

RIDGE = {"model": "ridge", "C": [0.01, 1]}


def test_cross_corpus_equals_one_fit_on_the_mapped_labels(tmp_path):
    X, labels, speakers = textbook.corpus(1, n_speakers=6, per_speaker=24, signal=0.3)
    home, common = speakers < 4, labels < 2
    names = np.where(
        home, np.array(["Anger", "joy", "x"])[labels], np.array(["angry", "joy", "y"])[labels]
    )
    corpora = {
        name: feature_table(tmp_path / f"{name}.parquet", X[rows], speakers[rows] % 4, names[rows])
        for name, rows in (("a", home), ("b", ~home))
    }
    folds = {"kind": "cross-corpus", "test": "b", "speakers": "distinct"}
    with pytest.raises(InputError, match="need the same classes"):
        scored(tmp_path / "out", corpora=corpora, models=RIDGE, folds=folds)
    folds["labels"] = {"anger": "anger", "angry": "anger", "joy": "joy"}
    spec = {"corpora": corpora, "models": RIDGE, "folds": folds, "normalisation": "speaker"}
    (results,) = scored(tmp_path / "out", **spec).corpora
    expected = np.full(len(X), -1)
    test = ~home & common
    expected[test] = textbook.predict(
        by_speaker(X, speakers).astype(float), labels, home & common, test, 1
    )
    order = [int(file[1:6]) for file in results.files]
    assert (results.name, list(results.target.names)) == ("a-to-b", ["anger", "joy"])
    np.testing.assert_array_equal(
        results.held_out(results.configs[1])[0].argmax(axis=1), expected[~home][order]
    )
    assert f"leaves out {np.sum(~common)} utterances: x, y" in results.notes[-1]


def test_a_recording_on_both_sides_of_a_cross_corpus_fold_is_refused(tmp_path):
    X, labels, speakers = textbook.corpus(1)
    path = feature_table(tmp_path / "c.parquet", X, speakers, labels)
    with pytest.raises(InputError, match="would leak"):
        scored(
            tmp_path,
            corpora={"a": path, "b": path},
            models=RIDGE,
            folds={"kind": "cross-corpus", "test": "b"},
        )


def test_two_parts_of_one_corpus_with_the_same_speakers_are_speaker_dependent(tmp_path):
    X, labels, speakers = textbook.corpus(1)
    path = feature_table(tmp_path / "c.parquet", X, speakers, labels)
    corpora = {
        "even": {"path": path, "exclude_files": ["*[13579].wav"]},
        "odd": {"path": path, "exclude_files": ["*[02468].wav"]},
    }
    folds = {"kind": "cross-corpus", "test": "odd"}
    (results,) = scored(tmp_path / "out", corpora=corpora, models=RIDGE, folds=folds).corpora
    assert (results.evaluation, results.normalisation) == ("speaker-dependent", "train")


@pytest.mark.parametrize("spellings", [("{}", "{}"), ("0{}", "{}"), ("Ann{}", "ann{}")])
def test_two_manifests_of_the_same_speakers_are_speaker_dependent(tmp_path, spellings):
    X, labels, speakers = textbook.corpus(1)
    corpora = {}
    for at, (name, spelling) in enumerate(zip("ab", spellings, strict=True)):
        names = list(map(spelling.format, speakers[at::2]))
        corpora[name] = feature_table(tmp_path / f"{name}.parquet", X[at::2], names, labels[at::2])
    spec, folds = {"corpora": corpora, "models": RIDGE}, {"kind": "cross-corpus", "test": "b"}
    (results,) = scored(tmp_path / "out", **spec, folds=folds).corpora
    assert (results.evaluation, results.normalisation) == ("speaker-dependent", "train")
    assert "`folds.speakers: distinct`" in results.notes[-1]
    assert f"a ({len(X[::2])} utterances)" in results.folds_text
    (results,) = scored(tmp_path / "out", **spec, folds=folds | {"speakers": "distinct"}).corpora
    assert results.evaluation == "speaker-independent"


def several(tmp_path, count):
    """Corpora of three speakers each, with a shift of their own."""
    X, labels, speakers = textbook.corpus(5, 3 * count)
    home = speakers // 3
    X = X + 2 * np.random.default_rng(0).normal(size=(count, X.shape[1]))[home]
    corpora = {
        f"c{at}": feature_table(tmp_path / f"{at}.parquet", X[own], speakers[own], labels[own])
        for at, own in enumerate(home == np.arange(count)[:, None])
    }
    spec = {"corpora": corpora, "models": RIDGE, "folds": "cross-corpus"}
    return spec | {"prior_correction": "none"}, X, labels, home


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("normalisation", ["train", "corpus"])
def test_leaving_out_each_corpus_equals_plain_refits(tmp_path, count, normalisation):
    spec, X, labels, home = several(tmp_path, count)
    (results,) = scored(tmp_path / "out", **spec, normalisation=normalisation).corpora
    tests, is_own = home == np.arange(count)[:, None], normalisation == "corpus"
    for test in tests if is_own else ():
        X[test] = standardised(X, test)[test]
    for fold, test in enumerate(tests):
        rows = results.folds == fold
        expected = fused_scores([X], labels, ~test, test, 1, is_own)[rows_of(results.files)[rows]]
        np.testing.assert_allclose(
            results.held_out(results.configs[1])[0, rows], expected, atol=5e-3
        )
    answer = Answer(results)
    assert answer.estimate.is_nested
    assert ("each test corpus scaled by its own statistics" in answer.sentences[0]) == is_own


@pytest.mark.parametrize("normalisation", ["auto", "corpus"])
def test_several_corpora_give_one_saved_model(tmp_path, normalisation):
    spec, X, labels, _ = several(tmp_path, 3)
    winner = swept(tmp_path / "out", **spec, normalisation=normalisation).winners["c0+c1+c2"]
    model, rows = load_model(tmp_path / "out/models/c0+c1+c2"), np.ones(len(X), bool)
    found = model.predict_features(pd.DataFrame(X).add_prefix("x")).filter(like="score_")
    expected = fused_scores([X], labels, rows, rows, winner["config"]["C"])
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_scaling_by_corpus_within_one_corpus_is_refused(tmp_path):
    with pytest.raises(InputError, match="needs cross-corpus folds"):
        scored(tmp_path, normalisation="corpus")
