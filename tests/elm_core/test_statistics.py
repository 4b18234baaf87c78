from itertools import product

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from sklearn import metrics

from elm_core.statistics import (
    difference_interval,
    holm,
    interval,
    paired_test,
    score,
)
from elm_core.targets import Classes, Ratings

SHARES = np.array([0.4, 0.3, 0.2, 0.1])
EASE = np.array([0.7, 0.2, -0.2, -0.7])
THREE, FOUR = (Classes(list(names), np.empty(0)) for names in ("abc", "abcd"))
TWO_RATINGS = Ratings(["a", "v"], np.empty(0))
TEXTBOOK = {
    "wa": metrics.accuracy_score,
    "ua": metrics.balanced_accuracy_score,
    "f1": lambda true, given: metrics.f1_score(true, given, average="macro"),
}


def speaker_counts(labels, predictions, speakers):
    target = Classes(THREE.names, labels)
    return target.tally(np.eye(3)[predictions], speakers).swapaxes(0, 1)


def simulate(random, n_speakers, skills):
    """Tallies of one model per skill, on speakers who differ in size and in difficulty.

    Each model also suits each speaker and class differently, so errors come in clusters.
    """
    true = 1 + random.poisson(45 * SHARES * random.uniform(0.6, 1.4, (n_speakers, 1)))
    difficulty = 0.6 * random.normal(size=(n_speakers, 1))
    models = []
    for skill in skills:
        fit = 0.4 * random.normal(size=(n_speakers, 1)) + 0.6 * random.normal(size=true.shape)
        hits = random.binomial(true, expit(skill + EASE + difficulty + fit))
        guessed = hits + np.roll(true - hits, 1, axis=1)
        tallies = np.column_stack([true.sum(axis=1), true, guessed, hits])
        models.append(tallies[:, None].astype(float))
    return models


def small_case(seed, n_speakers=6, repeats=1):
    random = np.random.default_rng(seed)
    speakers = np.repeat(np.arange(n_speakers), 9 + 3 * np.arange(n_speakers))
    labels = np.arange(len(speakers)) % 3
    guesses = random.integers(3, size=(2, repeats, len(labels)))
    return labels, speakers, *np.where(random.random(guesses.shape) < 0.5, labels, guesses)


@pytest.mark.parametrize("name", TEXTBOOK)
def test_scores_match_scikit_learn(name):
    labels, speakers, predictions, _ = small_case(0, repeats=3)
    counts = speaker_counts(labels, predictions, speakers)
    pooled = [TEXTBOOK[name](labels, given) for given in predictions]
    assert score(THREE, counts, f"{name}_pooled") == pytest.approx(np.mean(pooled))
    own = [
        TEXTBOOK[name](labels[speakers == s], given[speakers == s])
        for s, given in product(range(6), predictions)
    ]
    assert name == "f1" or score(THREE, counts, name) == pytest.approx(np.mean(own))


@pytest.mark.parametrize("name", TEXTBOOK)
def test_paired_test_equals_swapping_the_predictions_themselves(name):
    labels, speakers, first, second = small_case(2)
    gaps = []
    for swap in product([False, True], repeat=6):
        rows = np.array(swap)[speakers]
        one, other = np.where(rows, second[0], first[0]), np.where(rows, first[0], second[0])
        gaps.append(abs(TEXTBOOK[name](labels, one) - TEXTBOOK[name](labels, other)))
    counts = [speaker_counts(labels, given, speakers) for given in (first, second)]
    assert paired_test(THREE, *counts, f"{name}_pooled") == np.mean(
        np.array(gaps) >= gaps[0] - 1e-12
    )


def test_sampled_test_agrees_with_scipys_exact_one():
    models = simulate(np.random.default_rng(3), 16, [1.3, 1.0])
    own = [counts[:, 0, -4:].sum(axis=1) / counts[:, 0, 0] for counts in models]
    exact = stats.permutation_test(
        (own[0] - own[1],), np.mean, permutation_type="samples", n_resamples=np.inf
    )
    assert paired_test(FOUR, *models, "wa") == pytest.approx(exact.pvalue, abs=0.025)


def test_identical_models_do_not_differ_and_repeats_add_no_evidence():
    first, second = simulate(np.random.default_rng(4), 8, [1.5, 1.0])
    assert paired_test(FOUR, first, first, "ua_pooled") == 1
    assert difference_interval(FOUR, first, first, "ua_pooled") == (0, 0)
    repeated = first.repeat(10, axis=1)
    assert paired_test(FOUR, repeated, second, "ua_pooled") == paired_test(
        FOUR, first, second, "ua_pooled"
    )
    assert interval(FOUR, repeated, "ua_pooled") == pytest.approx(
        interval(FOUR, first, "ua_pooled")
    )


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, 0.7]) == [1, 1]
    assert holm([]) == []


def test_a_perfect_score_and_a_single_speaker_claim_no_certainty():
    labels, speakers, predictions, _ = small_case(5)
    low, high = interval(THREE, speaker_counts(labels, labels[None], speakers), "ua_pooled")
    assert (low, high) == pytest.approx(stats.binomtest(99, 99).proportion_ci())
    assert interval(THREE, speaker_counts(labels, predictions, 0 * speakers), "ua_pooled") == (0, 1)


def test_speakers_with_one_label_each_get_an_interval():
    labels = np.repeat(np.arange(12) % 3, 5)
    predictions = np.where(np.arange(60) % 7 < 5, labels, 0)[None]
    counts = speaker_counts(labels, predictions, np.arange(60) // 5)
    low, high = interval(THREE, counts, "ua_pooled")
    assert 0 < low < score(THREE, counts, "ua_pooled") < high < 1


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def simulate_speaker_labels(random, class_sizes, accuracy, concentration):
    """Tallies of speakers with one class each, whose accuracies follow a beta distribution."""
    classes = np.repeat(np.arange(len(class_sizes)), class_sizes)
    speakers = np.repeat(np.arange(len(classes)), 30)
    target = Classes(list(map(str, range(len(class_sizes)))), classes[speakers])
    accuracies = random.beta(accuracy * concentration, (1 - accuracy) * concentration, len(classes))
    is_wrong = random.random(len(speakers)) >= accuracies[speakers]
    scores = np.eye(len(class_sizes))[(target.values + is_wrong) % len(class_sizes)]
    return target, target.tally(scores[None], speakers).swapaxes(0, 1)


@pytest.mark.parametrize(
    ("class_sizes", "accuracy", "concentration", "metric"),
    [
        ((5, 5), 0.9, 0.3, "ua_pooled"),
        slow((10, 10), 0.9, 0.5, "ua_pooled"),
        slow((16, 4), 0.8, 2, "ua_pooled"),
        slow((27, 3), 0.8, 2, "ua_pooled"),
        slow((27, 3), 0.9, 0.3, "ua_pooled"),
        slow((20, 20), 0.8, 2, "ua_pooled"),
        slow((3, 3, 3, 3, 3), 0.7, 2, "ua_pooled"),
        slow((16, 4), 0.9, 0.5, "wa_pooled"),
        slow((16, 4), 0.9, 0.5, "ua"),
    ],
)
def test_intervals_cover_where_the_class_belongs_to_the_speaker(
    class_sizes, accuracy, concentration, metric, record_property
):
    random = np.random.default_rng(0)
    settings = class_sizes, accuracy, concentration
    bounds = np.array(
        [interval(*simulate_speaker_labels(random, *settings), metric) for _ in range(400)]
    )
    coverage = np.mean((bounds[:, 0] <= accuracy) & (accuracy <= bounds[:, 1]))
    record_property("coverage", float(coverage))
    assert coverage >= 0.92
    assert np.median(np.diff(bounds)) < 0.55


@pytest.mark.slow
def test_intervals_of_differences_cover_where_the_class_belongs_to_the_speaker(record_property):
    random, is_covered = np.random.default_rng(0), []
    for _ in range(400):
        target, first = simulate_speaker_labels(random, (16, 4), 0.9, 0.5)
        _, second = simulate_speaker_labels(random, (16, 4), 0.7, 0.5)
        low, high = difference_interval(target, first, second, "ua_pooled")
        is_covered.append(low <= 0.2 <= high)
    record_property("coverage", float(np.mean(is_covered)))
    assert np.mean(is_covered) >= 0.92


def test_speakers_who_all_favour_one_model_give_the_sign_tests_p_value():
    speakers = np.repeat(np.arange(8), 5)
    right, wrong = (
        speaker_counts(speakers % 3, (speakers[None] + shift) % 3, speakers) for shift in (0, 1)
    )
    assert paired_test(THREE, right, wrong, "wa_pooled") == pytest.approx(2 / 2**8, abs=0.005)


@pytest.mark.parametrize("correct_count", [0, 5, 9, 10])
def test_speakers_who_are_all_right_or_all_wrong_get_clopper_and_pearsons_interval(correct_count):
    speakers = np.repeat(np.arange(10), 7)
    predictions = (speakers + (speakers >= correct_count)) % 3
    tallies = speaker_counts(speakers % 3, predictions[None], speakers)
    expected = stats.binomtest(correct_count, 10).proportion_ci()
    assert interval(THREE, tallies, "wa_pooled") == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("n_speakers", "skill", "metric"),
    [
        (10, 2.0, "ua_pooled"),
        (10, 2.0, "ua"),
        slow(10, 2.0, "wa_pooled"),
        slow(10, 2.0, "f1_pooled"),
        slow(10, 0.0, "ua_pooled"),
        slow(10, 3.8, "ua_pooled"),
        slow(4, 2.0, "ua_pooled"),
        slow(40, 2.0, "ua_pooled"),
    ],
)
def test_intervals_cover_at_about_their_stated_rate(n_speakers, skill, metric, record_property):
    random = np.random.default_rng(0)
    truth = score(FOUR, simulate(random, 100_000, [skill])[0], metric)
    bounds = np.array(
        [interval(FOUR, simulate(random, n_speakers, [skill])[0], metric) for _ in range(1000)]
    )
    coverage = np.mean((bounds[:, 0] <= truth) & (truth <= bounds[:, 1]))
    record_property("coverage", float(coverage))
    assert 0.92 <= coverage <= 0.975


@pytest.mark.slow
def test_intervals_of_differences_cover_with_ten_speakers(record_property):
    random = np.random.default_rng(0)
    truth = np.subtract(*(score(FOUR, m, "ua_pooled") for m in simulate(random, 100_000, [2, 1.5])))
    bounds = np.array(
        [
            difference_interval(FOUR, *simulate(random, 10, [2, 1.5]), "ua_pooled")
            for _ in range(1000)
        ]
    )
    coverage = np.mean((bounds[:, 0] <= truth) & (truth <= bounds[:, 1]))
    record_property("coverage", float(coverage))
    assert 0.92 <= coverage <= 0.975


@pytest.mark.parametrize(
    ("n_speakers", "metric"), [(10, "ua_pooled"), slow(10, "f1_pooled"), slow(30, "ua")]
)
def test_tests_hold_their_level_and_have_power(n_speakers, metric, record_property):
    random = np.random.default_rng(0)

    def rejections(skills, n):
        pairs = (simulate(random, n_speakers, skills) for _ in range(n))
        return np.mean([paired_test(FOUR, *pair, metric) <= 0.05 for pair in pairs])

    level = rejections([2, 2], 1000)
    record_property("level", float(level))
    assert 0.03 <= level <= 0.07
    assert rejections([2, 0.7], 50) >= 0.8


@pytest.mark.slow
def test_holm_holds_the_level_when_the_winner_is_picked_from_equals(record_property):
    """The report corrects over every pair of families, since the scores choose the winner."""
    random = np.random.default_rng(0)
    errors = []
    for _ in range(500):
        models = simulate(random, 10, [2] * 4)
        pairs = [(a, b) for a in range(4) for b in range(a)]
        adjusted = holm([paired_test(FOUR, models[a], models[b], "ua_pooled") for a, b in pairs])
        winner = np.argmax([score(FOUR, model, "ua_pooled") for model in models])
        errors.append(
            any(p <= 0.05 and winner in pair for p, pair in zip(adjusted, pairs, strict=True))
        )
    record_property("level", float(np.mean(errors)))
    assert np.mean(errors) <= 0.06


def simulate_ratings(random, n_speakers, noises):
    """Tallies of one model per noise. Speakers differ in size and in their mean rating, and each
    model has an offset and a noise of its own for each speaker."""
    sizes = 5 + random.poisson(45 * random.uniform(0.6, 1.4, n_speakers))
    speakers = np.repeat(np.arange(n_speakers), sizes)

    def of_speaker(deviation):
        return random.normal(0, deviation, (n_speakers, 2))[speakers]

    truth = 3 + of_speaker(0.4) + random.normal(size=(len(speakers), 2))
    models = []
    for noise in noises:
        errors = noise * (
            of_speaker(0.3) + np.exp(of_speaker(0.2)) * random.normal(size=truth.shape)
        )
        predicted = 3 + 0.7 * (truth - 3 + errors)
        models.append(Ratings(TWO_RATINGS.names, truth).tally(predicted, speakers)[:, None])
    return models


@pytest.mark.parametrize(
    ("n_speakers", "noise", "metric"),
    [
        slow(10, 1.0, "ccc"),
        slow(4, 1.0, "ccc"),
        slow(40, 1.0, "ccc"),
        slow(10, 0.3, "ccc"),
        slow(10, 1.0, "r_a"),
        slow(10, 1.0, "rmse"),
        slow(10, 1.0, "mae"),
    ],
)
def test_intervals_for_ratings_cover_too(n_speakers, noise, metric, record_property):
    random = np.random.default_rng(0)
    truth = score(TWO_RATINGS, simulate_ratings(random, 30_000, [noise])[0], metric)
    corpora = (simulate_ratings(random, n_speakers, [noise])[0] for _ in range(1000))
    bounds = np.array([interval(TWO_RATINGS, tallies, metric) for tallies in corpora])
    coverage = np.mean((bounds[:, 0] <= truth) & (truth <= bounds[:, 1]))
    record_property("coverage", float(coverage))
    assert 0.92 <= coverage <= 0.975


@pytest.mark.slow
def test_tests_of_ratings_hold_their_level_and_have_power(record_property):
    random = np.random.default_rng(0)

    def rejections(noises, n):
        pairs = (simulate_ratings(random, 10, noises) for _ in range(n))
        return np.mean([paired_test(TWO_RATINGS, *pair, "ccc") <= 0.05 for pair in pairs])

    record_property("level", float(level := rejections([1, 1], 1000)))
    assert 0.03 <= level <= 0.07
    assert rejections([0.7, 1.2], 50) >= 0.8
