"""The life of the driver's process. It ends with its launch, even one that is killed outright."""

import json
import os
import pickle
import shutil
import signal
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil

from features.errors import InputError
from sweeps.cluster import GOES_ON, redirect_stdin_to_devnull

FAILURE = "failure.pickle"  # in the scratch folder: why the driver gave up


def end_session(leader: int, scratch: Path) -> None:
    """Kill its processes but this one. They hold nothing worth the seconds of a graceful end."""
    found = True
    while found:
        found = False
        for pid in set(psutil.pids()) - {0, os.getpid()}:
            with suppress(OSError, psutil.Error):
                if os.getsid(pid) == leader and psutil.Process(pid).status() != "zombie":
                    psutil.Process(pid).kill()
                    found = True
    shutil.rmtree(scratch, ignore_errors=True)


def _end_with_the_launch(launch_pipe: int, scratch: Path) -> None:
    os.read(launch_pipe, 1)  # The launch holds the other end, and writes nothing.
    end_session(os.getpid(), scratch)
    os.killpg(0, signal.SIGKILL)  # and with this process any that it has started since


if __name__ == "__main__":
    # A scheduler signals every process, but only the launch is to act. Ray's inherit this mask.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM, signal.SIGHUP})
    descriptor, scratch, *orders = json.loads(sys.argv[1])
    launch_pipe = os.dup(sys.stdin.fileno())  # The duplicate is not inherited by Ray's processes.
    redirect_stdin_to_devnull()
    watcher = threading.Thread(target=_end_with_the_launch, args=[launch_pipe, Path(scratch)])
    watcher.start()
    end = socket.socket(fileno=descriptor)
    end.set_inheritable(False)
    try:
        from sweeps.cluster.driver import Driver

        Driver(end, *orders).line.serve()
    except BaseException as error:
        cause = error if isinstance(error, Exception) else error.__cause__  # See `tuning._Abort`.
        if not isinstance(cause, InputError):
            cause = InputError(f"Ray failed: {cause or error!r}\n{GOES_ON}")
        Path(scratch, FAILURE).write_bytes(pickle.dumps(cause))
    finally:
        end.shutdown(socket.SHUT_RDWR)
        watcher.join()
