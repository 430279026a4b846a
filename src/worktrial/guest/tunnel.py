"""Listens on the sandbox's loopback, and carries each connection to the host."""

from __future__ import annotations

import contextlib
import sys
import threading
import time

from worktrial.guest import wire
from worktrial.guest.channel import Channel, Closed, Stream, start_thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    import socket
    from typing import Any

_READ = 64 * 1024


class Tunnels:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._room = threading.Semaphore(wire.MAX_CONNECTIONS)

    def listen(self, request: dict[str, Any], stream: Stream) -> dict[str, Any]:
        import socket

        server = socket.create_server(("127.0.0.1", 0), backlog=256)
        start_thread(self._accept, server, request["host_port"])
        return {"port": server.getsockname()[1]}

    def _accept(self, server: socket.socket, host_port: int) -> None:
        while True:
            self._room.acquire()
            try:
                start_thread(self._carry, server.accept()[0], host_port)
            except (OSError, RuntimeError):  # The agent has used up the threads or the files.
                self._room.release()
                time.sleep(0.1)

    def _carry(self, connection: socket.socket, host_port: int) -> None:
        import socket

        stream = self._channel.open({"host_port": host_port})
        with connection, contextlib.suppress(OSError, RuntimeError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            sent = threading.Event()
            start_thread(_send_up, connection, stream, sent)
            try:
                for data in stream:
                    connection.sendall(data)
            finally:
                _hang_up(connection, sent)
        stream.close({})
        self._room.release()


def _hang_up(connection: socket.socket, sent: threading.Event) -> None:
    import socket

    if sys.platform == "win32":
        # Closing it under a reader resets it there, and the caller loses what it has yet to read.
        connection.shutdown(socket.SHUT_WR)
        sent.wait(5)
    connection.shutdown(socket.SHUT_RDWR)


def _send_up(connection: socket.socket, stream: Stream, sent: threading.Event) -> None:
    with contextlib.suppress(OSError, Closed):
        for data in iter(lambda: connection.recv(_READ), b""):
            stream.send(data)
    sent.set()
    stream.end()
