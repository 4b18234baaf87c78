import re

from elm_core.targets import target_of
from sweeps.spec.config import Config
from sweeps.tracking.overview import overview_page
from sweeps.tracking.scores import Result, Scores
from tests.sweeps.tracking import toy_sweep as toy


def scored(scores):
    found = Scores(["ua"])
    for config, ua in scores.items():
        found.add(Result.of(config, toy.row(config, ua=ua)))
    return found


def drawn(scores):
    return re.findall(r"<text[^>]*>([^<]*)</text>", overview_page({"toy": scored(scores)}, {}))


def test_the_curves_are_each_models_best_and_those_that_can_be_told_from_them():
    levels = {1: 0.9, 2: 0.899, 3: 0.898, 4: 0.7}
    scores = {toy.config(C=C, widths=(n,)): ua for C, ua in levels.items() for n in (10, 100, 1000)}
    scores |= {toy.config("elm", widths=(n,)): 0.897 for n in (10, 100, 1000)}
    scores |= {toy.config("ridge"): 0.8, toy.config("svm"): 0.1}
    texts = drawn(scores)
    assert texts[-4:] == ["elm-ae tanh C=1", "elm tanh C=1", "elm-ae tanh C=4", "ridge C=1"]
    assert texts[:4] == ["10", "100", "1000", "Hidden units"]


def test_without_hidden_units_the_curves_run_along_C():
    scores = {toy.config("ridge", C, features=f): 0.5 for C in (0.01, 1, 100) for f in "ab"}
    texts = drawn(scores)
    assert texts[:4] + texts[-2:] == ["0.01", "1", "100", "C", "ridge on a", "ridge on b"]


def test_only_a_finished_sweep_has_a_winner_and_users_text_stays_text():
    corpora = {"<i>": scored({toy.config(widths=(5,), features=f): 0.5 for f in ("<i>", "$x")})}
    running, finished = (overview_page(corpora, w) for w in ({}, toy.winners(corpus="<i>")))
    assert ("not finished" in running, "Winner" in running) == (True, False)
    assert ("not finished" in finished, "Winner" in finished) == (False, True)
    assert "gives a UA of 62.5%" in finished
    assert ("<i>" in finished, "<b>12" in finished) == (False, False)


def test_the_axes_and_the_table_are_in_the_targets_units():
    scores, config = Scores.of(["ua_pooled"], target_of(["a", "b"])), toy.grid()[0]
    scores.add(Result.of(config, toy.row(config, ua_pooled=0.875)))
    page = overview_page({"toy": scores}, {})
    assert ("pooled UA (%), not nested" in page, "<td>87.5" in page) == (True, True)


def test_settings_that_print_alike_stay_apart():
    forests = [Config("openear", "a.Forest", {"C": 1, "max_features": n}) for n in (1, 1.0)]
    assert len(scored(dict.fromkeys(forests, 0.5)).leaders()) == 2


def test_the_winner_leads_however_many_tie_with_it():
    scores = scored(dict.fromkeys(toy.LONG_GRID, 1.0))
    scores.winners = [toy.results([toy.LONG_GRID[77]])[0].config.params]
    leaders = [result.config.label for result in scores.leaders()]
    assert (leaders[0], len(leaders)) == (toy.LONG_GRID[77].label, 10)
