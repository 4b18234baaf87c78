import json

import numpy as np
import pandas as pd
import pytest
import textbook
from in_process import feature_table, scored, swept
from refits import fused_scores, rows_of, ua

from features.errors import InputError
from sweeps.engine.loading import load_datasets
from sweeps.model import load_model
from sweeps.results.answer import Answer
from sweeps.spec.loading import load_spec

RIDGE = {"model": "ridge", "C": [0.01, 1]}
CS = [1e-4, 0.03, 100]
OFFICIAL = {"column": "split", "train": "train", "dev": "devel", "test": "test"}


def results_of(tmp_path, folds, n_speakers=6, fold_of=lambda speakers: speakers % 3, **spec):
    X, labels, speakers = textbook.corpus(0, n_speakers)
    split = [f"part {part}" for part in fold_of(speakers)]
    path = feature_table(tmp_path / "c.parquet", X, speakers, labels, Split=split)
    return scored(tmp_path / "out", corpora={"c": path}, models=RIDGE, folds=folds, **spec).corpora[
        0
    ]


@pytest.mark.parametrize(
    ("folds", "count"),
    [({"kind": "speaker", "k": 3}, 3), ({"kind": "speaker", "k": 2}, 2), ({"column": "SPLIT"}, 3)],
)
def test_folds_of_whole_speakers_are_speaker_independent_and_nested(tmp_path, folds, count):
    results = results_of(tmp_path, folds)
    assert len(results.fold_names) == count
    assert len(set(zip(results.speakers, results.folds, strict=True))) == 6
    assert not results.speaker_dependent
    assert results.select().nested is not None


def test_stratified_folds_are_even_and_labelled_and_never_normalised_by_speaker(tmp_path):
    results = results_of(tmp_path, {"kind": "stratified", "k": 4})
    counts = pd.crosstab(results.target.values, results.folds)
    assert (counts.max(axis=1) - counts.min(axis=1)).max() <= 1
    assert set(results.table["evaluation"]) == {"speaker-dependent"}
    assert results.normalisation == "train"
    with pytest.raises(InputError, match="would leak"):
        results_of(tmp_path, "stratified", normalisation="speaker")


def test_a_column_that_splits_speakers_is_speaker_dependent(tmp_path):
    results = results_of(tmp_path, {"column": "split"}, fold_of=lambda s: np.arange(len(s)) % 3)
    assert results.speaker_dependent


def test_one_value_of_a_column_can_be_the_test_set(tmp_path):
    results = results_of(tmp_path, {"column": "split", "test": "Part 1"})
    assert results.speaker_names == ["1", "4"]


def test_two_speakers_have_no_nested_estimate(tmp_path):
    results = results_of(tmp_path, "loso", n_speakers=2)
    assert results.select().nested is None
    assert results.select(results.configs[:1]).nested == results.scores(results.configs[0])


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        ({"column": "fold"}, "no such column. It has: .*split"),
        ({"column": "split", "test": "x"}, "has only: part 0"),
        ({"kind": "speaker", "k": 7}, "7 speakers, and there are 6"),
        ({"kind": "stratified", "k": 999}, "Lower `folds.k`"),
        ({"kind": "cross-corpus", "test": "c"}, "at least one other"),
    ],
)
def test_impossible_folds_are_explained(tmp_path, folds, message):
    with pytest.raises(InputError, match=message):
        results_of(tmp_path, folds)


def official(tmp_path, labels=None, speakers=True, names=("train", "devel", "test")):
    """A table of 8 speakers: four train, two are for choosing, and two are tested."""
    X, true, who = textbook.corpus(2, 8, signal=0.3)
    part = np.digitize(who, [4, 6])
    path, split = tmp_path / "c.parquet", np.array(names)[part]
    feature_table(path, X, who, true if labels is None else labels(true, part), split=split)
    if not speakers:
        pd.read_parquet(path).drop(columns="speaker").to_parquet(path)
    spec = {"corpora": {"c": str(path)}, "models": {"model": "ridge", "C": CS}}
    return (
        spec | {"metric": "ua_pooled", "prior_correction": "none"},
        X,
        true,
        part == np.arange(3)[:, None],
    )


def best_on_dev(X, labels, train, dev):
    return max(
        CS, key=lambda C: round(ua(labels[dev], fused_scores([X], labels, train, dev, C)), 7)
    )


@pytest.mark.parametrize("speakers", [True, False])
def test_an_official_split_chooses_on_dev_and_refits_on_both(tmp_path, speakers):
    spec, X, labels, (train, dev, test) = official(tmp_path, speakers=speakers)
    (results,) = scored(tmp_path / "out", **spec, folds=OFFICIAL).corpora
    selection, order = results.select(), np.argsort(results.files)
    inner = [results.ledger.inner(config)[0] for config in results.configs]
    on_dev = [ua(labels[dev], fused_scores([X], labels, train, dev, C)) for C in CS]
    np.testing.assert_allclose(inner, on_dev)
    assert best_on_dev(X, labels, train, dev) == selection.config.C
    expected = fused_scores([X], labels, train | dev, test, selection.config.C)
    np.testing.assert_allclose(selection.nested_scores[0, order], expected, atol=3e-3)
    answer = Answer(results).sentences[0]
    for name, part in (("train", train), ("devel", dev), ("test", test)):
        assert f"{name} ({part.sum()} utterances)" in answer
    assert "scaled by the training data alone" in answer
    assert ("speaker-independent" if speakers else "speaker independence unknown") in answer


def test_test_rows_without_labels_get_a_submission_file(tmp_path):
    spec, X, labels, (train, dev, test) = official(
        tmp_path, lambda labels, part: np.where(part == 2, "?", labels.astype(str))
    )
    winner = swept(tmp_path / "out", **spec, folds=OFFICIAL).winners["c"]
    table = pd.read_csv(tmp_path / "out/submission.csv")
    expected = fused_scores([X], labels, train | dev, test, best_on_dev(X, labels, train, dev))
    assert rows_of(table["file"]).tolist() == np.flatnonzero(test).tolist()
    np.testing.assert_allclose(table.filter(like="score_"), expected, atol=1e-3)
    np.testing.assert_array_equal(table["prediction"], expected.argmax(axis=1))
    assert winner["utterances"] == dev.sum()
    assert f"test ({test.sum()} utterances) has no labels" in " ".join(winner["notes"])
    saved = load_model(tmp_path / "out/models/c").predict_features(
        pd.DataFrame(X[test]).add_prefix("x")
    )
    np.testing.assert_allclose(saved.filter(like="score_"), expected, atol=1e-3)


def test_a_test_part_with_only_some_labels_is_refused(tmp_path):
    spec, *_ = official(
        tmp_path, lambda y, part: np.where((part == 2) & (y == 0), "", y.astype(str))
    )
    with pytest.raises(InputError, match="To score them, label all"):
        scored(tmp_path / "out", **spec, folds=OFFICIAL)


def test_the_model_of_an_official_split_never_saw_its_test_rows(tmp_path):
    spec, X, labels, (train, dev, test) = official(tmp_path)
    winner = swept(tmp_path / "out", **spec, folds=OFFICIAL).winners["c"]
    model = load_model(tmp_path / "out/models/c")
    found = model.predict_features(pd.DataFrame(X[test]).add_prefix("x")).filter(like="score_")
    expected = fused_scores([X], labels, train | dev, test, winner["config"]["C"])
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(
    "name", ["test", "Test1", "test-a", "blind_test", "evaluation", "held out"]
)
def test_rows_named_like_a_test_part_train_only_when_asked_for(tmp_path, name):
    spec, X, labels, (train, dev, _) = official(tmp_path, names=("train", "dev", name))
    folds = {"column": "split", "test": "dev"}
    with pytest.raises(InputError, match=r"would be trained on\. Name those that train"):
        scored(tmp_path / "out", **spec, folds=folds)
    (results,) = scored(tmp_path / "out", **spec, folds=folds | {"train": "train"}).corpora
    found = results.held_out(results.configs[0])[0, np.argsort(results.files)]
    np.testing.assert_allclose(found, fused_scores([X], labels, train, dev, CS[0]), atol=3e-3)
    assert "In no part, and so not used" in results.notes[-1]


def write_lists(folder, fold_of):
    """Lists as EmoBox has them, for the rows of a `feature_table`."""
    for fold in np.unique(fold_of):
        (own := folder / f"fold_{fold + 1}").mkdir(parents=True)
        for part, rows in (("train", fold_of != fold), ("test", fold_of == fold)):
            names = [f"u{row:05}" for row in np.flatnonzero(rows)]
            entries = [
                {"key": f"c-{n}", "wav": f"downloads/c/{n}.wav", "channel": 1} for n in names
            ]
            text = "".join(json.dumps(entry) + "\n" for entry in entries)
            (own / f"c_{part}_fold_{fold + 1}.jsonl").write_text(text)
    return {"files": str(folder)}


@pytest.mark.parametrize("shares_speakers", [False, True])
def test_fold_lists_equal_plain_refits_with_an_inner_loop_like_the_outer(tmp_path, shares_speakers):
    X, labels, speakers = textbook.corpus(4, 11)
    fold_of = np.arange(len(X)) % 11 if shares_speakers else speakers
    spec = {"corpora": {"c": feature_table(tmp_path / "c.parquet", X, speakers, labels)}}
    spec |= {"models": RIDGE, "folds": write_lists(tmp_path / "lists", fold_of)}
    (results,) = scored(tmp_path / "out", **spec, prior_correction="none").corpora
    order = rows_of(results.files)
    np.testing.assert_array_equal(results.folds, fold_of[order])
    expected = np.empty((len(X), 3))
    for test in fold_of == np.arange(11)[:, None]:
        expected[test] = fused_scores([X], labels, ~test, test, 1)
    np.testing.assert_allclose(results.held_out(results.configs[1])[0], expected[order], atol=3e-3)
    assert (results.speaker_dependent, results.normalisation) == (shares_speakers, "train")
    assert f"Fold 11: {np.sum(~test)} train, {test.sum()} test" in results.notes[-1]
    (dataset,) = load_datasets(load_spec(spec))
    block = dataset.folds.blocks[0]
    splits_a_speaker = np.isin(dataset.speakers[block.rows], dataset.speakers[block.outside]).any()
    assert splits_a_speaker == shares_speakers
    assert not (block.groups[dataset.folds.outer == block.informs] >= 0).any()


def test_lists_that_test_their_training_rows_are_refused(tmp_path):
    spec, *_ = official(tmp_path)
    (tmp_path / "a.txt").write_text("u00001.wav\nu00002.wav\n")
    (tmp_path / "b.txt").write_text("u00002.wav\nu00003.wav\n")
    lists = {"train": str(tmp_path / "a.txt"), "test": str(tmp_path / "b.txt")}
    with pytest.raises(InputError, match=r"also train, such as u00002\.wav"):
        scored(tmp_path / "out", **spec, folds={"files": [lists]})
    with pytest.raises(InputError, match="has no fold_N"):
        scored(tmp_path / "out", **spec, folds={"files": str(tmp_path)})
