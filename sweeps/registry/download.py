"""Fetching a saved model by its MLflow URI."""

import re
from pathlib import Path

from features.errors import InputError
from sweeps.registry.destination import Destination, quieten_mlflow

_REGISTERED = re.compile(r"models:/(?P<name>[^/@]+)(?:@(?P<alias>.+)|/(?P<version>\d+|latest))/?")


def download_model(uri: str, tracking: str | None, folder: Path) -> Path:
    """`tracking` is a tracking URI, or the output folder of a sweep that was tracked there."""
    if not tracking:
        raise InputError(
            f"Say where {uri} is with --tracking-uri or MLFLOW_TRACKING_URI: a server, a "
            "database, or the sweep's output folder."
        )
    is_folder = Path(tracking).is_dir()
    origin = Destination(Path(tracking)) if is_folder else Destination(Path(), tracking)
    quieten_mlflow()
    from mlflow.artifacts import download_artifacts

    try:
        client, source = origin.client(), uri
        if match := _REGISTERED.fullmatch(uri):  # download_artifacts asks the default registry.
            name, alias, version = match.groups()
            if alias:
                version = client.get_model_version_by_alias(name, alias).version
            elif version == "latest":
                found = client.get_registered_model(name).latest_versions
                version = max(int(each.version) for each in found)
            source = client.get_model_version_download_uri(name, str(version))
        place = client.tracking_uri
        return Path(download_artifacts(source, dst_path=str(folder), tracking_uri=place))
    except Exception as error:
        raise InputError(f"Cannot get {uri} from {origin.shown}: {origin.explain(error)}") from None
