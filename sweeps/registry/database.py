"""Opening a database safely.

Left to itself, MLflow migrates an older database in place, for good, and breaks a new one that
two processes open at once. So we read a database's revision before MLflow sees it.
"""

import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from features.errors import InputError
from features.files import atomic_write

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from sqlalchemy import Connection


def is_readable(database: Path) -> bool:
    """Return False for a missing, empty, truncated or corrupt file."""
    if not database.is_file():
        return False
    with closing(sqlite3.connect(database, timeout=60)) as connection:
        try:
            (has_schema,) = connection.execute("PRAGMA schema_version").fetchone()
            (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
            return bool(has_schema and verdict == "ok")
        except sqlite3.OperationalError:
            raise  # Locked or out of reach, which is not damaged.
        except sqlite3.DatabaseError:
            return False


def open_own(database: Path, artifacts: Path, create: bool) -> "MlflowClient":
    """An output folder's database, which we may rebuild, upgrade and point to its new place."""
    if not is_readable(database):
        if not create:
            raise InputError("It is missing or damaged. The sweep's command rebuilds it.")
        if database.exists():
            database.replace(database.with_suffix(".damaged"))
        Path(f"{database}-journal").unlink(missing_ok=True)
        _create(database)
    with _connect(_uri(database)) as connection:
        revision = _revision(connection)
    if revision in _known_revisions()[1:]:
        _upgrade(database, database.with_suffix(f".{revision}.db"))
    client = open_theirs(_uri(database), create=False)
    _relocate(client, database, artifacts.as_uri())
    return client


def open_theirs(uri: str, create: bool) -> "MlflowClient":
    """A database that others may use too, whose schema is therefore never changed."""
    from mlflow import MlflowClient
    from sqlalchemy import func, inspect, make_url, select

    url = make_url(uri)
    if url.get_backend_name() == "sqlite" and _is_empty(file := Path(url.database or "")):
        if not create:
            raise InputError("There is no such database.")
        _create(file)
    with _connect(uri) as connection:
        if url.get_backend_name() == "postgresql":  # Of two first users, one waits here.
            connection.execute(select(func.pg_advisory_xact_lock(int.from_bytes(b"mlflow"))))
        revision, (current, *older) = _revision(connection), _known_revisions()
        is_new = revision is None and not inspect(connection).has_table("experiments")
        if revision == current or (is_new and create):
            return MlflowClient(uri, registry_uri=uri)
    if is_new:
        raise InputError("It is no MLflow database.")
    if revision is None or revision in older:
        raise InputError(
            "An older MLflow made it, and could not open it once this one had, so it is "
            "unchanged. Give the address of its server, or, if all its users agree, back it up "
            "and run `mlflow db upgrade URI`."
        )
    raise InputError("A newer MLflow made it. Upgrade yours: pip install --upgrade mlflow")


def _uri(database: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(database)).render_as_string()


def _connect(uri: str) -> "Connection":
    """One attempt, where MLflow would try for two minutes."""
    from sqlalchemy import NullPool, create_engine

    try:
        return create_engine(uri, poolclass=NullPool).connect()
    except ImportError as error:
        raise InputError(f"{error}. For PostgreSQL: pip install '.[postgres]'") from None


def _revision(connection: "Connection") -> str | None:
    from alembic.migration import MigrationContext

    return MigrationContext.configure(connection).get_current_revision()


@cache
def _known_revisions() -> list[str]:
    """The installed MLflow's revision, then all earlier ones."""
    from alembic.script import ScriptDirectory

    scripts = ScriptDirectory(str(files("mlflow.store.db_migrations")))
    return [script.revision for script in scripts.walk_revisions()]


def _is_empty(file: Path) -> bool:
    return not file.exists() or not file.stat().st_size


def _create(database: Path) -> None:
    """The file appears whole or not at all, and only the first of two launches makes it."""
    from mlflow import MlflowClient

    with FileLock(f"{database}.lock"):
        if _is_empty(database):
            with atomic_write(database) as partial:
                MlflowClient(_uri(partial))


def _upgrade(database: Path, backup: Path) -> None:
    """Upgrade a copy, as a migration that fails midway leaves a database that nothing opens."""
    with FileLock(f"{database}.lock"), closing(sqlite3.connect(database, timeout=60)) as source:
        if not backup.exists():
            with atomic_write(backup) as partial:
                source.execute("VACUUM INTO ?", (str(partial),))
        with atomic_write(database) as partial:
            source.execute("VACUUM INTO ?", (str(partial),))
            command = [sys.executable, "-P", "-m", "mlflow", "db", "upgrade", _uri(partial)]
            if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
                raise InputError(f"It is unchanged, as its upgrade failed: {done.stderr[-300:]}")


def _relocate(client: "MlflowClient", database: Path, new: str) -> None:
    """Follow an output folder that was moved or copied.

    This is our only SQL on MLflow's tables. MLflow stores its files' absolute paths and has no
    call that changes them, and copying runs through its client would give them new ids.
    """
    from mlflow.entities import ViewType

    places = {found.artifact_location for found in client.search_experiments(ViewType.ALL)}
    for old in set(filter(re.compile("file:.*/mlflow/artifacts").fullmatch, places)) - {new}:
        with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
            for table, column in (
                ("experiments", "artifact_location"),
                ("runs", "artifact_uri"),
                ("model_versions", "source"),
                ("model_versions", "storage_location"),
            ):
                statement = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
                connection.execute(statement, (old, new))
