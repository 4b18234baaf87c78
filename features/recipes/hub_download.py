"""Downloading a file from the Hugging Face hub with the client's telemetry off.

huggingface_hub reads its opt-out from the environment once, on import, and the calling program may
have imported it already. So each download runs this file as a script in a new process.
"""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

_TELEMETRY_OFF = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_XET_TELEMETRY_ENABLED": "0"}
# Sockets reject a timeout of more than about 24 days, which the environment may request.
_MAX_TIMEOUT_SECONDS = 86_400


def download_file(repository: str, filename: str, revision: str | None) -> Path | None:
    """Return the path in the hub's cache, or None if there is no such file. May raise OSError."""
    from huggingface_hub import constants

    arguments = {
        "repo_id": repository,
        "filename": filename,
        "revision": revision,
        "cache_dir": str(constants.HF_HUB_CACHE),
    }
    environment = _TELEMETRY_OFF | {
        "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
        "HF_HUB_ETAG_TIMEOUT": str(min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)),
    }
    process = subprocess.run(
        # -P keeps this directory's modules from shadowing those of the libraries.
        [sys.executable, "-P", __file__, json.dumps(arguments)],
        env=os.environ | environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        check=False,
    )
    if process.returncode:
        raise OSError(f"The download process ended with status {process.returncode}.")
    response = json.loads(process.stdout.splitlines()[-1])
    if "error" in response:
        raise OSError(response["error"])
    return Path(response["path"]) if response["path"] else None


def _run_download(arguments_json: str) -> dict[str, str | None]:
    from huggingface_hub import errors, hf_hub_download

    try:
        return {"path": hf_hub_download(**json.loads(arguments_json))}
    except errors.RemoteEntryNotFoundError:
        return {"path": None}
    except Exception as error:  # The HTTP and Xet clients each have their own exception types.
        return {"error": str(error).strip() or type(error).__name__}


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # The parent process reports Ctrl-C.
    print(json.dumps(_run_download(sys.argv[1])))
