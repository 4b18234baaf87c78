"""The second paper's report, and the two presets that need torch, end to end at toy size."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_fscore_support

from features.recipes.learned import LEARNED_FEATURES
from features.synthetic import synthetic_folder
from sweeps.report.papers import guo2018
from sweeps.spec.config import Config
from tests.sweeps.report.drawn import SPEAKERS, hidden, predicted, stored, sweep_of

CLASSES = ["anger", "fear", "sadness"]
LABELS = np.arange(len(SPEAKERS)) % 3


def report_of(out, systems, kind="emodb"):
    """The report's blocks and each system's predictions, which are drawn at random."""
    configs = {
        system: hidden(model, 1.0, 2100, features=features)
        if model == "elm"
        else Config(features, model)
        for system, (features, model) in guo2018.SYSTEMS.items()
        if system in systems
    }
    skills = dict.fromkeys(configs.values(), (0.6, 1))
    corpus = stored(out, skills, CLASSES, LABELS, kind=kind, speaker_dependent=True)
    (section,) = guo2018.sections(sweep_of(out, corpus))
    return section.blocks, {system: predicted(corpus, c) for system, c in configs.items()}


def expected(predictions, average):
    scores = [precision_recall_fscore_support(LABELS, p, average=average)[:3] for p in predictions]
    return np.mean(scores, axis=0)


def test_tables_agree_with_scikit_learn_and_quote_the_paper(tmp_path):
    (text, first, second, *figures), predictions = report_of(tmp_path, guo2018.SYSTEMS)
    assert "speaker-dependent" in text
    assert [row[0] for row in first.rows] == ["fear", "sadness", "anger", "average"]
    for name, raw, _, bottleneck, _, change, _ in first.rows[:3]:
        for cell, system in ((raw, guo2018.RAW), (bottleneck, guo2018.BOTTLENECK)):
            f1 = expected(predictions[system], None)[2]
            assert cell.value == pytest.approx(f1[CLASSES.index(name)])
        assert change.value == pytest.approx(bottleneck.value - raw.value)
    assert [cell.value for cell in first.rows[-1][2::2]] == pytest.approx([0.7369, 0.776, 0.0391])
    assert len(second.rows) == 5
    for system, *cells in second.rows:
        measured = [cell.value for cell in cells[::2]]
        assert measured == pytest.approx(expected(predictions[system], "macro"))
    assert second.rows[-1][-1].value == pytest.approx(0.925)

    bars, confusions = Figure(), Figure()
    figures[0].draw(bars)
    figures[1].draw(confusions)
    assert bars.axes[0].patches[-1].get_height() == pytest.approx(100 * second.rows[-1][-2].value)
    assert [axes.get_title() for axes in confusions.axes] == [guo2018.BASELINE, guo2018.FUSION]


def test_another_corpus_with_one_system_gets_no_published_figures(tmp_path):
    (_, table, *_), _ = report_of(tmp_path, [guo2018.FUSION], kind="manifest")
    ((system, *cells),) = table.rows
    assert system == guo2018.FUSION and cells[1::2] == [None] * 3


def command(module, *arguments):
    done = subprocess.run(
        [sys.executable, "-m", module, *map(str, arguments)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def sweep_and_predict(tmp_path, preset, *settings):
    """Sweep three synthetic speakers, and label their first takes with the saved model."""
    pytest.importorskip("transformers")
    files = sorted(synthetic_folder().glob("s[123]_*_[1-3].wav"))
    rows = [(file, *file.name.split("_")[:2]) for file in files]
    manifest, out = tmp_path / "toy.csv", tmp_path / "out"
    pd.DataFrame(rows, columns=["file", "speaker", "label"]).to_csv(manifest, index=False)
    options = [word for setting in settings for word in ("--set", setting)]
    command("sweeps.launch", preset, "--corpus", f"toy={manifest}", "--out", out, *options)
    command("sweeps.predict", out / "models/toy", *files[::3], "--out", tmp_path / "labels.csv")
    predicted = pd.read_csv(tmp_path / "labels.csv")
    right = [
        f"_{label}_" in file for file, label in zip(predicted.file, predicted.label, strict=True)
    ]
    assert len(right) == 12 and np.mean(right) > 0.5
    return out, pd.read_csv(out / "results.csv")


@pytest.mark.slow
def test_the_guo2018_preset_runs_every_system(tmp_path):
    brief = [f"training.{network}.draws=64" for network in ("cnn", "bottleneck", "dnn", "blstm")]
    settings = *brief, "training.cnn.epochs=2", "folds.k=2", "repeats=2"
    out, results = sweep_and_predict(tmp_path, "guo2018", *settings)
    assert sorted(results.features) == sorted(LEARNED_FEATURES)
    assert results.evaluation.str.startswith("speaker-dependent").all()
    assert "New speakers may score far lower" in (out / "models/toy/README.txt").read_text()
    assert len(pd.read_csv(out / "tables/toy-guo2018-table2.csv")) == 5
    assert len(list(out.glob("figures/toy-guo2018-figure[45].png"))) == 2


@pytest.mark.slow
def test_the_whisper_preset_sweeps_the_blocks(tmp_path):
    out, results = sweep_and_predict(tmp_path, "whisper", "features=openai/whisper-tiny")
    assert set(results.features) == {f"openai/whisper-tiny@{block}" for block in range(5)}
    assert json.loads((out / "winners.json").read_text())["toy"]["nested"]["ua_pooled"] > 0.4
