"""`python -m sweeps.dashboard DIR`: the MLflow UI on a sweep."""

import errno
import signal
from pathlib import Path
from typing import Annotated

import typer

from features.command import run
from features.errors import InputError
from sweeps.registry.destination import Destination, quieten_mlflow
from sweeps.tracking import ui, views


def main(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A sweep's output folder.")],
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="On 127.0.0.1. Default: the first free from 5000."),
    ] = None,
    tracking_uri: Annotated[
        str | None, typer.Option(help="The database, if the sweep was sent to one of your own.")
    ] = None,
) -> None:
    """Serve the MLflow UI on a sweep, running or finished, until Ctrl-C."""
    place = Destination(folder, tracking_uri)
    state = place.state()
    if not state:
        raise InputError(f"{folder} holds no sweep. Give the folder that was a launch's --out.")
    sent_to = Destination(folder, state["uri"])
    if sent_to.is_server and state.keys() & {"page", "experiment_id"}:
        page = state.get("page") or views.charts_address(state["experiment_id"])
        print(f"This sweep is on a server: {sent_to.shown}{page}")
        return
    if state["uri"] and (place.shown != sent_to.shown or place.is_server):
        raise InputError(
            f"The latest launch was sent to {sent_to.shown}. If that is a database, give it, with "
            "its login, as --tracking-uri. Or launch again without one: nothing is recomputed."
        )
    try:
        listener = ui.listen(port)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        raise InputError(f"Port {port} is in use. Give another --port, or none.") from None
    opened = _open(place, state["experiment"])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(f"MLflow: {ui.local_link(listener)}\nCtrl-C stops it.", flush=True)
    ui.serve(listener, lambda: opened)


def _open(place: Destination, name: str) -> tuple[str, str]:
    """The database's URI, and the page that shows the experiment."""
    quieten_mlflow()
    from sweeps.tracking.experiment import find_experiment

    try:
        client = place.client()
        experiment = find_experiment(client, name)[1]
    except Exception as error:
        raise InputError(f"Cannot open {place.shown}: {place.explain(error)}") from None
    if experiment is None:
        raise InputError(
            f"{place.shown} has no experiment '{name}'. Delete {place.folder}/state.json "
            "and run the sweep's command again, which sends the stored results."
        )
    number = experiment.experiment_id
    for found in client.search_runs([number], "tags.level = 'overview'"):
        return client.tracking_uri, views.overview_address(number, found.info.run_id)
    return client.tracking_uri, views.charts_address(number)


if __name__ == "__main__":
    run(main)
