"""MLflow's UI on a loopback socket, with /curves leading to a sweep's overview."""

import logging
import socket
import threading
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import urlsplit
from wsgiref.types import StartResponse, WSGIApplication

PORTS = range(5000, 5020)
# Two of the browser's preferences. Without them, MLflow gives a quarter of the window to its
# assistant, which we do not run, and the first click leads to its pages for language models.
_FORWARD = """<!doctype html><script>
localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", true);
localStorage.setItem("mlflow.workflowType_v1", '"machine_learning"');
location.replace("{}")</script>"""


def listen(port: int | None = None) -> socket.socket:
    """A loopback socket for the UI: on `port`, or else on the first free one from 5000."""
    for candidate in PORTS if port is None else ():
        with suppress(OSError):
            return socket.create_server(("127.0.0.1", candidate))
    return socket.create_server(("127.0.0.1", port or 0))


def local_link(listener: socket.socket) -> str:
    return f"http://127.0.0.1:{listener.getsockname()[1]}/curves"


def serve(listener: socket.socket, opened: Callable[[], tuple[str, str]]) -> None:
    """Serve for ever. `opened` waits for the database, and gives its URI and the page to show."""
    uri, page = opened()
    from werkzeug import Request, Response
    from werkzeug.serving import make_server

    from sweeps.cluster.gate import is_own

    loading = threading.Lock()

    def application(environ: dict[str, Any], start_response: StartResponse) -> Iterable[bytes]:
        app: WSGIApplication
        request = Request(environ, shallow=True)
        # MLflow's API reads and writes files as this user. Login nodes are shared, and any site
        # that the user visits can send requests here.
        is_local = urlsplit(request.host_url).hostname in ("127.0.0.1", "localhost")
        is_same_site = request.origin in (None, request.host_url.removesuffix("/"))
        if not (is_local and is_same_site and is_own(environ["werkzeug.socket"])):
            app = Response("Only the user who started this dashboard can open it.", 403)
        elif request.path == "/curves":
            app = Response(_FORWARD.format(page), mimetype="text/html")
        else:
            with loading:  # Only now, as most sweeps get no visit.
                app = _mlflow_app(uri)
        return app(environ, start_response)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    host, port = listener.getsockname()
    make_server(host, port, application, threaded=True, fd=listener.fileno()).serve_forever()


@cache
def _mlflow_app(uri: str) -> WSGIApplication:
    """The UI and its API, without the gateway, assistant and job runners of `mlflow server`."""
    warnings.filterwarnings("ignore", module="mlflow")  # About its use of other libraries.
    from mlflow.server import app, handlers

    handlers.initialize_backend_stores(uri, uri, "mlruns")
    return app
