"""The host's end of the channel. Whatever arrives is untrusted, and is bounded before use."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from typing import Any, NoReturn

from worktrial.core.errors import Fault
from worktrial.core.sandbox import FileError, Machine
from worktrial.core.text import shorten
from worktrial.guest import wire

Note = dict[str, Any]

PATIENCE = 120.0  # Seconds that the guest may be silent when it owes an answer.


class Stream:
    def __init__(self, channel: "Channel", number: int, patience: float | None) -> None:
        self._channel = channel
        self._number = number
        self._patience = patience
        self._inbox: asyncio.Queue[bytes | Note | None] = asyncio.Queue()
        self._credit = asyncio.Semaphore(wire.WINDOW)
        self._owed = 0  # Acknowledgements that the guest has yet to send.
        self._ended = False
        self._closed = asyncio.Event()
        self._result: Note | None = None

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        if not self._closed.is_set():
            self._channel.write(self._number, wire.CLOSE)
            self.mark_closed()

    async def send(self, message: bytes | Note) -> bool:
        """False if the stream has closed, and so wants no more."""
        if isinstance(message, bytes) and len(message) > wire.CHUNK:
            for start in range(0, len(message), wire.CHUNK):
                await self.send(message[start : start + wire.CHUNK])
            return not self._closed.is_set()
        await self._patiently(self._credit.acquire())
        if self._closed.is_set():
            self._credit.release()
            return False
        self._owed += 1
        kind = wire.DATA if isinstance(message, bytes) else wire.NOTE
        self._channel.write(self._number, kind, message)
        return True

    def end(self) -> None:
        self._channel.write(self._number, wire.END)

    def stop(self) -> None:
        self._channel.write(self._number, wire.STOP)

    async def __aiter__(self) -> AsyncIterator[bytes | Note]:
        while (message := await self._patiently(self._inbox.get())) is not None:
            self._channel.write(self._number, wire.ACK)
            yield message

    async def data(self) -> AsyncIterator[bytes]:
        async for message in self:
            if not isinstance(message, bytes):
                broken("a note where data belongs")
            yield message

    async def result(self) -> Note:
        await self._patiently(self._closed.wait())
        if self._result is None:
            raise await self._channel.failure()
        if "error" in self._result:
            raise FileError(shorten(str(self._result["error"]), 500))
        return self._result

    async def _patiently(self, awaitable: Any) -> Any:
        try:
            async with asyncio.timeout(self._patience):
                return await awaitable
        except TimeoutError:
            raise Fault("sandbox", "the sandbox stopped answering") from None

    def deliver(self, kind: int, payload: bytes) -> None:
        if kind == wire.ACK and self._owed:
            self._owed -= 1
            self._credit.release()
        elif kind in (wire.DATA, wire.NOTE) and self._inbox.qsize() < wire.WINDOW:
            self._inbox.put_nowait(payload if kind == wire.DATA else _note(payload))
        elif kind == wire.END and not self._ended:
            self._ended = True
            self._inbox.put_nowait(None)
        elif kind == wire.CLOSE:
            self._result = _note(payload)
            self.mark_closed()
        else:
            broken(f"an unexpected frame of kind {kind}")

    def mark_closed(self) -> None:
        self._channel.streams.pop(self._number, None)
        self._closed.set()
        self._inbox.put_nowait(None)
        self._credit.release()


class Channel:
    def __init__(self, machine: Machine, on_open: Callable[[Note, Stream], None]) -> None:
        self._machine = machine
        self._on_open = on_open
        self._last_opened = -1
        self._lost = False
        self._violation: Fault | None = None
        self.streams: dict[int, Stream] = {}

    def open(self, request: Note, patience: float | None = PATIENCE) -> Stream:
        self._last_opened += 2
        self.streams[self._last_opened] = stream = Stream(self, self._last_opened, patience)
        self.write(self._last_opened, wire.OPEN, request)
        if self._lost:
            stream.mark_closed()
        return stream

    async def ask(self, request: Note) -> Note:
        with self.open(request) as stream:
            return await stream.result()

    def write(self, number: int, kind: int, body: bytes | Note = b"") -> None:
        writer = self._machine.writer
        if not self._lost and not writer.is_closing():
            payload = body if isinstance(body, bytes) else json.dumps(body).encode()
            writer.write(wire.HEADER.pack(number, kind, len(payload)) + payload)

    async def failure(self) -> Fault:
        return self._violation or Fault("sandbox", await self._machine.last_words())

    async def listen(self) -> None:
        """Deliver frames until the guest goes away or breaks the protocol."""
        try:
            while True:
                await self._deliver_one()
        except (asyncio.IncompleteReadError, OSError):
            pass
        except Fault as violation:
            self._violation = violation
        finally:
            self._lost = True
            for stream in list(self.streams.values()):
                stream.mark_closed()

    async def _deliver_one(self) -> None:
        reader = self._machine.reader
        number, kind, length = wire.HEADER.unpack(await reader.readexactly(wire.HEADER.size))
        if length > wire.MAX_FRAME:
            broken("a frame that is too large")
        payload = await reader.readexactly(length)
        if kind == wire.OPEN:
            if number % 2 or number in self.streams or len(self.streams) > 4 * wire.MAX_CONNECTIONS:
                broken("a stream that it may not open")
            self.streams[number] = Stream(self, number, None)
            self._on_open(_note(payload), self.streams[number])
        elif number in self.streams:
            self.streams[number].deliver(kind, payload)


def broken(what: str) -> NoReturn:
    raise Fault("sandbox", f"the sandbox broke the protocol: it sent {what}")


def _note(payload: bytes) -> Note:
    try:
        note = json.loads(payload)
    except (ValueError, RecursionError):
        note = None
    if not isinstance(note, dict):
        broken("something that is not a JSON object")
    return note
