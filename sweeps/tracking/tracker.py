"""The driver's end of tracking. It never imports MLflow: a courier process does."""

import json
import os
import pickle
import shlex
import subprocess
import sys
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

from elm_core.targets import Target
from features.errors import InputError
from features.files import atomic_write, content_key, hash_file
from sweeps.registry.database import is_readable
from sweeps.registry.destination import FORMAT, Destination
from sweeps.spec.config import Config
from sweeps.tracking.scores import Result, Scores
from sweeps.tracking.ui import listen, local_link


class Tracker:
    """Mirrors a sweep's results in MLflow, each run and point once, however often it is resumed.

    `identity` is any text that changes whenever a result could. Each identity in each output
    folder has its own experiment, so results of different specs or data never meet. `metrics`
    names, per corpus, the columns to draw as curves. The first ranks them, the highest on top.
    `targets` give them their titles and units.
    """

    link = ""
    """Where the curves are, once the tracker is entered."""

    def __init__(
        self,
        out: Path,
        name: str,
        identity: str,
        uri: str | None = None,
        metrics: Mapping[str, Sequence[str]] | None = None,
        targets: Mapping[str, Target] | None = None,
    ) -> None:
        self._destination = place = Destination(out, uri)
        place.check_folder()
        self._name = name
        self._corpora = {
            corpus: Scores.of(names, (targets or {}).get(corpus))
            for corpus, names in (metrics or {}).items()
        }
        self._shown_uri = place.shown if uri else None
        # A user's database holds our files' paths, which we may not correct after a move.
        files_at = str(place.artifacts) if uri and not place.is_server else None
        self._sweep = content_key(FORMAT, name, identity, files_at)

    @property
    def up_to_date(self) -> bool:
        """Whether this sweep was delivered in full to this address, and is intact locally."""
        state = self._destination.state()
        if (state.get("sweep"), state.get("uri")) != (self._sweep, self._shown_uri):
            return False
        if "model_hashes" not in state:
            return False
        for name, expected_hash in state["model_hashes"].items():
            path = self._destination.artifacts / name
            if not path.is_file() or hash_file(path) != expected_hash:
                return False
        return bool(self._shown_uri or is_readable(self._destination.database))

    def __enter__(self) -> Self:
        place, earlier = self._destination, self._destination.state()
        place.folder.mkdir(parents=True, exist_ok=True)
        (place.folder / "lock").touch()
        owner = earlier.get("owner", uuid.uuid4().hex)
        experiment = f"{self._name[:200]} {content_key(owner, self._sweep)[:8]}"
        self._state: dict[str, Any] = {"format": FORMAT, "owner": owner, "sweep": self._sweep}
        has_database = place.uri is None or place.database.exists()
        self._save_state(uri=self._shown_uri, experiment=experiment, database=has_database)

        with ExitStack() as stack:
            listener = None if place.is_server else stack.enter_context(listen())
            self.link = local_link(listener) if listener else ""
            self._courier = subprocess.Popen(
                [sys.executable, "-P", "-m", "sweeps.tracking.courier"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,  # MLflow's own messages may quote the URI.
                pass_fds=[listener.fileno()] if listener else [],
                env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)},
            )
            job = {"out": place.out.resolve(), "uri": place.uri, "corpora": self._corpora}
            self._send(self._state | job | {"listener": listener and listener.fileno()})
        if place.uri is not None:
            with ExitStack() as on_error:
                on_error.push(self)
                self._await_connection()
                on_error.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._courier.communicate(timeout=4)  # The end of its input stops the courier.
        except subprocess.TimeoutExpired:
            self._courier.kill()
            self._courier.wait()

    def log(self, config: Config, row: Mapping[str, Any], provisional: bool = False) -> None:
        """Queue a row of results.csv. A provisional row is the mean of the repeats so far."""
        self._send(Result.of(config, row, provisional))

    def finish(
        self,
        winners: Mapping[str, Mapping[str, Any]],
        files: Mapping[str, Sequence[Path]],
        models: Mapping[str, Path],
    ) -> str | None:
        """Wait until MLflow has everything. If it cannot, returns a warning for the user."""
        self._send({"winners": dict(winners), "files": dict(files), "models": dict(models)})
        reply = self._receive("models")
        if "error" in reply:
            return (
                f"MLflow at {self._destination.shown} does not have all results yet: "
                f"{reply['error']}\n"
                "They are safe in the output folder. Run the same command again to send the rest."
            )
        model_hashes = self._hash_model_files(reply["model_sources"].values())
        self._save_state(models=reply["models"], model_hashes=model_hashes)
        return None

    def closing_lines(self) -> list[str]:
        """How to reach the curves and the models after the sweep."""
        place, state = self._destination, self._destination.state()
        if place.is_server:
            link = place.shown + state.get("page", "")
        else:
            link = f"python -m sweeps.dashboard {shlex.quote(str(place.out))}"
            link += " --tracking-uri URI" if place.uri else ""
        return [f"MLflow: {link}", *(f"Registered: {uri}" for uri in state.get("models", ()))]

    def _hash_model_files(self, source_uris: Iterable[str]) -> dict[str, str]:
        """Hash the files of the models under mlflow/artifacts, keyed by their paths within it."""
        artifacts, hashes = self._destination.artifacts, {}
        prefix = f"{artifacts.as_uri()}/"
        for uri in (uri for uri in source_uris if uri.startswith(prefix)):
            directory = artifacts / unquote(uri.removeprefix(prefix))
            for path in filter(Path.is_file, sorted(directory.rglob("*"))):
                hashes[path.relative_to(artifacts).as_posix()] = hash_file(path)
        return hashes

    def _await_connection(self) -> None:
        place, reply = self._destination, self._receive("page")
        if "error" in reply:
            advice = (
                "Check the address, that the server is up, and your login "
                "(MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD). "
            )
            raise InputError(
                f"Cannot use MLflow at {place.shown}: {reply['error']}\n"
                f"{advice if place.is_server else ''}"
                "Without --tracking-uri, runs go to the output folder."
            )
        self._save_state(**reply)
        self.link = self.link or place.shown + reply["page"]

    def _send(self, message: object) -> None:
        assert self._courier.stdin
        with suppress(BrokenPipeError):  # The courier has ended, and its last reply says why.
            self._courier.stdin.write(pickle.dumps(message))
            self._courier.stdin.flush()

    def _receive(self, wanted: str) -> dict[str, Any]:
        for line in self._courier.stdout or ():
            reply: dict[str, Any] = json.loads(line)
            if wanted in reply or "error" in reply:
                return reply
        return {"error": f"the process that writes to it ended (status {self._courier.wait()})"}

    def _save_state(self, **facts: object) -> None:
        self._state |= facts
        with atomic_write(self._destination.folder / "state.json") as partial:
            partial.write_text(json.dumps(self._state, indent=1))
