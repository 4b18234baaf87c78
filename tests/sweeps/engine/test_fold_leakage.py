import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold

from features.errors import InputError
from sweeps import sweep

RIDGE = {"model": "ridge", "C": [1]}
STRATIFIED = {"kind": "stratified", "k": 3}
OFFICIAL = {"column": "split", "train": "train", "dev": "dev", "test": "test"}


def build_table(X, **columns):
    return pd.DataFrame(X).add_prefix("x").assign(**columns)


def run_sweep(tmp_path, table, folds, settings=(), **keys):
    table.to_csv(tmp_path / "c.csv", index=False)
    corpora = {"c": {"path": tmp_path / "c.csv", "layout": "table", **dict(settings)}}
    return sweep(**{"corpora": corpora, "models": RIDGE, "folds": folds, **keys})


@pytest.fixture
def copies():
    """60 files of noise with a random label, each with three nearly equal rows."""
    random, files = np.random.default_rng(0), np.arange(180) // 3
    X = random.normal(size=(60, 70))[files] + 0.05 * random.normal(size=(180, 70))
    labels = random.choice(["a", "b"], 60)[files]
    return build_table(X, file=[f"u{file}.wav" for file in files], label=labels)


@pytest.mark.parametrize(
    ("hop", "duration", "is_long_file"),
    [(None, None, False), (0.5, 1, False), (2, 1, False), (0.5, 1, True), (1, 1, True)],
)
def test_stratified_folds_keep_copies_and_windows_together(
    tmp_path, copies, hop, duration, is_long_file
):
    utterances, windows = np.divmod(np.arange(180), 3)
    if hop:
        start = 10 * utterances * is_long_file + hop * windows
        copies = copies.assign(start=start, end=start + duration)
    if is_long_file:
        copies["file"] = "dialog.wav"
    result = run_sweep(tmp_path, copies.assign(take=[f"t{n}" for n in utterances]), STRATIFIED)
    assert result.predictions.groupby("take")["fold"].nunique().max() == 1
    assert result.winners["c"]["nested"]["ua_pooled"] < 0.7


def test_interval_resamples_the_copies_of_a_file_together(tmp_path, copies):
    winner = run_sweep(tmp_path, copies, STRATIFIED).winners["c"]
    low, high = winner["intervals"]["ua_pooled"]
    # At chance, the interval is about 0.25 wide for 60 independent files, and 0.15 for 180.
    assert high - low > 0.2


def test_inner_loop_keeps_copies_together(tmp_path, copies):
    """If copies were separated, the nearest neighbour would be perfect in the inner loop."""
    copies["x0"] += 1.5 * (copies["label"] == "a")
    copies["split"] = np.where(np.arange(180) < 150, "train", "test")
    models = [
        {"model": "sklearn.neighbors.KNeighborsClassifier", "params": {"n_neighbors": [1]}},
        {"model": "sklearn.tree.DecisionTreeClassifier", "params": {"max_depth": [1]}},
    ]
    result = run_sweep(tmp_path, copies, {"column": "split", "test": "test"}, models=models)
    assert "DecisionTree" in result.winners["c"]["config"]["model"]


def test_utterances_of_a_long_file_are_dealt_like_separate_files(tmp_path, copies):
    table = copies.assign(take=[f"t{row}" for row in range(180)], split=["x", "y", "y"] * 60)
    table["label"] = np.random.default_rng(1).choice(["a", "b"], 180)
    dialog = table.assign(file="dialog.wav", start=np.arange(180), end=np.arange(180) + 1.02)
    expected, actual = (
        run_sweep(tmp_path, rows, STRATIFIED).predictions.set_index("take")["fold"].to_dict()
        for rows in (table.drop(columns="file"), dialog)
    )
    assert actual == expected
    assert len(run_sweep(tmp_path, dialog, {"column": "split", "test": "x"}).predictions) == 60


@pytest.mark.parametrize("folds", [{"column": "split"}, OFFICIAL])
def test_column_that_separates_copies_is_rejected(tmp_path, copies, folds):
    with pytest.raises(InputError, match=r"copies or windows of one file .* u0\.wav"):
        run_sweep(tmp_path, copies.assign(split=["train", "dev", "test"] * 60), folds)


def test_file_names_may_restart_in_each_part(tmp_path, copies):
    table = copies.assign(split=["train", "dev", "test"] * 60)
    table["label"] = np.random.default_rng(1).choice(["a", "b"], 180)
    assert len(run_sweep(tmp_path, table, OFFICIAL).predictions) == 60


@pytest.fixture
def patients():
    """12 speakers with a random diagnosis and score each. One row is mislabelled."""
    random, speakers = np.random.default_rng(0), np.arange(120) // 10
    X = random.normal(size=(120, 12)) + random.normal(size=(12, 12))[speakers]
    labels = random.permutation(["control", "patient"] * 6)[speakers]
    labels[0] = "control" if labels[0] == "patient" else "patient"
    scores = 10 * random.normal(size=12)[speakers] + random.normal(size=120)
    split = ["train", "train", "dev", "test"] * 30
    return build_table(X, speaker=speakers, label=labels, arousal=scores, split=split)


@pytest.mark.parametrize("settings", [{}, {"targets": "arousal"}])
def test_speaker_dependent_folds_stop_where_the_speaker_determines_the_target(
    tmp_path, patients, settings
):
    for folds in (STRATIFIED, {"column": "split"}, OFFICIAL):
        with pytest.raises(InputError, match=r"speaker determines the .*kind: speaker, k: 5"):
            run_sweep(tmp_path, patients, folds, settings)
    result = run_sweep(tmp_path, patients, {"kind": "speaker", "k": 5}, settings)
    assert result.winners["c"]["evaluation"] == "speaker-independent"


def test_speakers_with_two_rows_and_many_classes_do_not_determine_the_label(tmp_path, patients):
    labels = np.random.default_rng(0).choice(list("abcdefg"), 120)
    table = patients.assign(speaker=np.arange(120) // 2, label=labels)
    assert run_sweep(tmp_path, table, STRATIFIED).winners["c"]["speaker_dependent"]


def test_speaker_identification_runs_without_the_speaker_column(tmp_path, patients):
    table = patients.assign(label="s" + patients["speaker"].astype(str))
    with pytest.raises(InputError, match=r"columns: \{speaker: null\}"):
        run_sweep(tmp_path, table, STRATIFIED)
    result = run_sweep(tmp_path, table, STRATIFIED, {"columns": {"speaker": None}})
    assert len(result.predictions) == 120


@pytest.mark.parametrize("part", ["train", "dev"])
@pytest.mark.parametrize("uses_lists", [False, True])
def test_part_without_a_class_of_the_test_rows_is_rejected(tmp_path, patients, part, uses_lists):
    table = patients.assign(label=["a", "b", "c"] * 40, file=[f"u{n}.wav" for n in range(120)])
    table, folds = table[(table["split"] != part) | (table["label"] != "c")], OFFICIAL
    if uses_lists:
        for name, rows in table.groupby("split"):
            rows["file"].to_csv(tmp_path / f"{name}.csv", index=False)
        folds = {"files": [{name: tmp_path / f"{name}.csv" for name in set(table["split"])}]}
    with pytest.raises(InputError, match=rf"`{part}` .* no utterance of c.*classes: \['a', 'b'\]"):
        run_sweep(tmp_path, table, folds)
    assert len(run_sweep(tmp_path, table, folds, {"classes": ["a", "b"]}).predictions) == 20


@pytest.fixture
def talk_show():
    """Six actors with every label, and six guests with one label each."""
    random, speakers = np.random.default_rng(0), np.arange(144) // 12
    labels = np.where(speakers < 6, np.arange(144), speakers) % 3
    X = random.normal(size=(144, 20)) + random.normal(size=(3, 20))[labels]
    split = np.where(speakers < 6, "acted", "show")
    return build_table(X, speaker=speakers, label=np.array(list("abc"))[labels], split=split)


@pytest.mark.parametrize(
    "folds",
    [{"column": "split", "test": "show"}, {"kind": "cross-corpus", "test": "show"}, "cross-corpus"],
)
def test_auto_does_not_scale_a_fixed_test_set_by_speaker(tmp_path, talk_show, folds):
    parts = [("c", talk_show)] if "column" in folds else talk_show.groupby("split")
    corpora = {}
    for name, rows in parts:
        corpora[name] = tmp_path / f"{name}.csv"
        rows.to_csv(corpora[name], index=False)
    (winner,) = sweep(corpora=corpora, models=RIDGE, folds=folds).winners.values()
    assert winner["normalisation"] == "train"
    assert winner["nested"]["ua_pooled"] > 0.9


def test_auto_stops_where_scaling_would_remove_the_labels_of_one_fold(tmp_path, talk_show):
    with pytest.raises(InputError, match=r"in fold show.*`normalisation: train`"):
        run_sweep(tmp_path, talk_show, {"column": "split"})
    result = run_sweep(tmp_path, talk_show, {"column": "split"}, normalisation="train")
    assert result.winners["c"]["nested"]["ua_pooled"] > 0.9


@pytest.mark.parametrize("folds", [4, np.int64(4), GroupKFold(4)])
def test_fold_count_or_splitter_points_to_speaker_folds(folds):
    with pytest.raises(InputError, match=r'folds=\{"kind": "speaker", "k": 4\}'):
        sweep(folds=folds)
