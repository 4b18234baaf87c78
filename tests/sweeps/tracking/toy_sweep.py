"""Made-up results to track, and what MLflow must hold afterwards.

As a script, `toy_sweep.py OUT N [URI]` is a driver to kill: it has N results, and awaits the rest.
"""

import json
import shutil
import signal
import sys
import tarfile
import tempfile
from collections import Counter
from pathlib import Path

import pandas as pd

from sweeps.registry.destination import Destination
from sweeps.spec.config import Config
from sweeps.tracking import Tracker
from sweeps.tracking.experiment import SweepExperiment
from sweeps.tracking.scores import Result, Scores

CORPUS = "toy"
METRICS = {CORPUS: ["ua", "wa"]}
SCORES = {"wa": 0.75, "ua": 0.625}
ANSWER = ["Choosing among <b>12</b> configurations gives a UA of 62.5%.", "It beats *chance*."]
# Release 0.1.0 wrote this with MLflow 3.17, from its toy sweep. The models' code/ is left out.
FORMAT_1 = Path(__file__).with_name("format-1.tar.xz")


def config(model="elm-ae", C=1.0, widths=(), features="openear", **params):
    hidden = {"activation": "tanh", "widths": widths} if widths else {}
    return Config(features, model, {"C": float(C), **hidden, **params})


def grid(widths=5, values_of_C=2):
    curves = [
        config(C=10.0 ** (c / 10), widths=(50 * w,))
        for w in range(1, widths + 1)
        for c in range(values_of_C)
    ]
    return [*curves, config("ridge"), config("ridge", C=1000.0)]


LONG_GRID = sorted(grid(10, 12), key=lambda config: config.C)  # One curve after another.


def row(config, corpus=CORPUS, **scores):
    ua = 1 / (1 + config.C + abs((config.n_h or 0) - 100) / 1000)
    scores = scores or {"ua": ua, "wa": ua / 2, "ua_std": float("nan")}
    return {"corpus": corpus, **config.row(), "repeats": 1, **scores}


def results(configs):
    return [Result.of(config, row(config)) for config in configs]


def winners(nested=SCORES, corpus=CORPUS):
    best = grid()[2]
    entry = {"config": best.row(), "label": best.label, "nested": nested, "best_of_grid": SCORES}
    return {corpus: entry | {"answer": ANSWER, "intervals": {"ua": [0.5, 0.75]}}}


def unpack_format_1(out):
    with tarfile.open(FORMAT_1) as archive:
        archive.extractall(out, filter="data")
    return Destination(out)


def outputs(out, key="key"):
    """The report's files and the models, as a sweep leaves them."""
    texts = {
        "figures/curves.png": "a picture",
        "figures/curves.pdf": "a figure",
        **{f"tables/table{n}.csv": f"ua,wa\n62.5,#{n}" for n in range(30)},
        "results.csv": "corpus,ua\ntoy,0.5",
        "report.html": """<meta http-equiv="Content-Security-Policy" content="script-src 'none'">"""
        '<a href="#end">Down</a> <a href="tables/table0.csv">CSV</a> '
        '<a href="figures/curves.pdf">PDF</a><p id="end" style="margin-top: 3000px">The end',
    }
    for name, text in texts.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_text(text)
    model = out / "models" / CORPUS
    shutil.rmtree(model, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(unpack_format_1(Path(scratch)).out / "models" / CORPUS, model)
    header = json.loads((model / "model.json").read_text())
    header |= {"id": key, "description": f"The model of {key}.\n\n    predict <file>"}
    (model / "model.json").write_text(json.dumps(header))
    return {CORPUS: [out / name for name in texts]}, {CORPUS: model}


def tracker(out, uri=None, identity="identity"):
    return Tracker(out, "toy", identity, uri, METRICS)


def track(out, uri=None, configs=None, identity="identity", stored=None):
    with tracker(out, uri, identity) as tracking:
        for index, config in enumerate(configs or grid()):
            if index == stored:
                signal.pause()
            tracking.log(config, row(config))
        assert tracking.finish(winners(), *outputs(out)) is None
    return tracking


def deliver(place, name="toy", owner="me", configs=None, key="key"):
    """What the courier does, in this process."""
    experiment = SweepExperiment(place, name, owner, {CORPUS: Scores(METRICS[CORPUS])})
    experiment.add(results(configs or grid()))
    return experiment, experiment.finish(winners(), *outputs(place.out, key))


def runs_of(out, uri=None):
    """The runs of the latest launch in `out`."""
    place = Destination(out, uri)
    client = place.client()
    return client.search_runs(
        [client.get_experiment_by_name(place.state()["experiment"]).experiment_id]
    )


def assert_mirrors(out, uri=None):
    """A real sweep's every curve and point is in MLflow, once, and its best configuration too."""
    table = pd.read_csv(out / "results.csv", float_precision="round_trip")
    runs, client = runs_of(out, uri), Destination(out, uri).client()
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert len({run.info.run_name for run in runs}) == len(runs)
    metric = next(iter(json.loads((out / "winners.json").read_text()).values()))["metric"]
    leaders, curves = (
        [run for run in runs if run.data.tags["level"] == level]
        for level in ("configuration", "curve")
    )
    assert max(run.data.metrics[f"grid_{metric}"] for run in leaders) == table[metric].max()
    points = [
        (point.step, point.value)
        for run in curves
        for point in client.get_metric_history(run.info.run_id, f"grid_{metric}")
    ]
    expected = table.dropna(subset="n_h")
    assert sorted(points) == sorted(zip(expected["n_h"], expected[metric], strict=True))


def assert_tracked_once(client, experiment_id, configs):
    runs = client.search_runs([experiment_id])
    assert {(run.info.status, run.info.end_time or None) for run in runs} == {("FINISHED", None)}
    curves = {config.curve for config in configs if config.n_h}
    leaders = sorted(configs, key=lambda config: -row(config)["ua"])[:10]
    levels = Counter(run.data.tags["level"] for run in runs)
    assert levels == {
        "overview": 1,
        "corpus": 1,
        "curve": len(curves),
        "configuration": len(leaders),
    }

    by_name = {run.info.run_name.removesuffix(" (toy, openear)"): run for run in runs}
    corpus = by_name[CORPUS].info.run_id
    for config in leaders:
        run, expected = by_name[config.label], row(config)
        assert run.data.metrics == {"grid_ua": expected["ua"], "grid_wa": expected["wa"]}
        assert run.data.tags["mlflow.parentRunId"] == corpus
    for curve in curves:
        run = by_name[curve.label]
        assert run.data.tags["mlflow.parentRunId"] == corpus
        for score in ("ua", "wa"):
            points = [(c.n_h, row(c)[score]) for c in configs if c.curve == curve]
            history = client.get_metric_history(run.info.run_id, f"grid_{score}")
            assert sorted((metric.step, metric.value) for metric in history) == points
            assert run.data.metrics[f"best_of_grid_{score}"] == max(value for _, value in points)

    assert [metric.value for metric in client.get_metric_history(corpus, "nested_ua")] == [0.625]
    assert [f.path for f in client.list_artifacts(corpus, "figures")] == ["figures/curves.png"]
    attached = {file.path for file in client.list_artifacts(by_name["Overview"].info.run_id)}
    assert attached == {"curves.html", "report.html", "results.csv"}
    (version,) = client.search_model_versions(f"run_id = '{corpus}'")
    assert client.get_model_version_by_alias(version.name, "champion").run_id == corpus


if __name__ == "__main__":
    track(Path(sys.argv[1]), *sys.argv[3:], configs=LONG_GRID, stored=int(sys.argv[2]))
