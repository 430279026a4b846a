"""A command's input and output, on their way to and from the host."""

from __future__ import annotations

import contextlib
import os

from worktrial.guest import wire
from worktrial.guest.channel import Closed, Stream


class Output:
    """Sends the start of a stream as it comes, and holds back the end until the end."""

    def __init__(self, stream: Stream, tag: bytes, most: int | None) -> None:
        self._stream = stream
        self._tag = tag
        self._room = most
        self._tail = b""
        self._beyond = 0
        self._finished = False

    def add(self, data: bytes) -> None:
        if self._room is not None:
            data, rest = data[: self._room], data[self._room :]
            self._room -= len(data)
            self._beyond += len(rest)
            self._tail = (self._tail + rest)[-wire.TAIL :]
        self._send(data)

    def finish(self) -> None:
        if self._beyond > len(self._tail):
            self._send(f"\n[{self._beyond - len(self._tail):,} bytes left out]\n".encode())
        self._send(self._tail)
        self._finished = True

    def _send(self, data: bytes) -> None:
        if data and not self._finished:
            with contextlib.suppress(Closed):
                self._stream.send(self._tag + data)


def feed(stream: Stream, pipe: int) -> None:
    with contextlib.suppress(OSError), os.fdopen(pipe, "wb") as file:
        for data in stream:
            file.write(data)
            file.flush()
