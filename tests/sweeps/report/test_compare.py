import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score

from features.errors import InputError
from sweeps import compare as command
from sweeps.report.systems import compare
from sweeps.results import outputs
from sweeps.results.estimates import Estimate
from sweeps.results.predictions import predictions_of
from tests.sweeps.report.drawn import (
    ELMS,
    HOSTILE,
    LABELS,
    SPEAKERS,
    SVM,
    folder_of,
    predicted,
    stored,
)

NAMES = np.array(HOSTILE)


def swept(out, config=SVM, skill=0.6, **changes):
    corpus = stored(out, {config: (skill, skill)}, **changes)
    return folder_of(out, corpus), corpus


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return swept(tmp_path_factory.mktemp("ours"), ELMS[0], 0.7)


@pytest.fixture
def theirs(ours):
    given = np.where(np.random.default_rng(5).random(len(LABELS)) < 0.6, LABELS, 1)
    return pd.DataFrame({"file": ours[1].files, "truth": NAMES[LABELS], "prediction": NAMES[given]})


def test_sweeps_are_paired_over_speakers_whatever_their_order_and_names(ours, tmp_path):
    backwards = {
        "files": [file.removeprefix("wav/") for file in ours[1].files[::-1]],
        "labels": LABELS[::-1],
        "speakers": SPEAKERS[::-1],
        "folds": SPEAKERS[::-1],
    }
    folder, other = swept(tmp_path / "b", name="renamed", seed=1, **backwards)
    _, tests = compare([ours[0], folder, swept(tmp_path / "c", seed=2)[0]], "wa")
    gaps = (predicted(ours[1], ELMS[0]) == LABELS).mean(axis=0)
    gaps -= predicted(other, SVM)[0, ::-1] == LABELS
    exact = stats.permutation_test(
        (np.bincount(SPEAKERS, gaps),), np.sum, permutation_type="samples"
    )
    assert tests.rows[0][2].value == pytest.approx(gaps.mean())
    assert tests.rows[0][3] == pytest.approx(exact.pvalue, rel=0.05)
    smallest = min(tests.rows, key=lambda row: row[3])
    assert smallest[4] == pytest.approx(3 * smallest[3], rel=0.1)


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.assign(truth=""),
        lambda table: table.sample(frac=1, random_state=0),
        lambda table: table.rename(columns={"file": "Path", "truth": "Emotion"}),
        lambda table: table.drop(columns="truth").rename(columns={"prediction": "label"}),
        lambda table: table.assign(file="C:\\data\\" + table["file"].str.replace("/", "\\")),
        lambda table: table.assign(prediction=table["prediction"].str.upper()),
    ],
)
def test_a_table_is_matched_by_utterance(ours, theirs, tmp_path, change):
    change(theirs).to_csv(tmp_path / "theirs.csv", sep=";", index=False, encoding="utf-8-sig")
    scores, _ = compare([tmp_path / "theirs.csv", ours[0]])
    expected = balanced_accuracy_score(theirs["truth"], theirs["prediction"])
    assert scores.rows[0][1].value == pytest.approx(expected)


def test_a_sweep_does_not_differ_from_its_own_predictions(tmp_path, capsys):
    stretches = {
        "start": list(np.arange(len(LABELS)) * 1.5),
        "end": list(np.arange(len(LABELS)) * 1.5 + 1),
    }
    folder, corpus = swept(tmp_path, ELMS[0], files=["long.wav"] * len(LABELS), columns=stretches)
    outputs.write_csv(predictions_of(Estimate(corpus))[::-1], tmp_path / "predictions.csv")
    command.main([folder, tmp_path / "predictions.csv"])
    assert "0.0 [0.0, 0.0]  1  1" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t[1:], "1 file without a prediction: wav/u000.wav"),
        (lambda t: pd.concat([t, t[:1]]), "1 file given more than once"),
        (lambda t: pd.concat([t, t[:1].assign(file="new.wav")]), "did not test: new.wav"),
        (lambda t: t.assign(file=t["file"] + "x"), "shares no corpus"),
        (lambda t: t.assign(truth=np.roll(t["truth"], 1)), "disagree on the truth"),
        (lambda t: t.assign(prediction="joy"), r"'joy' \(theirs.csv row 2\)"),
        (lambda t: t.drop(columns="prediction"), "no column prediction"),
        (lambda t: t[["file"]].assign(label=t["truth"]), "holds no predictions"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(ours, theirs, tmp_path, change, message):
    change(theirs).to_csv(tmp_path / "theirs.csv", index=False)
    with pytest.raises(InputError, match=message):
        compare([ours[0], tmp_path / "theirs.csv"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": np.roll(LABELS, 1)}, "disagree on the truth"),
        ({"adaptive": ("svm",)}, "no nested"),
    ],
)
def test_a_sweep_that_does_not_fit_is_refused(ours, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        compare([ours[0], swept(tmp_path, **changes)[0]])


@pytest.mark.parametrize(
    ("truth", "prediction"),
    [("label", "predictions"), ("y_true", "y_pred"), ("Emotion", "Pred Label"), ("gold", "label")],
)
def test_command_reads_and_names_the_prediction_column(
    ours, theirs, tmp_path, capsys, truth, prediction
):
    path, headers = tmp_path / "theirs.csv", {"truth": truth, "prediction": prediction}
    theirs.rename(columns=headers).to_csv(path, index=False)
    command.main([ours[0], path])
    output = " ".join(capsys.readouterr().out.split())
    expected = balanced_accuracy_score(theirs["truth"], theirs["prediction"])
    assert f"theirs.csv {100 * expected:.1f} [" in output
    assert f"read from `{prediction.lower()}`, and its truth ({truth}) equals ours" in output
    theirs.loc[0, "truth"] = NAMES[LABELS[0] - 1]
    theirs.rename(columns=headers).to_csv(path, index=False)
    with pytest.raises(InputError, match="disagree on the truth of 1 utterance"):
        command.main([ours[0], path])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.rename(columns={"prediction": "whisper"}), "in label or in whisper"),
        (lambda t: t.assign(out=t.pop("prediction").factorize()[0]), "in label or in out"),
        (lambda t: t.assign(prediction=""), "no column prediction with values"),
        (lambda t: t.assign(pred=t["label"], preds=t.pop("prediction")), "several columns"),
    ],
)
def test_label_is_not_the_prediction_beside_another_candidate(
    ours, theirs, tmp_path, change, message
):
    theirs.loc[0, "truth"] = NAMES[LABELS[0] - 1]
    change(theirs.rename(columns={"truth": "label"})).to_csv(tmp_path / "theirs.csv", index=False)
    with pytest.raises(InputError, match=message):
        command.main([ours[0], tmp_path / "theirs.csv"])
