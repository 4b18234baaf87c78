"""Faults, dealt to real launches. Afterwards the results are those of an undisturbed run."""

import fcntl
import json
import os
import random
import shutil
import signal
import subprocess
import termios
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
import soundfile

from features.synthetic import PATTERN, synthetic_folder
from tests.sweeps.cluster.launches import (
    MODEL,
    assert_undisturbed,
    finish,
    launch_command,
    launched,
    started,
    stored,
    write_spec,
)
from tests.sweeps.tracking.processes import free_port, wait_until
from tests.sweeps.tracking.toy_sweep import assert_mirrors, runs_of

slow = pytest.mark.slow


def assert_no_winner(out):
    assert not [name for name in ("results.csv", "winners.json") if (out / name).exists()]


def assert_stopped(launch, number):
    assert launch.status(30) == 128 + number, launch.output
    assert "the same command goes on" in launch.output
    wait_until(lambda: not launch.members(), 30)


def scratch_of(launch):
    (driver,) = launch.wait_for(lambda: launch.named("sweeps.cluster.child")[:1])
    return Path(driver.environ()["HOME"])


@slow
def test_a_second_launch_in_the_folder_is_refused_and_a_dead_worker_is_replaced(
    spec, undisturbed, tmp_path
):
    with launched(spec, tmp_path) as launch:
        launch.wait_for(launch.computing)[0].kill()
        launch.process.send_signal(signal.SIGSTOP)
        with launched(spec, tmp_path) as second:
            assert second.status() == 2
            assert "Another launch is running" in second.output
        launch.process.send_signal(signal.SIGCONT)
        assert launch.status() == 0
        assert "raylet" not in launch.output
    assert_undisturbed(tmp_path, undisturbed)


@slow
def test_kills_at_any_moment_lose_and_double_nothing(spec, undisturbed, tmp_path):
    moments, kept, total = random.Random(0), {}, len(stored(undisturbed))
    for kill in range(6):
        with launched(spec, tmp_path) as launch:
            if kill % 3 == 0:  # as it starts
                time.sleep(moments.uniform(0.5, 5))
            elif len(kept) < total:  # as it computes, and in the end as it has just finished
                wanted = min(max(len(kept) + 1, total * kill // 4), total)
                launch.wait_for(lambda: len(stored(tmp_path)) >= wanted)  # noqa: B023
                time.sleep(moments.uniform(0, 0.2))
            else:  # as it writes the report and fills MLflow
                time.sleep(moments.uniform(1, 3))
            launch.process.kill()
            assert launch.status() in (-signal.SIGKILL, 0)
            wait_until(lambda: not launch.members(), 90)
        assert stored(tmp_path).items() >= kept.items()
        kept = stored(tmp_path)
    finish(spec, tmp_path)
    assert stored(tmp_path).items() >= kept.items()
    assert_undisturbed(tmp_path, undisturbed)


def to_the_group(launch, number):
    os.killpg(launch.process.pid, number)


def to_the_launch(launch, number):
    launch.process.send_signal(number)


def to_the_launch_last(launch, number):
    launch.wait_for(launch.computing)[0].suspend()  # or the sweep might finish meanwhile
    launch.signal_all(number, but=launch.process.pid)
    time.sleep(2)
    to_the_launch(launch, number)


def to_a_launch_whose_ray_hangs(launch, number):
    launch.signal_all(signal.SIGSTOP, but=launch.process.pid)
    to_the_launch(launch, number)


@slow
def test_signals_stop_everything_and_keep_what_is_finished(spec, undisturbed, tmp_path):
    kept = {}
    # A terminal signals a group at once, a scheduler each process in turn, and `kill` only one.
    for number, send in [
        (signal.SIGINT, to_the_group),
        (signal.SIGTERM, to_the_launch_last),
        (signal.SIGTERM, to_a_launch_whose_ray_hangs),
    ]:
        with launched(spec, tmp_path) as launch:
            scratch = scratch_of(launch)
            launch.wait_for(lambda: len(stored(tmp_path)) > len(kept))  # noqa: B023
            kept = stored(tmp_path)
            send(launch, number)
            assert_stopped(launch, number)
        assert not scratch.exists()
        assert_no_winner(tmp_path)
    finish(spec, tmp_path)
    assert stored(tmp_path).items() >= kept.items()
    assert_undisturbed(tmp_path, undisturbed)


@slow
@pytest.mark.parametrize("newest", ["gcs_server --", "raylet --"])
def test_a_signal_while_ray_starts(spec, tmp_path, newest):
    with launched(spec, tmp_path) as launch:
        scratch = scratch_of(launch)
        launch.wait_for(lambda: launch.named(newest))
        to_the_group(launch, signal.SIGINT)
        assert_stopped(launch, signal.SIGINT)
    assert not scratch.exists()


@slow
def test_a_closed_terminal_leaves_nothing_behind(spec, tmp_path):
    window, terminal = os.openpty()
    os.set_blocking(window, False)

    def is_computing():
        with suppress(BlockingIOError):
            os.read(window, 1 << 16)
        return launch.computing()

    def adopt_terminal():
        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)

    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with launched(spec, tmp_path, preexec_fn=adopt_terminal, **streams) as launch:
        os.close(terminal)
        launch.wait_for(is_computing)
        scratch = scratch_of(launch)
        os.close(window)
        assert launch.status(30) == 128 + signal.SIGHUP
        wait_until(lambda: not launch.members(), 30)
    assert not scratch.exists()


@slow
def test_under_nohup_and_a_limit_on_address_space_a_launch_finishes(spec, undisturbed, tmp_path):
    limited = ["sh", "-c", 'ulimit -v 3000000 && exec nohup "$@"', "sh"]
    with started([*limited, *launch_command(spec, "--out", tmp_path)]) as launch:
        launch.wait_for(launch.computing)
        to_the_group(launch, signal.SIGHUP)
        assert launch.status() == 0, launch.output
    assert_undisturbed(tmp_path, undisturbed)


@slow
def test_a_lost_head_ends_the_launch_with_a_message(spec, tmp_path):
    with launched(spec, tmp_path) as launch:
        kept, scratch = launch.wait_for(lambda: stored(tmp_path)), scratch_of(launch)
        launch.named("gcs_server --")[0].kill()
        assert launch.status() == 2
        assert "Ray's head is gone" in launch.output
        wait_until(lambda: not launch.members(), 30)
    assert not scratch.exists()
    assert stored(tmp_path).items() >= kept.items()
    assert_no_winner(tmp_path)


@slow
def test_tasks_that_run_out_of_memory_are_named(tmp_path):
    spec = write_spec(tmp_path, models=[{"model": "elm", "n_h": 40}])
    # Ray's own monitor kills every task, as if the machine were full.
    scarce = os.environ | {"RAY_memory_usage_threshold": "0.001"}
    with launched(spec, tmp_path, env=scarce) as launch:
        assert launch.status() == 2
        assert "out of memory" in launch.output
    assert_no_winner(tmp_path)


@pytest.fixture
def small_disk(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", tmp_path]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@slow
def test_a_full_disk_stops_the_sweep_and_loses_nothing(spec, undisturbed, small_disk):
    out, filler = small_disk / "out", small_disk / "filler"
    with launched(spec, out) as launch:
        kept = launch.wait_for(lambda: stored(out))
        while launch.process.poll() is None:
            with suppress(OSError), filler.open("ab", buffering=0) as file:
                file.write(bytes(64 << 20))
            time.sleep(0.05)
        assert launch.status() == 2
        assert "The disk is full" in launch.output
    assert_no_winner(out)
    filler.unlink()
    finish(spec, out)
    assert stored(out).items() >= kept.items()
    assert_undisturbed(out, undisturbed)


@slow
def test_truncated_files_are_made_again(spec, undisturbed, tmp_path):
    out = shutil.copytree(undisturbed, tmp_path / "out")
    first, *others = stored(out)
    kept = {path: stored(out)[path] for path in others}
    for path in (first, out / "store/sweep.json"):
        os.truncate(path, path.stat().st_size // 2)
    os.truncate(out / "results.csv", 0)  # Half of it would count as the user's edit.
    assert "1 damaged file" in finish(spec, out)
    assert stored(out).items() >= kept.items()
    assert_undisturbed(out, undisturbed)


@slow
def test_two_launches_share_a_cold_cache_and_a_third_finds_it_truncated(tmp_path, monkeypatch):
    monkeypatch.setenv("ELM_SWEEPS_CACHE", str(cache := tmp_path / "cache"))
    spec = write_spec(tmp_path, corpora={}, models=[{"model": "ridge"}])
    with launched(spec, tmp_path / "a") as first, launched(spec, tmp_path / "b") as second:
        assert (first.status(), second.status()) == (0, 0), first.output + second.output
    assert_undisturbed(tmp_path / "b", tmp_path / "a")
    files = list(cache.rglob("*.np[yz]"))
    assert files
    for path in files:
        os.truncate(path, path.stat().st_size // 2)
    finish(spec, tmp_path / "c")
    assert_undisturbed(tmp_path / "c", tmp_path / "a")


def test_a_tracking_server_that_is_down_stops_the_launch_before_it_computes(spec, tmp_path):
    uri = f"http://me:s3cret@127.0.0.1:{free_port()}"
    with launched(spec, tmp_path, "--tracking-uri", uri) as launch:
        assert launch.status() == 2
        assert "Cannot use MLflow at http://127.0.0.1:" in launch.output
        assert "s3cret" not in launch.output
    assert not stored(tmp_path)


@slow
def test_a_singular_configuration_is_reported_and_the_rest_finish(undisturbed, tmp_path):
    # Normalising by speaker leaves the rows linearly dependent.
    spec = write_spec(tmp_path, models=[MODEL, {"model": "ridge", "C": 1e30}])
    with launched(spec, tmp_path / "out") as launch:
        assert launch.status() == 3
        assert "toy ridge C=1e+30" in launch.output
    assert (tmp_path / "out/results.csv").read_text() == (undisturbed / "results.csv").read_text()
    (failed,) = json.loads((tmp_path / "out/winners.json").read_text())["toy"]["failed"]
    assert failed["C"] == 1e30


@slow
def test_results_of_another_spec_or_other_labels_or_audio_never_mix(tmp_path):
    audio, out = shutil.copytree(synthetic_folder(), tmp_path / "audio"), tmp_path / "out"
    corpus = {"path": str(audio), "pattern": PATTERN}
    first, *_, last = sorted(audio.rglob("*.wav"))
    settings = {"corpora": {"c": corpus}, "models": [{"model": "elm", "n_h": [20, 40, 80]}]}
    finish(write_spec(tmp_path, **settings), out)
    before = (out / "results.csv").read_text()

    def narrow_the_grid():
        settings["models"][0]["n_h"] = [20, 40]

    def merge_two_labels():
        classes = json.loads((out / "winners.json").read_text())["c"]["classes"]
        corpus["labels"] = {name: name for name in classes} | {classes[0]: classes[1]}

    def replace_a_recording():
        samples, rate = soundfile.read(last)
        soundfile.write(first, samples[::-1], rate)

    tables = [before]
    for change in (narrow_the_grid, merge_two_labels, replace_a_recording):
        change()
        assert "The earlier outputs are now in" in finish(write_spec(tmp_path, **settings), out)
        tables.append((out / "results.csv").read_text())
        assert_mirrors(out)
    assert len(set(tables)) == 4
    assert {path.read_text() for path in out.glob("earlier/*/results.csv")} == set(tables[:3])
    assert set(pd.read_csv(out / "results.csv")["n_h"]) == {20, 40}
    finish(tmp_path / "spec.yaml", tmp_path / "fresh")
    assert_undisturbed(out, tmp_path / "fresh")
    assert len(runs_of(out)) == 1 + 1 + 8 + 10
