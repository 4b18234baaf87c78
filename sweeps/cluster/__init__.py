"""The executor on Ray. Ray starts only once there is work for it, in a process of its own."""

import os
import sys
from pathlib import Path

from features.errors import InputError

GOES_ON = "What is finished is stored, and the same command goes on."


def refuse_windows() -> None:
    if sys.platform == "win32":
        raise InputError("A sweep on Ray needs Linux or macOS. On Windows, run it under WSL 2.")


def redirect_stdin_to_devnull() -> None:
    """Make reads of standard input return EOF, in this process and in those that it starts."""
    with Path(os.devnull).open("rb") as devnull:
        os.dup2(devnull.fileno(), 0)
