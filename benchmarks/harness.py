"""Timing our commands, and sampling the peers that are too slow to run whole."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import psutil
import yaml
from scipy.interpolate import RegularGridInterpolator
from threadpoolctl import threadpool_limits

from features.errors import InputError
from features.parallel import local_mapper
from features.representation import extract
from sweeps.engine.loading import load_datasets
from sweeps.engine.study import Study, study_of
from sweeps.engine.tasks import Problem
from sweeps.results.store import Store
from sweeps.spec.loading import load_spec

CORES = joblib.cpu_count()


@dataclass(frozen=True)
class Ratio:
    work: str
    peer: str
    our_seconds: float
    peer_seconds: float
    target: float | None
    protocol: str = ""


@dataclass(frozen=True)
class Figure:
    what: str
    value: str


@dataclass(frozen=True)
class Run:
    seconds: float
    output: str
    driver: float
    largest_process: float
    all_processes: float

    @property
    def memory(self) -> str:
        largest, total = self.largest_process / 1e9, self.all_processes / 1e9
        return f"{largest:.1f} GB in the largest process, {total:.1f} GB in all"


@dataclass(frozen=True)
class Bench:
    """`paths` has the folder of each option that was given. `runs` are the launches so far."""

    paths: dict[str, Path]
    scratch: Path
    runs: dict[str, Run] = field(default_factory=dict)

    def path(self, option: str) -> str:
        if option not in self.paths:
            raise InputError(f"This part needs --{option}.")
        return str(self.paths[option])

    @property
    def corpora(self) -> dict[str, Any]:
        return {"emodb": {"path": self.path("emodb"), "subset": "natural"}}

    @cached_property
    def problem(self) -> Problem:
        """EMO-DB's natural subset, speaker-normalised."""
        return self.study({"corpora": self.corpora}).main.problem("openear")

    def study(self, spec: dict[str, Any]) -> Study:
        """Of the spec's one corpus. Its features are then cached, so no timed run pays for them."""
        (dataset,) = load_datasets(load_spec(spec))
        extract(list(dataset.representations.values()), local_mapper, None)
        return study_of(dataset, Store(self.scratch / "unused"))

    def table(self, name: str, X: Any, labels: Any, speakers: Any) -> str:
        """The path of a corpus of these vectors."""
        path = self.scratch / f"{name}.npz"
        np.savez(path, X=X, label=np.asarray(labels, str), speaker=np.asarray(speakers, str))
        return str(path)

    def spec_file(self, name: str, spec: dict[str, Any]) -> Path:
        if "corpora" not in spec:
            spec, _ = {"corpora": self.corpora, **spec}, self.problem
        path = self.scratch / f"{name}.yaml"
        path.write_text(yaml.safe_dump(spec))
        return path

    def launch(self, name: str, spec: dict[str, Any], *options: str, watch: bool = False) -> Run:
        """The whole command, into a folder of this name. Watching the memory costs some time."""
        arguments = self.spec_file(name, spec), "--out", self.scratch / name, *options
        self.runs[name] = command("sweeps.launch", *arguments, watch=watch)
        return self.runs[name]

    def launch_release(self, name: str, out: str) -> Run:
        """Release 0.1.0 on the spec of our launch of this name, into the folder `out`."""
        arguments = self.scratch / f"{name}.yaml", "--out", self.scratch / out
        release = self.path("release")
        command("sweeps.launch", *arguments, "--dry-run", cwd=release)  # It has its own checks.
        return command("sweeps.launch", *arguments, cwd=release)

    def nested(self, name: str) -> float:
        """The nested pooled UA, in percent, of the launch of this name."""
        (winner,) = json.loads((self.scratch / name / "winners.json").read_bytes()).values()
        return float(100 * winner["nested"]["ua_pooled"])


def command(module: str, *arguments: object, watch: bool = False, cwd: str | None = None) -> Run:
    """With `cwd`, the checkout in that folder runs in place of this one."""
    started, driver, largest, total = time.perf_counter(), 0.0, 0.0, 0.0
    line = [sys.executable, "-m", module, *map(str, arguments)]
    environment = os.environ | ({"PYTHONPATH": cwd} if cwd else {})
    with psutil.Popen(line, stdout=subprocess.PIPE, text=True, cwd=cwd, env=environment) as process:
        while watch and process.poll() is None:
            with suppress(psutil.Error):
                sizes = [p.memory_full_info() for p in [process, *process.children(True)]]
                driver = max(driver, sizes[0].rss)
                largest = max(largest, *(size.rss for size in sizes))
                total = max(total, sum(size.pss for size in sizes))
            time.sleep(1)
        output = process.communicate()[0]
    if process.returncode:
        raise RuntimeError(f"{line} failed:\n{output}")
    return Run(time.perf_counter() - started, output, driver, largest, total)


def seconds_of(function: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def best_of(count: int, function: Callable[[], object]) -> float:
    """The shortest time, with one thread or with all, whichever suits the function."""
    times = []
    for threads in (1, CORES):
        with threadpool_limits(threads):
            times += [seconds_of(function) for _ in range(count)]
    return min(times)


def _on_one_core(
    function: Callable[..., object], warm_up: tuple[Any, ...], *arguments: Any
) -> float:
    with threadpool_limits(1):
        function(*warm_up)
    with threadpool_limits(1):  # again, for the libraries that the warm-up loaded
        return seconds_of(function, *arguments)


def side_by_side(
    function: Callable[..., object], calls: Iterable[tuple[Any, ...]], warm_up: tuple[Any, ...]
) -> list[float]:
    """The seconds of each call, with one single-threaded process on each core.

    For many independent fits, that is the best use of the cores.
    """
    with ProcessPoolExecutor(CORES, get_context("spawn")) as pool:
        running = [pool.submit(_on_one_core, function, warm_up, *call) for call in calls]
        return [future.result() for future in running]


def interpolated(
    function: Callable[..., object],
    data: tuple[Any, ...],
    samples: Sequence[Sequence[int]],
    grid: Sequence[Sequence[int]],
) -> float:
    """Wall seconds on all cores for `function(*data, widths)` at every point of `grid`.

    It is timed at each combination of `samples`, one list a layer, with power laws in between
    and beyond.
    """
    points = np.stack(np.meshgrid(*samples, indexing="ij"), axis=-1).reshape(-1, len(samples))
    calls = [(*data, tuple(widths)) for widths in points.tolist()[::-1]]
    times = side_by_side(function, calls, (*data, (10,) * len(samples)))[::-1]
    logs = np.log(times).reshape([len(values) for values in samples])
    curve = RegularGridInterpolator(
        [np.log(values) for values in samples], logs, bounds_error=False, fill_value=None
    )
    return float(np.exp(curve(np.log(grid))).sum()) / CORES


def synthetic(
    shares: Sequence[int], n_rows: int, n_speakers: int, n_features: int = 6552
) -> tuple[Any, Any, Any]:
    """Classes in these proportions, and speakers of unequal sizes, each with a voice of their own.

    As in acoustic features, the k-th strongest direction has a variance of about 1/k, and only the
    stronger directions tell the classes apart.
    """
    rng, rank = np.random.default_rng(0), min(n_features, 1000)
    labels = rng.choice(len(shares), n_rows, p=np.divide(shares, sum(shares)))
    sizes = rng.uniform(0.5, 1.5, n_speakers)
    speakers = np.sort(rng.choice(n_speakers, n_rows, p=sizes / sizes.sum()))
    classes = 0.2 * rng.standard_normal((len(shares), rank), np.float32) * (np.arange(rank) < 100)
    voices = 0.5 * rng.standard_normal((n_speakers, rank), np.float32)
    latent = rng.standard_normal((n_rows, rank), np.float32) + classes[labels] + voices[speakers]
    mixture = rng.normal(size=(rank, n_features)) / np.sqrt(np.arange(1, rank + 1))[:, None] / 3
    X = latent.astype(np.float32) @ mixture.astype(np.float32)
    X += 0.3 * rng.standard_normal(X.shape, np.float32)
    return X, labels, speakers
