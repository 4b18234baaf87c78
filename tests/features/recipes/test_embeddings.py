import importlib.util
import json
import pickle
import shutil
import socket

import numpy as np
import pytest

from features import cache, extract
from features.errors import InputError
from features.files import content_key
from features.recipes import embeddings, expand, recipe_for, recipe_from_state, recipe_state
from features.recipes.degraded import Noise

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

WAVE_SIZES = {
    "hidden_size": 16,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "conv_dim": [8] * 7,
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 2,
}
SIZES = {
    "whisper": {
        "d_model": 16,
        "encoder_layers": 3,
        "decoder_layers": 1,
        "encoder_attention_heads": 2,
        "decoder_attention_heads": 2,
        "encoder_ffn_dim": 32,
        "decoder_ffn_dim": 32,
    },
    "wav2vec2": {**WAVE_SIZES, "do_stable_layer_norm": True},
    "hubert": WAVE_SIZES,
    "wavlm": WAVE_SIZES,
}


def save_random_model(folder, family, seed=0, **saving):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(family, **SIZES[family])
    model = transformers.AutoModel.from_config(config)
    for weight in model.parameters():  # Biases start at 0, and attention nearly uniform.
        weight.data += 0.2 * torch.randn_like(weight)
    model.save_pretrained(folder, **saving)
    extractor = "Whisper" if family == "whisper" else "Wav2Vec2"
    getattr(transformers, f"{extractor}FeatureExtractor")().save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return {name: save_random_model(tmp_path_factory.mktemp(name), name) for name in SIZES}


@pytest.fixture(autouse=True)
def float32_and_own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ELM_SWEEPS_PRECISION", "float32")
    monkeypatch.setenv("ELM_SWEEPS_CACHE", str(tmp_path / "cache"))


def sound(seconds, seed=0):
    n = int(16000 * seconds)
    swell = np.linspace(0.01, 0.5, n)
    return (np.random.default_rng(seed).uniform(-1, 1, n) * swell).astype(np.float32)


def stock_frames(name, waveform):
    """(n_blocks, n_frames, width) from the library's own pipeline."""
    model = transformers.AutoModel.from_pretrained(name)
    model = model.encoder if model.config.model_type == "whisper" else model
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    inputs = extractor(waveform, sampling_rate=16000, return_tensors="pt")
    with torch.no_grad():
        return torch.cat(model(**inputs, output_hidden_states=True).hidden_states).numpy()


def pooled(frames):
    return np.hstack([frames.mean(axis=1), frames.std(axis=1)]).ravel()


@pytest.mark.parametrize("family", SIZES)
def test_vectors_equal_the_stock_pipelines(models, family):
    waveform = sound(30 if family == "whisper" else 1)  # At 30 s the stock one pads nothing.
    recipe = pickle.loads(pickle.dumps(recipe_for(models[family])))
    (vector,) = recipe.extract([waveform])
    assert vector.dtype == np.float32 and len(vector) == len(recipe.names) == 4 * 2 * 16
    np.testing.assert_allclose(vector, pooled(stock_frames(models[family], waveform)), atol=1e-4)


def test_a_short_recording_passes_through_whisper_unpadded(models):
    model = transformers.AutoModel.from_pretrained(models["whisper"]).encoder
    waveform = sound(1)
    extractor = transformers.WhisperFeatureExtractor()
    mel = extractor(waveform, sampling_rate=16000, padding="longest", return_tensors="pt")
    gelu = torch.nn.functional.gelu
    with torch.no_grad():
        stem = gelu(model.conv2(gelu(model.conv1(mel.input_features)))).mT
        first = model.layers[0](stem + model.embed_positions.weight[:50], None)
    (vector,) = recipe_for(f"{models['whisper']}@1").extract([waveform])
    np.testing.assert_allclose(vector, pooled(first.numpy()), atol=1e-5)


def test_a_long_recording_is_pooled_over_all_its_pieces(models):
    waveform = sound(60)
    frames = np.hstack([stock_frames(models["whisper"], half) for half in np.split(waveform, 2)])
    (vector,) = recipe_for(models["whisper"]).extract([waveform])
    np.testing.assert_allclose(vector, pooled(frames), atol=1e-4)


@pytest.mark.parametrize("family", ["whisper", "wav2vec2"])
def test_a_vector_depends_neither_on_its_batch_nor_on_the_blocks_asked_for(models, family):
    waveforms = [sound(seconds, seed) for seed, seconds in enumerate([0.71, 30.01, 0.005, 2])]
    whole = recipe_for(models[family])
    together = whole.extract(waveforms)
    assert np.isfinite(together).all()
    alone = np.vstack([whole.extract([waveform]) for waveform in waveforms])
    np.testing.assert_allclose(alone, together, atol=1e-5)
    assert expand(models[family]) == [f"{models[family]}@{block}" for block in range(4)]
    for name in expand(models[family]):
        block = recipe_for(name)
        assert expand(name) == [name]
        assert block.source == whole and block.names == whole.names[block.columns]
        np.testing.assert_array_equal(block.extract(waveforms[:1]), alone[:1, block.columns])


@pytest.mark.parametrize("saving", [{}, {"max_shard_size": "10KB"}])
def test_the_key_follows_the_weights_and_not_the_folder(tmp_path, saving):
    name = save_random_model(tmp_path / "a", "hubert", **saving)
    before = recipe_for(f"{name}@1")
    state = json.loads(json.dumps(recipe_state(before)))
    assert recipe_from_state(state) == before
    assert recipe_for(f"{shutil.copytree(name, tmp_path / 'b')}@1").key == before.key
    assert recipe_for(f"{name}@2").key != before.key
    save_random_model(tmp_path / "a", "hubert", seed=1, **saving)
    with pytest.raises(InputError, match="not computed here as they were"):
        recipe_from_state(state)
    with pytest.raises(InputError, match="changed"):
        before.extract([sound(1)])


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("config.json", None, "has no config.json"),
        ("config.json", b"{", "not a JSON object"),
        ("config.json", {"model_type": "bert"}, "type 'bert'"),
        ("config.json", {"num_hidden_layers": 4}, "lacks weights"),
        ("preprocessor_config.json", None, "has no preprocessor_config.json"),
        ("preprocessor_config.json", {"sampling_rate": 8000}, "8000 Hz"),
        ("model.safetensors", None, "has no weights"),
        ("model.safetensors", b"version https://git-lfs", "cannot be loaded"),
    ],
)
def test_a_broken_folder_is_named(models, tmp_path, file, change, message):
    path = shutil.copytree(models["hubert"], tmp_path / "model") / file
    if change is None:
        path.unlink()
    elif isinstance(change, dict):
        edit_json(path, **change)
    else:
        path.write_bytes(change)
    with pytest.raises(InputError, match=message):
        recipe_for(str(path.parent)).extract([sound(1)])


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("key", ["quantization_config", "compression_config", "quantization"])
@pytest.mark.parametrize("family", ["whisper", "hubert"])
def test_declared_quantisation_is_refused_before_extraction(models, tmp_path, family, key):
    directory = shutil.copytree(models[family], tmp_path / "model")
    edit_json(directory / "config.json", **{key: None})
    recipe_for(str(directory))
    edit_json(directory / "config.json", **{key: {"bits": 8}})
    with pytest.raises(InputError, match=f"is quantised: its config.json has `{key}`"):
        recipe_for(str(directory))


@pytest.mark.parametrize(
    ("dtype", "extra_tensor", "message"),
    [
        ("int8", None, "q_proj.weight is stored in torch.int8"),
        ("float8_e4m3fn", "weight_scale", "is stored in torch.float8_e4m3fn"),
        ("float16", "weight_scale", "q_proj.weight_scale, which the encoder would ignore"),
        ("float32", "lora_A.weight", "q_proj.lora_A.weight, which the encoder would ignore"),
    ],
)
@pytest.mark.parametrize("family", ["whisper", "wav2vec2"])
def test_undeclared_quantisation_and_adapters_are_refused(
    models, tmp_path, family, dtype, extra_tensor, message
):
    from safetensors.torch import load_file, save_file

    directory = shutil.copytree(models[family], tmp_path / "model")
    tensors = load_file(f"{models[family]}/model.safetensors")
    name = min(name for name in tensors if name.startswith("encoder") and "q_proj.weight" in name)
    scale = tensors[name].abs().max() / 127
    tensors[name] = (tensors[name] / scale).round().to(getattr(torch, dtype))
    if extra_tensor:
        tensors[name.replace("weight", extra_tensor)] = scale
    save_file(tensors, directory / "model.safetensors")
    with pytest.raises(InputError, match=message):
        recipe_for(str(directory)).extract([sound(1)])


@pytest.mark.parametrize("family", ["whisper", "hubert"])
def test_float16_weights_load_from_the_legacy_torch_format(models, tmp_path, family):
    from safetensors.torch import load_file

    directory = shutil.copytree(models[family], tmp_path / "model")
    (directory / "model.safetensors").unlink()
    tensors = load_file(f"{models[family]}/model.safetensors")
    tensors = {name: tensor.half() for name, tensor in tensors.items()}
    tensors["decoder.unused.weight"] = torch.ones(2, 2, dtype=torch.int8)
    torch.save(tensors, directory / "pytorch_model.bin", _use_new_zipfile_serialization=False)
    expected = recipe_for(models[family]).extract([sound(1)])
    np.testing.assert_allclose(recipe_for(str(directory)).extract([sound(1)]), expected, atol=0.02)


def test_whisper_with_fewer_positions_is_pooled_over_shorter_pieces(tmp_path):
    torch.manual_seed(0)
    config = transformers.WhisperConfig(**SIZES["whisper"], max_source_positions=100, init_std=0.2)
    transformers.WhisperModel(config).save_pretrained(tmp_path)
    transformers.WhisperFeatureExtractor(chunk_length=2).save_pretrained(tmp_path)
    waveform = sound(4)
    frames = np.hstack([stock_frames(tmp_path, half) for half in np.split(waveform, 2)])
    vectors = recipe_for(str(tmp_path)).extract([waveform, sound(2.03)])
    np.testing.assert_allclose(vectors[0], pooled(frames), atol=1e-4)


def test_whisper_with_another_models_feature_extractor_is_refused(models, tmp_path):
    directory = shutil.copytree(models["whisper"], tmp_path / "model")
    edit_json(directory / "preprocessor_config.json", feature_size=128)
    with pytest.raises(InputError, match="Set `feature_size` to 80"):
        recipe_for(str(directory)).extract([sound(1)])


def test_extract_records_the_precision_beside_its_table(models, manifest, command, monkeypatch):
    out = manifest.with_name("features.csv")
    precision_file = out.with_name("features.csv.precision.json")
    arguments = [extract.main, manifest, "--out", out, "--features"]
    monkeypatch.setenv("ELM_SWEEPS_PRECISION", "bfloat16")
    assert command(*arguments, f"{models['whisper']}@0-1")[0] == 0
    assert json.loads(precision_file.read_text()) == {models["whisper"]: "bfloat16"}
    assert command(*arguments, "gemaps")[0] == 0
    assert not precision_file.exists()


def test_a_block_that_does_not_exist_is_refused(models):
    with pytest.raises(InputError, match="Choose from 0 to 3"):
        recipe_for(f"{models['whisper']}@4")


def test_without_the_extra_the_error_names_the_install_command(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install '\.\[torch\]'"):
        embeddings.blocks("openai/whisper-small")


@pytest.mark.slow
def test_whisper_tiny_from_the_hub_equals_the_stock_pipeline():
    name, waveform = "openai/whisper-tiny", sound(30)
    assert expand(name) == [f"{name}@{block}" for block in range(5)]
    (vector,) = recipe_for(name).extract([waveform])
    # Given the name, transformers would contact the hub with its telemetry on.
    snapshot = recipe_for(name).checkpoint.existing("config.json").parent
    np.testing.assert_allclose(vector, pooled(stock_frames(snapshot, waveform)), atol=2e-3)


def test_a_saved_recipe_finds_its_folder_from_anywhere(tmp_path, monkeypatch):
    save_random_model(tmp_path / "models" / "mine", "hubert")
    monkeypatch.chdir(tmp_path)
    before = recipe_for("models/mine@1")
    state = recipe_state(before)
    monkeypatch.chdir(tmp_path / "models")
    assert recipe_from_state(state).key == before.key


@pytest.mark.parametrize("family", ["whisper", "wavlm"])
def test_threads_give_what_one_thread_gives(models, family):
    recipe, before = recipe_for(models[family]), torch.get_num_threads()
    waveforms = [sound(0.3 + seed % 3, seed) for seed in range(7)]
    try:
        torch.set_num_threads(1)
        expected = recipe.extract(waveforms)
        torch.set_num_threads(3)
        np.testing.assert_allclose(recipe.extract(waveforms), expected, atol=1e-5)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("family", SIZES)
def test_bfloat16_is_close_to_float32_on_any_processor(models, monkeypatch, family, native):
    from features.recipes.encoders import load_encoder, products

    monkeypatch.setattr(products, "device_has_bfloat16", lambda: native)
    load_encoder.cache_clear()
    waveforms = [sound(1), sound(0.6, seed=1)]
    exact, rounded = (embeddings.recipe(models[family], p) for p in ("float32", "bfloat16"))
    expected = exact.extract(waveforms)
    error = np.linalg.norm(rounded.extract(waveforms) - expected) / np.linalg.norm(expected)
    assert 1e-5 < error < 0.02


def test_precisions_share_no_key_and_a_saved_recipe_keeps_its_own(models, monkeypatch):
    name = f"{models['whisper']}@2"
    exact, rounded = (embeddings.recipe(name, p) for p in ("float32", "bfloat16"))
    keys = [part.key for recipe in (exact, rounded) for part in (recipe, *recipe.sources)]
    assert len(set(keys)) == len(keys) == 6
    assert recipe_from_state(recipe_state(rounded)) == rounded

    monkeypatch.setenv("ELM_SWEEPS_PRECISION", "bfloat16")
    first_release = {"format": 1, "name": name, "key": content_key(1, exact.checkpoint_key, 2)}
    assert recipe_from_state(first_release) == exact
    assert exact.source.key == content_key(1, exact.checkpoint_key, None)
    monkeypatch.setenv("ELM_SWEEPS_PRECISION", "half")
    with pytest.raises(InputError, match="Use float32 or bfloat16"):
        recipe_for(name)


@pytest.mark.parametrize(
    ("native", "cached", "expected"),
    [
        (True, [], "bfloat16"),
        (False, [], "float32"),
        (True, ["float32"], "float32"),
        (False, ["bfloat16"], "bfloat16"),
        (True, ["float32", "bfloat16"], "bfloat16"),
    ],
)
def test_the_default_precision_is_the_caches_or_else_the_faster(
    models, manifest, load, monkeypatch, native, cached, expected
):
    name = f"{models['whisper']}@1"
    for precision in cached:
        monkeypatch.setenv("ELM_SWEEPS_PRECISION", precision)
        assert cache.missing_count(load(manifest), name) == 18
        cache.extract_missing(load(manifest), [name])
    monkeypatch.delenv("ELM_SWEEPS_PRECISION")
    monkeypatch.setattr(embeddings, "processor_has_bfloat16", lambda: native)
    assert recipe_for(name).precision == expected


def test_a_pass_goes_only_as_deep_as_needed_and_declares_its_memory(models, manifest, load):
    corpus, passes = load(manifest), []
    names = expand(models["whisper"])

    def mapper(function, items, gpu=False, memory=0):
        passes.append(function.__self__.blocks)
        assert gpu and memory == function.__self__.memory > 5e8
        return map(function, items)

    assert cache.extraction_seconds(corpus, names[:2]) < cache.extraction_seconds(corpus, names)
    cache.extract_missing(corpus, [names[1], names[0]], mapper)
    shallow = [cache.raw_features(corpus, name, mapper) for name in names[:2]]
    assert passes == [range(2)] and cache.extraction_seconds(corpus, names[:2]) == 0
    found = [cache.raw_features(corpus, name, mapper) for name in names]
    assert passes == [range(2), range(4)]
    np.testing.assert_array_equal(found[:2], shallow)
    plain = recipe_for(models["whisper"]).extract(list(corpus.waveforms()))
    np.testing.assert_allclose(np.hstack(found), plain, atol=1e-5)

    noisy = [cache.raw_features(corpus, name, condition=Noise(0)) for name in names]
    plain = recipe_for(models["whisper"]).extract(list(map(Noise(0), corpus.waveforms())))
    np.testing.assert_allclose(np.hstack(noisy), plain, atol=1e-5)


@pytest.mark.parametrize("family", ["whisper", "hubert"])
def test_settings_may_be_inside_a_processors_file(models, tmp_path, family):
    folder = shutil.copytree(models[family], tmp_path / "model")
    own = folder / "preprocessor_config.json"
    settings, plain = json.loads(own.read_text()), recipe_for(models[family])
    processor = folder / "processor_config.json"
    processor.write_text(json.dumps({"feature_extractor": settings | {"sampling_rate": 8000}}))
    with pytest.raises(InputError, match="8000 Hz"):  # It overrules the other, as in transformers.
        recipe_for(str(folder))
    own.unlink()
    processor.write_text(json.dumps({"feature_extractor": settings}))
    assert transformers.AutoFeatureExtractor.from_pretrained(folder).to_dict() == settings
    np.testing.assert_array_equal(
        recipe_for(str(folder)).extract([sound(1)]), plain.extract([sound(1)])
    )


@pytest.mark.parametrize("family", ["whisper", "hubert"])
def test_a_downloaded_model_with_only_bin_weights_opens_no_connection(
    models, tmp_path, monkeypatch, family
):
    import huggingface_hub.constants
    from safetensors.torch import load_file

    repository, commit = tmp_path / f"models--lab--{family}", "0" * 40
    snapshot = shutil.copytree(models[family], repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    torch.save(load_file(snapshot / "model.safetensors"), snapshot / "pytorch_model.bin")
    (snapshot / "model.safetensors").unlink()
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    lookups = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: lookups.append(address) or [])

    recipe = recipe_from_state(recipe_state(recipe_for(f"lab/{family}")))
    expected = recipe_for(models[family]).extract([sound(1)])
    np.testing.assert_array_equal(recipe.extract([sound(1)]), expected)
    assert not lookups


def test_groups_are_the_blocks(models):
    whole = recipe_for(models["hubert"])
    assert list(whole.groups) == [name for name in expand(models["hubert"]) for _ in range(32)]


def test_windows_cover_an_encoder_of_any_depth(models):
    def windows(choice):
        return [name.rpartition("@")[2] for name in expand(f"{models['whisper']}@{choice}")]

    assert windows("50%") == ["0-1", "1-2", "2-3"]
    assert windows("70%") == ["0-2", "1-3"]
    assert windows("100%") == windows("0-3") == ["0-3"]
    assert windows("1%") == ["0", "1", "2", "3"]
    for choice, message in (("2-4", "no block 4"), ("0%", "from 1% to 100%")):
        with pytest.raises(InputError, match=message):
            windows(choice)


def test_a_saved_ensemble_of_windows_predicts_from_one_pass(models, manifest, load, monkeypatch):
    from in_process import swept
    from refits import fused_scores

    from features.recipes import encoders
    from sweeps.model import load_model

    name, out = models["whisper"], manifest.parent / "out"
    # A window has the say of one member, which its blocks share.
    members = {f"{name}@0-2": ([0, 1, 2], None), f"{name}@3&{name}@1-2": ([3, 1, 2], [2, 1, 1])}
    spec = {"features": list(members), "models": {"model": "ridge", "C": 0.1}, "ensemble": 2}
    swept(out, corpora={"c": str(manifest)}, normalisation="train", **spec)
    corpus = load(manifest)
    labels, rows = corpus.rows["label"].to_numpy(str), np.ones(len(corpus.rows), bool)
    blocks = np.split(cache.raw_features(corpus, name).astype(float), 4, axis=1)
    expected = [
        fused_scores(
            [blocks[at] for at in own], labels, rows, rows, 0.1, shares=w and np.divide(w, 4)
        )
        for own, w in members.values()
    ]
    model, passes, real = load_model(out / "models/c"), [], encoders.pooled
    monkeypatch.setattr(encoders, "pooled", lambda *given: passes.append(1) or real(*given))
    found = model.predict([manifest.parent / file for file in corpus.rows["file"][:3]])
    np.testing.assert_allclose(found.filter(like="score_"), np.mean(expected, 0)[:3], atol=0.01)
    assert len(passes) == 1
