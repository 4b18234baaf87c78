"""The way into the private Ray's dashboard: a read-only relay for the user who launched.

It adds the token to each request, so the token is in no link, log, file or browser.
"""

import http.client
import os
import socket
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from socketserver import TCPServer, ThreadingMixIn
from urllib.parse import urlsplit

import psutil

PORTS = (*range(8265, 8285), 0)
RELAYED_HEADERS = ("Content-Type", "Cache-Control", "Location")


class _Gate(ThreadingMixIn, HTTPServer):
    daemon_threads = True
    dashboard: str
    token: str

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's own would look up the host's name.


class _Relay(BaseHTTPRequestHandler):
    server: _Gate

    def do_GET(self) -> None:
        host = urlsplit(f"//{self.headers['Host']}").hostname
        if host not in ("127.0.0.1", "localhost") or not is_own(self.connection):
            self.send_error(403, "Only the user who launched this sweep can watch it")
            return
        dashboard = http.client.HTTPConnection(self.server.dashboard)
        dashboard.request("GET", self.path, None, {"Authorization": f"Bearer {self.server.token}"})
        reply = dashboard.getresponse()
        body = reply.read()
        self.send_response(reply.status)
        for name in filter(reply.getheader, RELAYED_HEADERS):
            self.send_header(name, reply.headers[name])
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def open_gate(dashboard: str, token: str) -> str:
    """Relay to the `dashboard`'s HOST:PORT until this process ends, and return the gate's own."""
    for port in PORTS:
        with suppress(OSError):
            server = _Gate(("127.0.0.1", port), _Relay)
            break
    server.dashboard, server.token = dashboard, token
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"127.0.0.1:{server.server_address[1]}"


def is_own(connection: socket.socket) -> bool:
    """Whether the other end of a loopback connection belongs to this user."""
    theirs, ours = connection.getpeername(), connection.getsockname()
    if sys.platform == "linux":
        # Unlike a list of processes, this table also knows whose an SSH tunnel is.
        ends = [
            f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}"
            for host, port in (theirs, ours)
        ]
        rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
        # A closed socket has no inode, and is listed as root's.
        return any(r[1:3] == ends and int(r[7]) == os.getuid() and r[9] != "0" for r in rows)
    user = psutil.Process().username()
    return any(
        (found.laddr, found.raddr) == (theirs, ours)
        for process in psutil.process_iter(["username", "net_connections"])
        if process.info["username"] == user
        for found in process.info["net_connections"] or ()
    )
