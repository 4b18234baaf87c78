"""What a hub on loopback receives when an encoder is named."""

import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow  # Each download starts a process.
pytest.importorskip("torch")
pytest.importorskip("transformers")

COMMIT = "1" * 40
FILE_PATH = re.compile(rf"/lab/encoder/resolve/(main|{COMMIT})/(?P<filename>[\w.]+)")
# The client's user agent without telemetry, which adds torch's version and any coding agent.
PLAIN_USER_AGENT = re.compile(r"unknown/None; hf_hub/[\w.]+; python/[\w.]+")
CONFIG = {"model_type": "hubert", "num_hidden_layers": 2, "hidden_size": 16}


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.path, self.headers["User-Agent"]))
        match = FILE_PATH.fullmatch(self.path)
        file = self.server.directory / (match["filename"] if match else "absent")
        content = file.read_bytes() if file.is_file() else b""
        self.send_response(200 if file.is_file() else 404)
        if not file.is_file():
            self.send_header("X-Error-Code", "EntryNotFound" if match else "RepoNotFound")
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_POST = do_HEAD

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.directory, server.requests = tmp_path / "repository", []
        server.directory.mkdir()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def run_python(hub, hub_home, *arguments):
    """Run Python as a user who has not opted out of the hub's telemetry."""
    opt_outs = re.compile("HF_|TRANSFORMERS_|DO_NOT_TRACK|DISABLE_")
    environment = {name: value for name, value in os.environ.items() if not opt_outs.match(name)}
    environment |= {
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "HF_HOME": str(hub_home),
        "NO_PROXY": "127.0.0.1",
        "PYTHONPATH": str(Path(__file__).parents[3]),
    }
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def assert_only_plain_downloads(hub):
    assert any(path.endswith("/config.json") for path, _ in hub.requests)
    for path, user_agent in hub.requests:
        assert FILE_PATH.fullmatch(path), path
        assert PLAIN_USER_AGENT.fullmatch(user_agent), user_agent
    hub.requests.clear()


def test_download_sends_no_telemetry_if_the_client_was_imported_first(hub, tmp_path):
    (hub.directory / "config.json").write_text(json.dumps(CONFIG))
    (hub.directory / "preprocessor_config.json").write_text("{}")
    (hub.directory / "model.safetensors").write_text("not read by a recipe's name or key")
    script = """
import huggingface_hub.constants
from features.recipes import expand
print(expand("lab/encoder")[-1])
"""
    process = run_python(hub, tmp_path / "hub", "-c", script)
    assert process.stdout == "lab/encoder@2\n", process.stderr
    assert_only_plain_downloads(hub)
    assert run_python(hub, tmp_path / "hub", "-c", script).stdout == process.stdout
    assert hub.requests == []


def test_unknown_repository_is_reported_without_a_traceback(hub, tmp_path):
    arguments = ["synthetic", "--features", "lab/absent", "--out", tmp_path / "features.npz"]
    process = run_python(hub, tmp_path / "hub", "-m", "features.extract", *arguments)
    assert process.returncode == 2
    assert "could not be fetched" in process.stderr and "404" in process.stderr
    assert "Traceback" not in process.stderr


def test_sweep_predict_and_serving_send_no_telemetry(hub, manifest, tmp_path, monkeypatch):
    """With only pytorch_model.bin, transformers could also ask the hub for a conversion."""
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.HubertConfig(
        hidden_size=16, num_hidden_layers=2, num_attention_heads=2, conv_dim=[8] * 7
    )
    config.save_pretrained(hub.directory)
    torch.save(transformers.HubertModel(config).state_dict(), hub.directory / "pytorch_model.bin")
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(hub.directory)
    monkeypatch.setenv("ELM_SWEEPS_PRECISION", "bfloat16")
    out, recording = tmp_path / "out", tmp_path / "wav/ann_joy_0.wav"
    sweep_script = """
import sys, transformers
from sweeps import sweep
sweep(corpora={"c": sys.argv[1]}, features="lab/encoder@1", models="ridge", out=sys.argv[2])
"""
    serving_script = """
import sys, transformers, mlflow.pyfunc
mlflow.pyfunc.load_model(sys.argv[1]).predict({"audio": [open(sys.argv[2], "rb").read()]})
"""
    commands = {
        "sweep": ["-c", sweep_script, manifest, out],
        "predict": ["-m", "sweeps.predict", out / "models/c", recording],
        "serving": ["-c", serving_script, out / "models/c", recording],
    }
    for name, arguments in commands.items():
        process = run_python(hub, tmp_path / f"hub-{name}", *arguments)
        assert process.returncode == 0, process.stderr
        assert_only_plain_downloads(hub)
    for name in ("winners.json", "report.html"):
        assert "lab/encoder runs in bfloat16" in (out / name).read_text()
