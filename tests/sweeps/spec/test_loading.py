import re

import numpy as np
import pytest
import textbook
from in_process import InProcess, feature_table

from features.errors import InputError
from sweeps import run
from sweeps.console import Display
from sweeps.engine.loading import load_datasets
from sweeps.spec.loading import PRESETS, load_spec
from sweeps.spec.schema import Spec


def dry_run(spec, out):
    run.dry_run(load_datasets(spec), out, InProcess(), Display())


def spec_of(tmp_path, text, *settings, corpora=(), encoding="utf-8"):
    (tmp_path / "mine.yaml").write_text(text, encoding=encoding)
    return load_spec(str(tmp_path / "mine.yaml"), corpora, settings)


@pytest.mark.parametrize("preset", sorted(path.stem for path in PRESETS.glob("*.yaml")))
def test_presets_load_and_survive_the_store(preset):
    spec = load_spec(preset)
    assert list(spec.corpora) == ["synthetic"]
    assert (
        Spec.model_validate(spec.model_dump(mode="json", by_alias=True)).model_dump()
        == spec.model_dump()
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_axes_as_people_write_them(tmp_path, encoding):
    text = """
corpora: {mine: {path: data, exclude_speakers: [03, 010], labels: {no: yes}}}
models:
  - {model: ELM-AE, activation: Tanh, C: [1e-3, 100], n_h: {from: 50, to: 150, step: 50},
     layers: [1, 2]}
  - {model: elm-ae, n_h: [[4000, 1000], [{from: 1, to: 2}, {from: 3, to: 4}]]}
"""
    spec = spec_of(tmp_path, text, encoding=encoding)
    source, (first, second) = spec.corpora["mine"], spec.models
    assert source.path == str(tmp_path / "data")
    assert (source.exclude_speakers, source.labels) == (["03", "010"], {"no": "yes"})
    assert (first.activation, first.C) == (["tanh"], [0.001, 100])
    assert list(first.architectures()) == [(50,), (100,), (150,), (50, 50), (100, 100), (150, 150)]
    assert list(second.architectures()) == [(4000, 1000), (1, 3), (1, 4), (2, 3), (2, 4)]


def test_the_command_line_changes_the_spec(tmp_path):
    spec = spec_of(
        tmp_path,
        "corpora: {a: {path: x, subset: natural}}\nfolds: stratified\n"
        "models: [{model: elm}, {model: ridge}, {model: majority}]",
        *["C=[1, 2]", "models.0.n_h=7", "folds.k=4", "corpora.b.skip_bad=true"],
        corpora=["a=elsewhere", "some/b"],
    )
    assert (spec.corpora["a"].path, spec.corpora["a"].subset) == ("elsewhere", "natural")
    assert spec.corpora["b"].skip_bad
    assert [model.C for model in spec.models] == [[1, 2], [1, 2], []]
    assert (spec.models[0].n_h, spec.folds.describe()) == ([7], "stratified 4-fold")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("repaets: 3", "repaets: unknown key. Did you mean `repeats`?"),
        ("models: [{model: elm, c: 1}]", "models.0.c: unknown key. Did you mean `C`?"),
        ("models: [{model: elm, n_h: {form: 1, to: 2}}]", "Did you mean `from`?"),
        ("corpora: {a: {path: x, subet: y}}", "Did you mean `subset`?"),
        ("models: [{model: elm, activation: sigmod}]", "Did you mean `sigmoid`?"),
        ("models: [{model: ridge, n_h: 5}]", "ridge has no `n_h`"),
        ("models: [{model: elm, layers: 2}]", "elm has one layer"),
        ("models: [{model: elm, C: [0,001]}]", "models.0.C.0: Input should be greater"),
        ("models: [{model: elm, C: .nan}]", "models.0.C.0"),
        ("models: [{model: elm, C: []}]", "`C` is empty"),
        ("models: [{model: elm, n_h: {from: 9, to: 2}}]", "swap them"),
        ("models: [{model: elm, n_h: 99999999999}]", "10000000"),
        ("models: [{model: kelm, kernel: linear, gamma: 1}]", "`gamma` needs `kernel: rbf"),
        ("models: [{model: svm, kernel: cosine}]", "svm has no `kernel: cosine`"),
        ("models: [klem]", "Did you mean `kelm`?"),
        ("models: [{model: sklearn.svm.SVC, C: 1}]", "put it under `params`"),
        ("time: 10", "with its unit"),
        ("speaker_blocks: 2", "a number from 3"),
        ("normalisation: corpus", "needs cross-corpus folds"),
        ("models: " + "[" * 5000 + "]" * 5000, "nested over 32 deep"),
        ("folds: {k: 5}", "set `kind`"),
        ("seed: 1\nseed: 2", "line 2: not valid YAML: `seed` is given twice"),
        ("a: [", "not valid YAML"),
        ("file,speaker,label", "--corpus"),
        ("corpora: {../up: x}", "cannot be a file name"),
    ],
    ids=lambda text: text[:40],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        spec_of(tmp_path, text)


def test_command_line_mistakes_are_named():
    for arguments, message in [
        ({"spec": "wisper"}, "Did you mean `whisper`"),
        ({"settings": ["repeats"]}, "KEY=VALUE"),
        ({"settings": ["models.9.C=1"]}, "a position from 0"),
        ({"settings": ["models=[ridge, svm]", "n_h=1"]}, "no model in the spec has `n_h`"),
        ({"corpora": ["a/x", "b/x"]}, "Two corpora"),
    ]:
        with pytest.raises(InputError, match=message):
            load_spec(**arguments)


def test_a_dry_run_counts_the_plan_and_writes_nothing(tmp_path, capsys):
    spec = spec_of(tmp_path, "repeats: 2\nmodels: {model: elm-ae, C: [1, 2, 3], n_h: [5, 6]}")
    dry_run(spec, tmp_path / "out")
    output = capsys.readouterr().out
    assert "Configurations: 6 " in output
    assert f"Fits: {6 * 2 * 6}\n" in output
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ("{model: elm-ae, n_h: 10000000}", r"does not fit.* needs about [\d.,]+ GB"),
        ("{model: elm, n_h: {from: 1, to: 9000000}}", "72,000,000 configurations"),
        ("{model: elm, C: 1, repeats: 1000, n_h: {from: 1, to: 500000}}", "Lower `repeats`"),
        (
            "{model: elm, n_h: {from: 1, to: 9999999}}\nsearch: {method: random, budget: 100000}",
            "Lower `search.budget`",
        ),
        ("{model: sklearn.svm.Nothing}", "Cannot use the model sklearn.svm.Nothing"),
        ("{model: sklearn.svm.SVC, params: {c: 1}}", "Invalid parameter 'c'"),
        ("{model: sklearn.svm.SVR}", "no classifier"),
        ("{model: argmax}", "class scores"),
        ("{model: ridge, only: emodb}", "No model applies"),
    ],
)
def test_impossible_plans_are_refused(tmp_path, models, message):
    with pytest.raises(InputError, match=message):
        dry_run(spec_of(tmp_path, f"models: {models}"), tmp_path)


def test_the_command_line_gives_the_path_of_a_corpus_that_the_spec_names(tmp_path):
    spec = spec_of(tmp_path, "corpora: {emodb: {subset: Natural}}", corpora=["data/emodb"])
    assert (spec.corpora["emodb"].path, spec.corpora["emodb"].subset) == ("data/emodb", "natural")


def test_corpus_defaults_come_before_the_checks_and_need_a_layout(tmp_path):
    X, labels, speakers = textbook.corpus(0)
    X[0, 0] = np.nan
    corpora = [feature_table(tmp_path / "c.parquet", X, speakers, labels)]
    text = "corpus_defaults: {Table: {skip_bad: true}}"
    (dataset,) = load_datasets(spec_of(tmp_path, text, corpora=corpora))
    assert len(dataset.rows) == len(X) - 1
    with pytest.raises(InputError, match="'tabel' is no layout"):
        load_datasets(spec_of(tmp_path, text.replace("Table", "tabel"), corpora=corpora))


def test_an_axis_by_itself_is_set_where_it_can_apply(tmp_path):
    text = "models: [{model: kelm, gamma: 2}, {model: svm}]"
    kelm, svm = spec_of(tmp_path, text, "degree=3", "gamma=4").models
    assert (kelm.degree, kelm.gamma, svm.degree, svm.gamma) == ([], [4], [3], [])
    kelm, svm = spec_of(tmp_path, text, "kernel=linear").models
    assert (kelm.kernel, kelm.gamma, svm.kernel) == (["linear"], [], ["linear"])


def test_only_files_and_encoders_beside_the_spec_become_paths(tmp_path):
    for name in ("a+b.npz", "mine.conf", "encoder/config.json", "openear/results.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    spec = spec_of(tmp_path, "features: [openear, a+b.npz, is09+mine.conf, encoder@4&openear]")
    assert spec.features == [
        "openear",
        f"{tmp_path}/a+b.npz",
        f"is09+{tmp_path}/mine.conf",
        f"{tmp_path}/encoder@4&openear",
    ]


def test_values_from_python_name_the_same_configurations_as_a_file(tmp_path):
    text = """
models:
  - {model: elm, C: [1, 10], n_h: [5, 6]}
  - model: sklearn.svm.SVC
    params: {C: [1.0, 10.0], kernel: rbf, shrinking: false, class_weight: [{1: 2}, null]}
"""
    params = {"C": np.logspace(0, 1, 2), "kernel": np.str_("rbf"), "shrinking": np.False_}
    models = [
        {"model": "elm", "C": list(np.logspace(0, 1, 2)), "n_h": range(5, 7)},
        {"model": "sklearn.svm.SVC", "params": params | {"class_weight": [{1: 2}, None]}},
    ]
    first, second = (
        [list(entry.configs(["x"])) for entry in spec.models]
        for spec in (spec_of(tmp_path, text), load_spec({"models": models}))
    )
    assert first == second
    assert list(map(len, first)) == [4, 4]
