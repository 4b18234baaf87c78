"""How a launch ends on Ctrl-C, SIGTERM or a closed terminal."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from sweeps.cluster import refuse_windows

SECONDS_TO_TIDY = 5


@contextmanager
def stopping_on_signals(farewell: str) -> Iterator[None]:
    """A signal unwinds the block, prints `farewell`, and ends the process with 128 + its number."""
    refuse_windows()
    received: list[int] = []
    numbers = [signal.SIGINT, signal.SIGTERM]
    # Under `nohup` a closed terminal is to change nothing.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)

    def unwind(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    def leave(number: int) -> NoReturn:
        try:
            print(farewell, file=sys.stderr, flush=True)
        finally:
            os._exit(128 + number)  # Python's own way out would wait for threads.

    # A long call into a library is deaf to Python's handlers. Files are written atomically and
    # Ray ends with this process, so leaving at once loses nothing.
    def enforce_deadline() -> None:
        while number := heard.recv(1):
            if number[0] in numbers:
                time.sleep(SECONDS_TO_TIDY)
                leave(number[0])

    heard, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    earlier_wakeup = signal.set_wakeup_fd(wakeup.fileno(), warn_on_full_buffer=False)
    threading.Thread(target=enforce_deadline, daemon=True).start()
    earlier = {number: signal.signal(number, unwind) for number in numbers}
    try:
        yield
    except (KeyboardInterrupt, Exception):  # Libraries wrap an interrupt in errors of their own.
        if not received:
            raise
        leave(received[0])
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(earlier_wakeup)
        wakeup.close()
