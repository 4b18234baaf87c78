"""What a sweep claims where the class belongs to the speaker, and the features are noise."""

import numpy as np
import pytest
from scipy import stats

from sweeps import sweep

RIDGE = {"model": "ridge", "C": 0.1}


def make_noise(speaker_count, patient_count, rows_per_speaker=10, seed=0):
    speakers = np.repeat(np.arange(speaker_count), rows_per_speaker)
    X = np.random.default_rng(seed).normal(size=(len(speakers), 20))
    labels = np.where(speakers < patient_count, "patient", "control")
    return {"X": X, "labels": labels, "speakers": speakers}


@pytest.mark.parametrize("seed", range(3))
def test_majority_is_never_selected_or_tested_against(seed):
    data = make_noise(40, 20, 20, seed)
    ridge_only = sweep(**data, models=RIDGE).winners["data"]
    result = sweep(**data, models=[RIDGE, "majority"])
    winner = result.winners["data"]
    assert winner["nested"] == ridge_only["nested"]
    assert winner["nested"]["ua_pooled"] == pytest.approx(0.5, abs=0.08)
    assert winner["config"] == winner["best_of_grid_config"] == ridge_only["config"]
    assert winner["differences"] == []
    assert "significant" not in " ".join(winner["answer"])
    assert "majority" in set(result.table["model"]) & set(winner["families"])


@pytest.mark.parametrize("keys", [{}, {"ensemble": 3}, {"time": "1s"}])
def test_majority_does_not_win_with_the_highest_score(keys):
    entry = {"model": "elm", "C": 1e4, "n_h": list(range(100, 400, 10))}
    keys = {"metric": "wa_pooled", "repeats": 1, "prior_correction": 1, **keys}
    result = sweep(**make_noise(10, 2, 20), models=[entry, "majority"], **keys)
    winner = result.winners["data"]
    assert result.table.set_index("model")["wa_pooled"].idxmax() == "majority"
    chosen = [*winner["members"], *winner["nested_choices"].values()]
    assert {config["model"] for config in chosen} == {"elm"}
    assert len(winner["nested_choices"]) == 10


@pytest.mark.parametrize(
    ("metric", "expected"), [("ua", 0.8), ("wa", 0.8), ("wa_pooled", 0.8), ("ua_pooled", 0.5)]
)
def test_chance_is_the_score_of_the_best_constant_prediction(metric, expected):
    winner = sweep(**make_noise(40, 8), models=RIDGE, metric=metric).winners["data"]
    assert winner["chance"] == pytest.approx(expected)
    assert f"chance {100 * expected:.1f}%" in winner["answer"][0]


def test_six_correct_speakers_get_the_binomial_interval_over_speakers():
    data = make_noise(6, 3, 100)
    data["X"] += 3 * (data["labels"] == "patient")[:, None]
    winner = sweep(**data, models=RIDGE).winners["data"]
    assert winner["nested"]["wa_pooled"] == 1
    expected = stats.binomtest(6, 6).proportion_ci()
    for metric in ("wa_pooled", "ua_pooled", "ua"):
        assert winner["intervals"][metric] == pytest.approx(expected, abs=0.05)


@pytest.mark.slow
def test_few_patients_with_uninformative_voices_give_few_significant_results():
    """Swapping two families within speakers would by itself reject in about 15% of the corpora."""
    models = [{"model": "ridge", "C": [1e-3, 1]}, {"model": "kelm", "C": [1, 100]}]
    is_different, excludes_chance = [], []
    for seed in range(150):
        data = make_noise(20, 4, seed=seed)
        data["X"] += np.random.default_rng([seed, 1]).normal(size=(20, 20))[data["speakers"]]
        winner = sweep(**data, models=models).winners["data"]
        low, high = winner["intervals"]["ua_pooled"]
        is_different.append(winner["differences"][0]["p_holm"] < 0.05)
        excludes_chance.append(not low <= 0.5 <= high)
    assert np.mean(is_different) <= 0.07
    assert np.mean(excludes_chance) <= 0.08
