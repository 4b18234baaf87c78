"""Where a sweep is tracked, and the settings under which we let MLflow run."""

import os
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from pydantic import BaseModel

from features.errors import InputError, some
from features.files import read_json

if TYPE_CHECKING:
    from mlflow import MlflowClient

FORMAT = 2
_SECRET_VARIABLES = ("MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN", "PGPASSWORD")
# The login runs up to the last @, as people do not escape their passwords.
_URI = re.compile(r"(?P<scheme>[\w+-]+://)(?:(?P<login>.*)@)?(?P<place>[^?]*)(?P<query>.*)", re.S)


class _State(BaseModel, extra="allow", protected_namespaces=()):
    """The schema of state.json. Keys are added as a launch proceeds."""

    format: int
    owner: str
    sweep: str
    models: list[str] = []
    model_hashes: dict[str, str] = {}


def quieten_mlflow() -> None:
    """Call before MLflow is imported: no telemetry, no downloads, no minutes of retrying."""
    os.environ.pop("_MLFLOW_TESTING_TELEMETRY", None)  # It would override the next setting.
    os.environ.update(
        MLFLOW_DISABLE_TELEMETRY="true",
        MLFLOW_MODEL_CATALOG_URI="",
        MLFLOW_DISABLE_AGENT_HINT="true",
        MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="false",
        MLFLOW_ENABLE_ASYNC_LOGGING="false",
        MLFLOW_LOGGING_LEVEL="CRITICAL",
        # A repeated request could create a run twice. We retry ourselves, after looking.
        MLFLOW_HTTP_REQUEST_MAX_RETRIES="0",
    )
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "15")
    os.environ.setdefault("PGCONNECT_TIMEOUT", "5")


@dataclass(frozen=True, repr=False)
class Destination:
    """The SQLite database in a sweep's output folder, or else the user's `uri`."""

    out: Path
    uri: str | None = None

    def __post_init__(self) -> None:
        if self.uri is not None and (not self._parts or self.uri.startswith("file:")):
            raise InputError(
                "--tracking-uri must name an MLflow server, such as http://HOST:5000, or a "
                "database, such as sqlite:///PATH. Without it, runs go to the output folder."
            )

    @property
    def folder(self) -> Path:
        return self.out.resolve() / "mlflow"

    @property
    def database(self) -> Path:
        return self.folder / "mlflow.db"

    @property
    def artifacts(self) -> Path:
        return self.folder / "artifacts"

    @property
    def is_server(self) -> bool:
        return self.uri is not None and self.uri.lower().startswith(("http://", "https://"))

    @property
    def shown(self) -> str:
        """The address without credentials, fit for messages and files."""
        if self.uri is None or self.uri.startswith("sqlite:"):
            return self.uri or str(self.database)
        return self._parts["scheme"].lower() + self._parts["place"].rstrip("/")

    def state(self) -> dict[str, Any]:
        """What the latest launch in this folder sent, and where. Empty if that is not known."""
        state = read_json(self.folder / "state.json", _State)
        if state is None:
            return {}
        if state.format > FORMAT:
            raise InputError(f"A later elm-sweeps wrote {self.folder}. Upgrade it to go on.")
        return state.model_dump(exclude_unset=True)

    def check_folder(self) -> None:
        """Refuse an mlflow/ folder, or a database in it, that no sweep made."""
        if self.folder.is_file():
            raise InputError(f"{self.folder} is a file of yours. Use another output folder.")
        names = sorted(path.name for path in self.folder.glob("[!.]*"))
        if state := self.state():
            # Sweeps that only ever went to a server have made no database here.
            foreign = [] if state.get("database", True) else [n for n in names if n == "mlflow.db"]
        else:  # Users may delete state.json, to have a sweep sent again. Our lock remains.
            ours = all(re.fullmatch(r"lock|artifacts|state\.json|mlflow\..*", n) for n in names)
            foreign = [] if ours and "lock" in names else names
        if foreign:
            raise InputError(
                f"{self.folder} has {some(foreign)}, which no sweep made, so it is left alone. "
                "Use another output folder. To reach a database of your own from there, give it "
                "as --tracking-uri sqlite:///PATH."
            )

    def client(self, create: bool = False) -> "MlflowClient":
        """A client that finds the database fit for it. Only `create` makes a missing one."""
        from mlflow import MlflowClient

        from sweeps.registry import database

        if self.uri is None:
            self.check_folder()
            return database.open_own(self.database, self.artifacts, create)
        if self.is_server:
            uri = self.shown
            if login := self._parts["login"]:
                user, _, password = login.partition(":")
                os.environ["MLFLOW_TRACKING_USERNAME"] = unquote(user)
                os.environ["MLFLOW_TRACKING_PASSWORD"] = unquote(password)
            return MlflowClient(uri, registry_uri=uri)
        # SQLAlchemy's default driver depends on its version. Our `postgres` extra has this one.
        driver = "postgresql+psycopg2:" if find_spec("psycopg2") else "postgresql:"
        return database.open_theirs(re.sub("^postgres(ql)?:", driver, self.uri), create)

    def explain(self, error: BaseException) -> str:
        """The root of an error in one line, without credentials."""
        text, cause = str(error), error.__cause__ or error.__context__
        while cause:
            text = str(cause) if isinstance(cause, OSError) else text
            cause = cause.__cause__ or cause.__context__
        password = self._parts.get("login", "").partition(":")[2]
        secrets = [os.environ.get(name, "") for name in _SECRET_VARIABLES]
        secrets += [password, unquote(password)]
        secrets += re.findall("=([^&]+)", self._parts.get("query", ""))
        secrets += password.split("@")  # A driver may take the rest for the host's name.
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            text = text.replace(secret, "***")
        return " ".join(text.split())[:400]

    @property
    def _parts(self) -> dict[str, str]:
        match = _URI.match(self.uri or "")
        return match.groupdict("") if match else {}
