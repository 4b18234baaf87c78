"""How a launch and its Ray driver call each other, and what they hand over."""

import pickle
import socket
from collections.abc import Callable, Mapping
from typing import Any

import cloudpickle
import numpy as np


class Parcel:
    """A value that the driver passes on unopened, so it need not import the value's classes.

    Arrays are kept apart from the rest, which lets workers read them from Ray's shared memory.
    """

    def __init__(self, value: Any) -> None:
        buffers: list[pickle.PickleBuffer] = []
        self._pickled = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        self._arrays = [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]

    def open(self) -> Any:
        return pickle.loads(self._pickled, buffers=self._arrays)


class Line:
    """One end of a socket pair. While it waits for an answer, it serves the other end's calls."""

    def __init__(self, end: socket.socket, served: Mapping[str, Callable[..., Any]]) -> None:
        self.served = dict(served)
        self._end, self._incoming = end, end.makefile("rb")

    def call(self, name: str, *arguments: Any) -> Any:
        self._send(name, arguments)
        return self.serve()

    def serve(self) -> Any:
        while True:
            try:
                name, content = pickle.load(self._incoming)
            except (EOFError, ConnectionError, pickle.UnpicklingError):
                raise LineClosed from None
            if name is None:
                return content
            self._send(None, self.served[name](*content))

    def _send(self, name: str | None, content: Any) -> None:
        try:
            with self._end.makefile("wb") as outgoing:
                pickle.dump((name, content), outgoing, protocol=5)
        except ConnectionError:
            raise LineClosed from None


class LineClosed(Exception):
    """The process at the other end has ended."""
