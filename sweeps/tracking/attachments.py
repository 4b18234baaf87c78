"""A finished sweep's files and registered models."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote
from zipfile import ZIP_DEFLATED, ZipFile

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from sweeps.model.files import read_header
from sweeps.tracking.views import as_note

ALIAS = "champion"
_OWNER_TAG, _MODEL_TAG = "elm_sweeps.folder", "elm_sweeps.model"
_FILE_LINK = re.compile(r'<a [^>]*href="(?P<file>[^"#:]+)"[^>]*>(?P<text>.*?)</a>')
# MLflow shows a page in a frame where a link can neither reach a file nor scroll by itself.
_SCROLLING = """<!doctype html><script>onclick = event => {
  const to = event.target.closest('a[href^="#"]')?.getAttribute("href").slice(1);
  if (to) event.preventDefault(), document.getElementById(to).scrollIntoView();
}</script>"""


def attach_summary(client: MlflowClient, run_id: str, out: Path) -> None:
    """The full table, the winners and the report."""

    def embedded(link: re.Match[str]) -> str:
        """A link carries its table's text. A figure, which the page shows anyway, has no link."""
        file = out / link["file"]
        if file.suffix not in (".csv", ".tex") or file.parent == out or not file.is_file():
            return link["text"] if file.parent == out else ""
        text = quote(file.read_bytes())
        return f'<a href="data:text/plain;charset=utf-8,{text}">{link["text"]}</a>'

    for name in ("results.csv", "winners.json"):
        if (out / name).is_file():
            client.log_artifact(run_id, str(out / name))
    if (report := out / "report.html").is_file():
        page = _SCROLLING + _FILE_LINK.sub(embedded, report.read_text("utf-8"))
        client.log_text(run_id, page, report.name)


def attach_figures(client: MlflowClient, run_id: str, out: Path, files: Sequence[Path]) -> None:
    """The pictures one by one, and the rest in one archive, lest each sweep add dozens of files."""
    with tempfile.TemporaryDirectory() as scratch:
        with ZipFile(Path(scratch, "figures-and-tables.zip"), "w", ZIP_DEFLATED) as archive:
            for file in files:
                if file.suffix == ".png":
                    client.log_artifact(run_id, str(file), "figures")
                elif file.parent.resolve() != out.resolve():
                    archive.write(file, f"{file.parent.name}/{file.name}")
        client.log_artifacts(run_id, scratch)


def register(
    client: MlflowClient, run_id: str, corpus: str, folder: Path, owner: str | None
) -> ModelVersion:
    """Make a copy of the model in `folder` its corpus's champion.

    The files are copied even if the version exists, which repairs damaged ones.
    """
    header = read_header(folder)
    description = as_note(header["description"])[:5000]  # The most that MLflow's column holds.
    name = _claim_name(client, re.sub(r"[^\w.-]", "_", corpus), owner)
    versions = client.search_model_versions(f"run_id = '{run_id}'")
    same = [v for v in versions if v.name == name and v.tags.get(_MODEL_TAG) == header["id"]]
    path = f"model-{header['id'][:8]}"  # A later version cannot change an earlier one's files.
    client.log_artifacts(run_id, str(folder), path)
    if not same:
        source = f"{client.get_run(run_id).info.artifact_uri}/{path}"
        tags = {_MODEL_TAG: header["id"]}
        same = [client.create_model_version(name, source, run_id, tags, description=description)]
    client.update_registered_model(name, description)
    client.set_registered_model_alias(name, ALIAS, same[0].version)
    return same[0]


def _claim_name(client: MlflowClient, name: str, owner: str | None) -> str:
    """`name`, unless another output folder registered it: we never move their champion."""
    # Creating comes first, as a server without default permissions forbids reading a free name.
    try:
        client.create_registered_model(name, {_OWNER_TAG: owner} if owner else {})
        return name
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    if owner is None:
        return name
    try:
        if client.get_registered_model(name).tags.get(_OWNER_TAG) == owner:
            return name
    except MlflowException as error:
        if error.error_code != "PERMISSION_DENIED":
            raise
    return _claim_name(client, f"{name}-{owner[:6]}", owner)
