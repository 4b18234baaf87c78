import json

import numpy as np
import pytest

from elm_core import statistics
from elm_core.targets import Classes
from sweeps.results.answer import Answer
from sweeps.results.estimates import MAX_RESAMPLED, speaker_tallies
from tests.sweeps.report.drawn import ELMS, LABELS, MAJORITY, SKILLS, SPEAKERS, SVM, stored

ONE_FOLD = {"folds": 0 * SPEAKERS, "fold_names": ["test"]}


def test_the_score_is_the_selections_and_is_not_passed_off_as_the_winners(tmp_path):
    corpus = stored(tmp_path)
    score, _, winner = Answer(corpus).sentences
    assert "nested selection among 7 configurations" in score and "chance 20.0%" in score
    assert f"(UA) of {corpus.scores(ELMS[0])['ua_pooled']:.1%} (95% interval" in score
    assert ELMS[-1].label in winner and "not the winner's own, as no fold chose it" in winner
    entry = Answer(corpus).entry()
    assert json.loads(json.dumps(entry)) == entry


@pytest.mark.parametrize(
    ("skill", "verdict"),
    [
        (0.2, "significantly above"),
        (0.6, "not significantly different from"),
        (1, "significantly below"),
    ],
)
def test_the_second_sentence_says_whether_a_baseline_differs(tmp_path, skill, verdict):
    corpus = stored(tmp_path, {ELMS[0]: (0.6, 0.6), SVM: (skill, skill)})
    assert (
        f": {verdict} svm ({corpus.scores(SVM)['ua_pooled']:.1%}, p = "
        in Answer(corpus).sentences[1]
    )


@pytest.mark.parametrize(
    ("changes", "said", "unsaid"),
    [
        (ONE_FOLD, ["which the selection chose, is elm tanh C=0.1 n_h=50 "], ["winner's own"]),
        ({"ensemble": 2}, ["of an ensemble of up to 2 among 7", "is the ensemble of"], []),
        ({"dropped": {ELMS[1]: 0, SVM: 2}}, ["in a race among 6", "estimate: svm."], ["from svm"]),
        (
            {"adaptive": ("elm",)},
            ["so optimistic", "no nested estimate"],
            ["95%"],
        ),
        ({"speakers_known": False}, ["independence unknown", "over utterances"], ["10 speakers"]),
        ({"speakers": SPEAKERS % 4}, ["4 test speakers are too few"], ["significantly"]),
        ({"speakers": 0 * SPEAKERS, **ONE_FOLD}, ["1 test speaker is too few"], ["95%", "p ="]),
        ({"metric": "ua", **ONE_FOLD}, ["gave an unweighted", "(pooled UA "], []),
        ({"normalisation": "train"}, ["by the training data alone"], ["own recordings"]),
        ({"skills": {SVM: (0.6, 0.6)}}, ["svm C=1 degree=1 on openear gave"], ["selection"]),
    ],
)
def test_each_kind_of_sweep_says_what_it_is(tmp_path, changes, said, unsaid):
    text = " ".join(Answer(stored(tmp_path, **changes)).sentences)
    assert all(words in text for words in said), text
    assert not any(words in text for words in unsaid), text


def test_only_a_floor_below_chance_is_explained(tmp_path):
    assert "below chance" not in Answer(stored(tmp_path / "a")).sentences[1]
    corpus = stored(tmp_path / "b", SKILLS, labels=np.maximum(LABELS, 1))
    assert corpus.scores(MAJORITY)["ua_pooled"] == 0
    assert "majority is below chance because" in Answer(corpus).sentences[1]


def test_resampling_groups_of_very_many_speakers_gives_their_interval():
    random, speakers = np.random.default_rng(0), np.arange(6000) // 4
    labels = random.integers(3, size=6000)
    is_right = random.random(6000) < random.uniform(0.2, 1, 1500)[speakers]
    target = Classes(list("abc"), labels)
    scores = np.eye(3)[np.where(is_right, labels, 0)][None]
    merged = speaker_tallies(target, scores, speakers)
    plain = statistics.interval(target, target.tally(scores, speakers).swapaxes(0, 1), "ua_pooled")
    assert len(merged) == MAX_RESAMPLED
    assert statistics.interval(target, merged, "ua_pooled") == pytest.approx(plain, abs=0.002)
