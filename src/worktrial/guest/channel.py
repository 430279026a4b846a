"""The guest's end of the channel."""

from __future__ import annotations

import os
import queue
import sys
import threading

from worktrial.guest import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterator


class _Defaults:
    """For the C half of the `json` module, which is used alone: the rest is slow to import."""

    strict = True
    object_hook = object_pairs_hook = None
    parse_float = parse_constant = float
    parse_int = int


try:
    _json: Any = __import__("_json")
    _scan = _json.make_scanner(_Defaults)
    _encode = _json.make_encoder(
        None, None, _json.encode_basestring_ascii, None, ":", ",", False, False, True
    )
except (ImportError, AttributeError, TypeError):  # That half is private, and may change.
    import json

    _scan = json.JSONDecoder().raw_decode

    def _encode(value: object, _: int) -> list[str]:
        return [json.dumps(value)]


def _from_json(payload: bytes) -> Any:
    return _scan(payload.decode(), 0)[0]


def _to_json(value: object) -> bytes:
    return "".join(_encode(value, 0)).encode()


class Closed(Exception):
    """The host is no longer interested in this stream."""


def start_thread(function: Callable[..., object], *arguments: object) -> None:
    threading.Thread(target=function, args=arguments, daemon=True).start()


class Stream:
    def __init__(self, channel: Channel, number: int) -> None:
        self._channel = channel
        self._number = number
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._credit = threading.Semaphore(wire.WINDOW)
        self.closed = False
        self.stopped = False
        self.on_stop: Callable[[], object] = lambda: None

    def send(self, message: bytes | dict[str, Any]) -> None:
        self._credit.acquire()
        if self.closed:
            self._credit.release()
            raise Closed
        self._channel.write(
            self._number, wire.DATA if isinstance(message, bytes) else wire.NOTE, message
        )

    def __iter__(self) -> Iterator[Any]:
        for message in iter(self._inbox.get, None):
            self._channel.write(self._number, wire.ACK)
            yield message

    def end(self) -> None:
        self._channel.write(self._number, wire.END)

    def close(self, result: dict[str, Any]) -> None:
        self._channel.write(self._number, wire.CLOSE, result)
        self._wake_and_forget()

    def deliver(self, kind: int, payload: bytes) -> None:
        if kind == wire.ACK:
            self._credit.release()
        elif kind == wire.DATA:
            self._inbox.put(payload)
        elif kind == wire.NOTE:
            self._inbox.put(_from_json(payload))
        elif kind == wire.END:
            self._inbox.put(None)
        else:
            self.stopped = True
            self.on_stop()
            if kind == wire.CLOSE:
                self._wake_and_forget()

    def _wake_and_forget(self) -> None:
        self.closed = True
        self._channel.streams.pop(self._number, None)
        self._inbox.put(None)
        self._credit.release()


class Channel:
    def __init__(self) -> None:
        self._input = sys.stdin.buffer  # The loader read from it, so it may hold the first frames.
        self._output = os.fdopen(1, "wb")
        self._lock = threading.Lock()
        self._last_opened = 0
        self.streams: dict[int, Stream] = {}

    def write(self, number: int, kind: int, body: bytes | dict[str, Any] = b"") -> None:
        payload = body if isinstance(body, bytes) else _to_json(body)
        with self._lock:
            self._output.write(wire.HEADER.pack(number, kind, len(payload)) + payload)
            self._output.flush()

    def open(self, request: dict[str, Any]) -> Stream:
        with self._lock:
            self._last_opened = number = self._last_opened + 2
        self.streams[number] = stream = Stream(self, number)
        self.write(number, wire.OPEN, request)
        return stream

    def requests(self) -> Iterator[tuple[dict[str, Any], Stream]]:
        """Yield each request, and deliver every other frame, until the host goes away."""
        while True:
            header = self._input.read(wire.HEADER.size)
            if len(header) < wire.HEADER.size:
                return
            number, kind, length = wire.HEADER.unpack(header)
            payload = self._input.read(length)
            if kind == wire.OPEN:
                self.streams[number] = Stream(self, number)
                yield _from_json(payload), self.streams[number]
                continue
            stream = self.streams.get(number)
            if stream is not None:
                stream.deliver(kind, payload)
