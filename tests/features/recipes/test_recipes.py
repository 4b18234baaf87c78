import json
import os
import pickle
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import features
from features.audio import read_audio
from features.errors import InputError
from features.recipes import built_in_file, expand, recipe_for, recipe_from_state, recipe_state
from features.recipes.smile_config import package_folder
from features.recipes.smile_sets import PACKAGE_SETS

# As written for SMILExtract: it names its own input and output files.
STANDALONE = r"""
[componentInstances:cComponentManager]
instance[dataMemory].type = cDataMemory
instance[input].type = cWaveSource
instance[frames].type = cFramer
instance[energy].type = cEnergy
instance[means].type = cFunctionals
instance[output].type = cCsvSink
[input:cWaveSource]
writer.dmLevel = samples
filename = \cm[inputfile(I){test.wav}:the input]
[frames:cFramer]
reader.dmLevel = samples
writer.dmLevel = frames
frameSize = 0.02
frameStep = 0.02
\{parts/energy.inc}
[means:cFunctionals]
reader.dmLevel = energy
writer.dmLevel = result
frameMode = full
functionalsEnabled = Extremes
[output:cCsvSink]
reader.dmLevel = result
filename = OUTPUT
"""
ENERGY = """
; Lautstärke
[energy:cEnergy]
reader.dmLevel = frames
writer.dmLevel = energy
writer.levelconf.growDyn = 1
writer.levelconf.isRb = 0
rms = 1
log = 0
"""


@pytest.fixture
def config(tmp_path):
    folder = tmp_path / "José+Zoë"
    (folder / "parts").mkdir(parents=True)
    (folder / "parts" / "energy.inc").write_text(ENERGY, encoding="latin-1")
    (folder / "mine.conf").write_text(STANDALONE.replace("OUTPUT", str(tmp_path / "out.csv")))
    return folder / "mine.conf"


def test_openear_matches_the_reference_in_names_order_and_values(shared):
    reference = pd.read_csv(shared / "reference" / "openear-6552.csv", index_col="file")
    recipe = recipe_for("openear")
    vectors = recipe.extract(
        [read_audio(shared / "corpora/emodb/wav" / f) for f in reference.index]
    )
    assert recipe.names == list(reference.columns)
    np.testing.assert_allclose(vectors, reference, rtol=1e-4, atol=0)


@pytest.mark.filterwarnings("ignore:Feature set .* is deprecated")
def test_every_set_equals_what_the_opensmile_package_gives(tone):
    import opensmile

    waveform = tone(seconds=0.5)
    sets = {"openear": str(built_in_file("openear")), **opensmile.FeatureSet.__members__}
    for name, feature_set in sets.items():
        plain, recipe = opensmile.Smile(feature_set, "func"), recipe_for(name)
        assert recipe.names == plain.feature_names, name
        np.testing.assert_array_equal(recipe.extract([waveform])[0], plain(waveform, 16000).ravel())


def test_openear_summarises_all_of_a_long_recording(tone):
    recipe = recipe_for("openear")
    vector = recipe.extract([np.r_[tone(seconds=1), tone(seconds=29) / 10]])[0]
    assert vector[recipe.names.index("pcm_LOGenergy_sma_nnz")] == pytest.approx(3000, abs=5)
    assert vector[recipe.names.index("pcm_LOGenergy_sma_maxPos")] < 100


def test_a_users_configuration_runs_without_touching_its_files(config, tmp_path, tone):
    recipe, waveform = recipe_for(str(config)), tone()
    loudest = recipe.extract([waveform])[0, recipe.names.index("pcm_RMSenergy_max")]
    expected = np.sqrt((waveform.reshape(-1, 320) ** 2).mean(axis=1)).max()
    assert loudest == pytest.approx(expected, rel=1e-3)
    assert not (tmp_path / "out.csv").exists()


def test_a_copy_of_a_packages_configuration_is_the_same_recipe(tmp_path):
    copy = shutil.copy(built_in_file("emobase"), tmp_path)
    assert recipe_for(str(copy)).key == recipe_for("emobase").key


def test_the_key_follows_included_settings_but_not_comments(config):
    before, included = recipe_for(str(config)).key, config.parent / "parts" / "energy.inc"
    included.write_text(ENERGY + "; a remark\n")
    assert recipe_for(str(config)).key == before
    included.write_text(ENERGY.replace("log = 0", "log = 1"))
    assert recipe_for(str(config)).key != before


def test_a_recipe_travels_without_the_users_files(config, tone):
    config = config.parent.rename(config.parent.with_name("mine")) / config.name
    recipe, waveforms = recipe_for(f"is09+{config}"), [tone()]
    state, pickled = json.dumps(recipe_state(recipe)), pickle.dumps(recipe)
    expected = np.hstack([recipe_for(name).extract(waveforms) for name in ("is09", str(config))])
    shutil.rmtree(config.parent)
    for copy in (recipe_from_state(json.loads(state)), pickle.loads(pickled)):
        np.testing.assert_array_equal(copy.extract(waveforms), expected)
        assert len(set(copy.names)) == expected.shape[1]
    assert expand("is09+emobase") == ["is09+emobase"]


def test_a_saved_recipe_that_is_computed_differently_now_is_refused():
    with pytest.raises(InputError, match="not computed here as they were"):
        recipe_from_state({**recipe_state(recipe_for("is09")), "key": "another"})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("frameSize", "frameSise", "frameSise"),
        ("energy.inc", "absent.inc", "includes parts/absent.inc"),
        ("parts/energy.inc", "mine.conf", "includes itself"),
        ("reader.dmLevel = result", "reader.dmLevel = energy", "vectors for one utterance"),
    ],
)
def test_a_faulty_configuration_is_explained(config, tone, old, new, message):
    config.write_text(config.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        recipe_for(str(config)).extract([tone()])


def test_a_mistyped_name_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean openear"):
        recipe_for("openeer")


@pytest.mark.slow
def test_install_cache_and_temporary_folders_may_have_any_letters(tmp_path, manifest):
    home = tmp_path / "José 声"
    for package in (Path(features.__file__).parent, package_folder().parents[1]):
        shutil.copytree(package, home / package.name)
    folders = dict.fromkeys(["ELM_SWEEPS_CACHE", "TMPDIR", "PYTHONPATH"], str(home))
    arguments = [manifest, "--out", "ä.parquet", "--features", "openear+egemapsv02"]
    command = [sys.executable, "-m", "features.extract", *arguments]
    subprocess.run(command, cwd=home, env={**os.environ, **folders}, check=True)
    assert pd.read_parquet(home / "ä.parquet").shape == (18, 3 + 6552 + 88)


def test_every_column_of_every_set_has_a_group():
    assert Counter(recipe_for("openear").groups) == {
        group: 3 * 39 * descriptors
        for group, descriptors in {
            "energy": 1,
            "MFCC": 13,
            "mel bands": 26,
            "voicing": 2,
            "pitch": 2,
            "spectral shape": 12,
        }.items()
    }
    for name in PACKAGE_SETS:
        assert "other" not in recipe_for(name).groups, name
    assert recipe_for("is09+gemaps").groups == ["is09"] * 384 + ["gemaps"] * 62
