import functools
import importlib
import json
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

from features import cache
from features.errors import InputError
from features.recipes import expand, name_functions, recipe_for, recipe_from_state, recipe_state
from features.recipes.degraded import Noise

MODULE = """
import functools
import numpy as np
from lab import helpers

GAIN = 2
KINDS = {"mean", "peak", "spread"}
MODEL = None

@functools.cache
def offset():
    return 10

class Pool:
    def peak(self, x):
        return x.max()

def vector(waveform, floor=0.25):
    global MODEL
    from lab.late import shift
    MODEL = MODEL or Pool()
    level = GAIN * helpers.level(waveform) + offset() + shift
    return np.array([level, MODEL.peak(waveform), floor, len(KINDS)])

def unrelated():
    return 111
"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ELM_SWEEPS_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """Writes the package `lab`, with one text replaced, and forgets its earlier import."""
    folder = tmp_path / "code" / "lab"
    folder.mkdir(parents=True)
    monkeypatch.syspath_prepend(folder.parent)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(old="", new=""):
        helpers = "def level(x):\n    return x.std()\n"
        files = {"__init__": "", "voice": MODULE, "helpers": helpers, "late": "shift = 5"}
        for name, text in files.items():
            (folder / f"{name}.py").write_text(text.replace(old, new))
        for name in [name for name in sys.modules if name.partition(".")[0] == "lab"]:
            del sys.modules[name]
        importlib.invalidate_caches()
        return folder

    write()
    yield write
    write()


def given(function):
    return recipe_for(*name_functions([function]))


def test_a_function_is_cached_joined_and_degraded_like_any_set(lab, manifest, load):
    corpus, name = load(manifest), "lab.voice:vector"
    key = cache.feature_key(corpus, name)
    assert cache.feature_names(corpus, name) == [f"feature{i}" for i in range(4)]
    matrix = cache.raw_features(corpus, f"is09+{name}")[:, 384:]
    expected = [[2 * w.std() + 15, w.max(), 0.25, 3] for w in corpus.waveforms()]
    np.testing.assert_allclose(matrix, expected, rtol=1e-6)
    assert sys.modules["lab.voice"].MODEL, "the function has changed one of its globals"
    assert cache.feature_key(corpus, name) == key and cache.missing_count(corpus, name) == 0
    assert (cache.raw_features(corpus, name, condition=Noise(0))[:, 0] > matrix[:, 0]).all()


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("GAIN *", "GAIN /", True),
        ("GAIN = 2", "GAIN = 3", True),
        ("floor=0.25", "floor=0.5", True),
        ("x.std()", "x.var()", True),
        ("x.max()", "x.min()", True),
        ("return 10", "return 20", True),
        ("shift = 5", "shift = 6", True),
        ('"peak", ', "", True),
        ("return 111", "return 222", False),
        ("GAIN = 2", "# A remark.\n\nGAIN = 2", False),
    ],
)
def test_the_key_follows_all_that_the_code_reaches(lab, old, new, changes):
    before = recipe_for("lab.voice:vector").key
    lab(old, new)
    assert (recipe_for("lab.voice:vector").key != before) == changes


def test_the_key_is_the_same_in_another_process(lab):
    path = os.pathsep.join([str(lab().parent), *sys.path])
    code = "from features.recipes import recipe_for; print(recipe_for('lab.voice:vector').key)"
    env = {**os.environ, "PYTHONPATH": path, "PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    assert printed.strip() == recipe_for("lab.voice:vector").key


class Projection:
    def __init__(self, weights):
        self.weights, self.lock = np.array(weights), threading.Lock()

    def __call__(self, waveform):
        return self.weights * waveform.std()


def test_the_key_follows_the_state_of_objects_closures_and_partials():
    def scaled(gain):
        return lambda waveform: gain * waveform[:2]

    for make in (
        lambda n: Projection([1.0, n]),
        lambda n: Projection([1.0, n]).__call__,
        scaled,
        lambda n: functools.partial(np.percentile, q=[n, 50]),
    ):
        assert given(make(1)).key == given(make(1)).key != given(make(2)).key


def test_callables_of_one_name_are_told_apart(tone):
    names = name_functions(["is09", lambda w: [1], lambda w: [2]])
    assert names == ["is09", "lambda()", "lambda_2()"]
    assert [recipe_for(name).extract([tone()]).item() for name in names[1:]] == [1, 2]


def test_a_saved_recipe_imports_nothing_and_takes_its_function_by_hand(lab, tone):
    recipe, waveforms = recipe_for("is09+lab.voice:vector"), [tone()]
    expected, state = recipe.extract(waveforms), json.loads(json.dumps(recipe_state(recipe)))
    lab()
    saved = recipe_from_state(state)
    assert saved.names == recipe.names and expand(recipe.name) == [recipe.name]
    with pytest.raises(InputError, match="as a table"):
        saved.extract(waveforms)
    with pytest.raises(InputError):
        recipe_from_state({"format": 1, "name": "lab.voice:vector", "key": recipe.parts[1].key})
    assert "lab" not in sys.modules

    voice = importlib.import_module("lab.voice")
    for function in (voice.vector, {"lab.voice:vector": voice.vector}):
        np.testing.assert_array_equal(
            recipe_from_state(state, function).extract(waveforms), expected
        )
    with pytest.raises(InputError, match="not the function"):
        recipe_from_state(state, voice.unrelated)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda: np.zeros((5, 2)), r"shape \(5, 2\)"),
        (list, r"shape \(0,\)"),
        (lambda: [1, 2, 3], "3 values, and 2"),
        (lambda: [1, np.nan], "nan at position 1"),
        (lambda: [1e60, 0], "finite in float32"),
        (lambda: None, "NoneType"),
        (lambda: [1j, 2], "real numbers"),
        (lambda: [[1], [2, 3]], "not a vector"),
        (lambda: 1 / 0, r"ZeroDivisionError.*test_functions.py, line \d+"),
        (sys.exit, "SystemExit"),
    ],
)
def test_a_fault_is_named_with_its_recording(manifest, load, fault, message):
    corpus = load(manifest)
    (bad,) = corpus.waveforms([7])
    names = name_functions([lambda w: fault() if np.array_equal(w, bad) else w[:2]])
    with pytest.raises(InputError, match=f"{corpus.rows['file'].iloc[7]}: lambda.*{message}"):
        cache.raw_features(corpus, *names)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("lab.absent:vector", "No module named 'lab.absent'"),
        ("lab.voice:absent", "no attribute 'absent'"),
        ("lab.voice:GAIN", "not a function"),
        ("forgotten()", "given in Python"),
    ],
)
def test_a_name_that_leads_to_no_function_is_explained(lab, name, message):
    with pytest.raises(InputError, match=message):
        recipe_for(name)
