"""Racing a grid within a time, and what a plan and a dry run promise."""

import numpy as np
import pytest
import textbook
from in_process import InProcess, Interrupted, feature_table, scored

from features.errors import InputError
from sweeps import run
from sweeps.console import Display
from sweeps.engine import plan, race
from sweeps.spec.loading import load_spec
from tests.sweeps.engine.test_scores import assert_no_say, sweep

GRID = [
    {"model": "elm", "activation": ["tanh", "relu"], "C": [1e-3, 1], "n_h": [3, 6, 12, 200, 400]},
    {"model": "elm-ae", "C": [1e-3, 1], "n_h": [3, 6, 12, 200]},
    {"model": "majority"},
]
DATA = textbook.corpus(0, n_speakers=15, per_speaker=10, n_features=60, signal=0.35)


@pytest.fixture
def share(monkeypatch):
    """Give a race this share of what its whole grid costs, however fast the machine is."""

    def set_share(value):
        def budgets(studies, store, cores):
            return [value * race.grid_seconds(study) for study in studies]

        monkeypatch.setattr("sweeps.engine.schedule.race_budgets", budgets)

    return set_share


def work(executor):
    return sum(trial.seconds for trial in executor.trials if trial.arm == "c")


def test_a_race_does_less_and_its_finalists_score_as_in_the_grid(tmp_path, share):
    whole = sweep(tmp_path / "grid", *DATA, full := InProcess(), models=GRID, repeats=3)
    share(0.25)
    raced = sweep(tmp_path / "race", *DATA, less := InProcess(), models=GRID, repeats=3, time="1m")
    assert work(less) < 0.33 * work(full)
    assert raced.dropped
    assert sorted([*raced.configs, *raced.dropped], key=lambda c: c.sort_key) == whole.configs
    for config in raced.configs:
        np.testing.assert_array_equal(raced.held_out(config)[0], whole.held_out(config)[0])
    assert all(raced.eligible[c][fold] for fold, c in enumerate(raced.select().choices))
    assert raced.select().nested["ua_pooled"] > whole.select().nested["ua_pooled"] - 0.06


@pytest.mark.parametrize("folds", ["loso", {"kind": "speaker", "k": 2}])
def test_a_speakers_labels_have_no_say_in_its_race(tmp_path, share, folds):
    X, labels, speakers = DATA
    share(0.25)
    spec = {"models": GRID, "time": "1m", "folds": folds}
    before = sweep(tmp_path / "before", *DATA, **spec)
    for speaker in (0, 7):
        changed = np.where(speakers == speaker, (labels + 1) % 3, labels)
        after = sweep(tmp_path / str(speaker), X, changed, speakers, **spec)
        assert_no_say(before, after, speaker)
        fold = before.folds[before.speakers == before.speaker_names.index(str(speaker))][0]
        kept = [
            {c for c, by in results.eligible.items() if by[fold]} for results in (before, after)
        ]
        assert kept[0] == kept[1]


def test_a_race_resumes_with_other_cores_and_is_not_swayed_by_what_is_stored(tmp_path, monkeypatch):
    monkeypatch.setattr(race, "slowness", lambda: 20.0)
    spec = {"models": GRID, "time": 4}
    expected = sweep(tmp_path / "whole", *DATA, **spec)
    assert expected.dropped
    with pytest.raises(KeyboardInterrupt):
        sweep(tmp_path / "resumed", *DATA, Interrupted(after=5), **spec)
    assert sweep(tmp_path / "resumed", *DATA, InProcess(16), **spec).table.equals(expected.table)
    sweep(tmp_path / "resumed", *DATA, idle := InProcess(), **spec)
    assert idle.trials == []
    sweep(tmp_path / "stored", *DATA, models=GRID)
    assert sweep(tmp_path / "stored", *DATA, **spec).table.equals(expected.table)


@pytest.mark.parametrize("content", [b"", b"\0" * 18, b"1", b"0.0", b"{}", b"NaN", b"\xff\xfe{"])
def test_a_damaged_race_file_is_planned_again(tmp_path, content):
    spec = {"models": {"model": "ridge", "C": [0.1, 1]}, "time": "10h"}
    data = textbook.corpus(0, n_speakers=3)
    expected = sweep(tmp_path, *data, **spec)
    (path,) = tmp_path.rglob("race-*.json")
    intact_content = path.read_bytes()
    path.write_bytes(content)
    assert sweep(tmp_path, *data, **spec).table.equals(expected.table)
    assert path.read_bytes() == intact_content


def test_a_grid_that_fits_its_time_is_run_whole(tmp_path):
    assert not sweep(tmp_path, *DATA, models=GRID[1:], time="10h").dropped


def test_a_race_needs_an_inner_loop(tmp_path, share):
    share(0.2)
    with pytest.raises(InputError, match="races by the inner loop"):
        sweep(tmp_path, *textbook.corpus(0, n_speakers=2), models=GRID, time="1m")


def test_the_blocks_of_a_long_trial_are_stored_apart_and_survive_a_kill(tmp_path, monkeypatch):
    spec = {
        "models": {"model": "elm-ae", "C": 1, "n_h": 50},
        "speaker_blocks": "each",
        "repeats": 1,
    }
    expected = sweep(tmp_path / "whole", *DATA, **spec)
    monkeypatch.setattr(plan, "TRIAL_SECONDS", 1e-6)
    monkeypatch.setattr(plan, "TASK_SECONDS", (1e-6, 1e-6))
    with pytest.raises(KeyboardInterrupt):
        sweep(tmp_path / "killed", *DATA, Interrupted(after=5), **spec)
    assert sweep(tmp_path / "killed", *DATA, rest := InProcess(), **spec).table.equals(
        expected.table
    )
    assert sum(len(task) for t in rest.trials if t.arm == "c" for task in t.tasks) == 15 - 5


def test_a_dry_run_and_a_long_launch_show_each_entrys_cost_and_a_way_to_lower_it(
    tmp_path, capsys, monkeypatch
):
    path = feature_table(tmp_path / "c.parquet", DATA[0], DATA[2], DATA[1])
    monkeypatch.setattr("sweeps.engine.forecast.slowness", lambda: 1e4)
    spec = {"corpora": {"c": path}, "models": GRID}
    run.dry_run(run.check(load_spec(spec), Display()), tmp_path / "out", InProcess(), Display())
    lines = [line for line in capsys.readouterr().out.splitlines() if "models." in line]
    assert [line.split()[2] for line in lines] == ["(elm):", "(elm-ae):", "(majority):"]
    assert "with `repeats: 1`" in lines[0]
    assert "without n_h 200" in lines[1]
    monkeypatch.setattr(run, "LONG_SECONDS", 0)
    scored(tmp_path / "out", **spec)
    assert lines[0] in capsys.readouterr().out
