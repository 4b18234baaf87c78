"""Labelling one recording and many: through the command, in Python and through MLflow's server.

    python -m benchmarks.prediction MODEL RECORDINGS [N_FILES]

The WAV files under RECORDINGS are repeated up to N_FILES. Prediction keeps no cache, so a repeat
costs as much as a new file.
"""

import base64
import os
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import cycle, islice
from pathlib import Path

import requests

from sweeps.model import load_model

FILES_PER_REQUEST = 100


def seconds_of(function: Callable[[Sequence[Path]], object], files: Sequence[Path]) -> float:
    started = time.perf_counter()
    function(files)
    return time.perf_counter() - started


@contextmanager
def serving(model: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    line = ["mlflow", "models", "serve", "-m", str(model), "--env-manager=local", f"--port={port}"]
    environment = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true"}
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        line, env=environment, stdout=quiet, stderr=quiet, start_new_session=True
    ) as server:
        try:
            while server.poll() is None:
                with suppress(requests.ConnectionError):
                    requests.get(f"http://127.0.0.1:{port}/ping")
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/invocations"
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def main(model: Path, recordings: Path, n_files: int) -> None:
    many = list(islice(cycle(sorted(recordings.absolute().rglob("*.wav"))), n_files))

    def report(way: str, label: Callable[[Sequence[Path]], object], repeats: int) -> None:
        one = statistics.median(seconds_of(label, [file]) for file in many[:repeats])
        print(f"| {way} | {1000 * one:.0f} ms | {seconds_of(label, many):.1f} s |", flush=True)

    def by_command(files: Sequence[Path]) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            (manifest := Path(scratch, "files.csv")).write_text(
                "\n".join(["file", *map(str, files)])
            )
            given = manifest if len(files) > 1 else files[0]
            line = [sys.executable, "-m", "sweeps.predict", str(model), str(given)]
            subprocess.run(line, stdout=subprocess.DEVNULL, check=True)

    def by_server(files: Sequence[Path]) -> None:
        for first in range(0, len(files), FILES_PER_REQUEST):
            contents = map(Path.read_bytes, files[first : first + FILES_PER_REQUEST])
            records = [{"audio": base64.b64encode(content).decode()} for content in contents]
            requests.post(url, json={"dataframe_records": records}).raise_for_status()

    print(f"| Through | One file | {n_files:,} files |\n|---|--:|--:|")
    report("The command", by_command, 3)
    report("Python, with the model loaded", load_model(model).predict, 21)
    with serving(model) as url:
        report(f"The server, {FILES_PER_REQUEST} files a request", by_server, 21)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 10_000)
