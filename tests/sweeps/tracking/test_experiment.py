import html
import shutil
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest
from mlflow import MlflowClient

from sweeps.model import open_model
from sweeps.tracking.experiment import SweepExperiment
from sweeps.tracking.scores import Result, Scores
from tests.sweeps.tracking import toy_sweep as toy


def opened(place, configs=(), metrics=toy.METRICS):
    experiment = SweepExperiment(place, "toy", "me", {k: Scores(v) for k, v in metrics.items()})
    experiment.add(toy.results(configs))
    experiment.update()
    return experiment


def of_level(experiment, level):
    return experiment.client.search_runs([experiment.id], f"tags.level = '{level}'")


def test_resuming_and_repeating_add_nothing(place):
    opened(place, toy.grid()[:3] * 2)
    toy.deliver(place)
    experiment, uris = toy.deliver(place)
    toy.assert_tracked_once(place.client(), experiment.id, toy.grid())
    assert uris == ["models:/toy@champion"]


def test_a_corpus_run_begins_with_the_answer_and_no_score_goes_by_its_plain_name(place):
    experiment, _ = toy.deliver(place)
    (corpus,) = of_level(experiment, "corpus")
    note = corpus.data.tags["mlflow.note.content"]
    assert "<b>" not in note
    assert html.unescape(note).startswith(
        f"<p>Winner: {toy.grid()[2].label}. {' '.join(toy.ANSWER)}</p>"
    )
    nested = {"nested_ua": 0.625, "nested_ua_low": 0.5, "nested_ua_high": 0.75, "nested_wa": 0.75}
    assert corpus.data.metrics == nested | {"best_of_grid_ua": 0.625, "best_of_grid_wa": 0.75}
    runs = experiment.client.search_runs([experiment.id])
    assert not {"ua", "wa"} & {name for run in runs for name in run.data.metrics}
    archive = experiment.client.download_artifacts(corpus.info.run_id, "figures-and-tables.zip")
    with ZipFile(archive) as packed:
        assert {"figures/curves.pdf", "tables/table29.csv"} <= set(packed.namelist())


@pytest.mark.parametrize("call", ["create_run", "log_batch", "update_run", "create_model_version"])
def test_a_request_whose_answer_is_lost_doubles_nothing(place, monkeypatch, call):
    experiment, real, calls = opened(place), getattr(MlflowClient, call), []

    def answer_is_lost(*args, **kwargs):
        calls.append(real(*args, **kwargs))
        if len(calls) in (1, 4):
            raise ConnectionError
        return calls[-1]

    monkeypatch.setattr(MlflowClient, call, answer_is_lost)
    experiment.add(toy.results(toy.grid(2)))
    for _ in range(3):
        try:
            experiment.finish(toy.winners(), *toy.outputs(place.out))
            break
        except ConnectionError:
            experiment.runs.doubt()
    toy.assert_tracked_once(experiment.client, experiment.id, toy.grid(2))


def test_a_run_made_by_a_late_request_is_removed(place):
    experiment = opened(place, toy.grid(2))
    experiment.client.create_run(experiment.id, tags=of_level(experiment, "curve")[0].data.tags)
    experiment.finish(toy.winners(), *toy.outputs(place.out))
    toy.assert_tracked_once(experiment.client, experiment.id, toy.grid(2))


def test_a_later_winner_replaces_the_earlier(place):
    toy.deliver(place, configs=toy.grid(2)[1:])
    experiment = opened(place, toy.grid(2))
    experiment.finish(toy.winners({"ua": 0.125}), *toy.outputs(place.out, "later"))
    champion = experiment.client.get_model_version_by_alias("toy", "champion")
    assert int(champion.version) == 2
    assert champion.description.startswith("<p>The model of later.</p>\n\n<pre>")
    assert experiment.client.get_registered_model("toy").description == champion.description
    assert experiment.client.get_run(champion.run_id).data.metrics["nested_ua"] == 0.125


def test_stopping_ends_our_runs_and_no_others(place):
    experiment = opened(place, toy.grid()[:1])
    experiment.client.create_run(experiment.id, run_name="the user's")
    experiment.runs.close("KILLED")
    runs = experiment.client.search_runs([experiment.id])
    assert {run.data.tags.get("level"): run.info.status for run in runs} == {
        **dict.fromkeys(["overview", "corpus", "curve"], "KILLED"),
        None: "RUNNING",
    }


def test_configurations_that_differ_in_any_axis_have_their_own_curves(place):
    changes = [
        {},
        {"widths": (100,)},  # the same curve
        {"features": "openai/whisper-small@3"},
        {"C": 1.0000001},
        {"widths": (50, 50)},
        {"widths": (100, 50)},
        {"widths": (200, 50)},
        {"weighting": "balanced"},
    ]
    experiment = opened(place, [toy.config(**{"widths": (50,), **c}) for c in changes])
    assert len(of_level(experiment, "curve")) == 7


def test_a_provisional_score_is_drawn_but_never_logged(place):
    experiment, (first, dropped) = opened(place), toy.grid()[:2]

    def page():
        (run,) = of_level(experiment, "overview")
        return Path(
            experiment.client.download_artifacts(run.info.run_id, "curves.html")
        ).read_text()

    experiment.add([Result.of(c, toy.row(c, ua=0.999 / c.C), True) for c in (first, dropped)])
    experiment.update()
    assert ("0.999" in page(), dropped.curve.label in page()) == (True, True)
    experiment.add([*toy.results([first]), Result.of(first, toy.row(first, ua=0.999), True)])
    experiment.finish(toy.winners(), *toy.outputs(place.out))
    assert ("<td>0.999" in page(), dropped.curve.label in page()) == (False, False)
    toy.assert_tracked_once(experiment.client, experiment.id, [first])


def test_any_metric_and_any_name_is_taken(place):
    corpus, config = "Ann's <calls>/2", toy.grid()[2]
    scores = {"ccc": -0.25, "rmse": 1.5, "ccc_pleasure (1=low)": 0.5}
    experiment = opened(place, metrics={corpus: ["ccc", "rmse"]})
    experiment.add([Result.of(config, toy.row(config, corpus, **scores))])
    winners = {corpus: toy.winners(scores)["toy"] | {"intervals": {}, "best_of_grid": scores}}
    uris = experiment.finish(winners, {}, {corpus: toy.outputs(place.out)[1]["toy"]})
    assert uris == ["models:/Ann_s__calls__2@champion"]
    assert of_level(experiment, "curve")[0].data.metrics["best_of_grid_ccc"] == -0.25
    assert of_level(experiment, "corpus")[0].data.metrics["nested_ccc_pleasure _1_low_"] == 0.5


def test_what_the_user_deleted_stays_deleted(place):
    first, _ = toy.deliver(place, configs=toy.grid(2))
    client = first.client
    for run in client.search_runs([first.id], "tags.level != 'configuration'"):
        client.delete_run(run.info.run_id)
    toy.deliver(place, configs=toy.grid(2))
    assert len(client.search_runs([first.id])) == len(toy.grid(2))
    client.delete_experiment(first.id)
    second, _ = toy.deliver(place)
    assert client.get_experiment(second.id).name == "toy (2)"
    toy.assert_tracked_once(client, second.id, toy.grid())


def test_another_sweeps_champion_is_left_alone(place):
    shared = replace(place, uri=f"sqlite:///{place.database}")
    toy.deliver(shared, "theirs", "them", toy.grid(1))
    assert toy.deliver(shared, "ours", "us", toy.grid(1))[1] == ["models:/toy-us@champion"]
    assert int(shared.client().get_model_version_by_alias("toy", "champion").version) == 1


def test_the_registered_model_is_an_independent_copy(place):
    toy.deliver(place, configs=toy.grid(1))
    (place.out / "models/toy/train.npz").write_bytes(b"damaged in place")
    shutil.rmtree(place.out / "models")
    for uri in ("models:/toy@champion", "models:/toy/1", "models:/toy/latest"):
        labels = open_model(uri, str(place.out)).predict_features(pd.DataFrame({"pitch": [2]}))
        assert labels["label"].tolist() == ["high"]


def test_a_changed_sweep_adds_few_files_however_many_tables_it_has(place):
    counts = []
    for name in ("one", "two"):
        toy.deliver(place, name, configs=toy.grid(1), key=name)
        counts.append(sum(path.is_file() for path in place.folder.rglob("*")))
    assert counts[1] - counts[0] == 5 + len(list((place.out / "models" / "toy").iterdir()))
