"""Calls between two of our own processes, in both directions, over one stream of bytes.

Messages are pickles, as Ray's own are. A sandbox's bytes travel inside them, and are never loaded.
"""

import asyncio
import contextlib
import functools
import itertools
import pickle
import struct
from collections.abc import AsyncIterator, Callable
from typing import Any

from worktrial.plugins import Fault, InputError, digest_of
from worktrial.plugins.host import PACKAGE
from worktrial.plugins.text import MB

_LENGTH = struct.Struct(">I")
_PROTOCOL_FILES = ("contrib/ray/*.py", "core/sandbox.py", "core/environment.py", "core/settings.py")


@functools.cache
def protocol_digest() -> str:
    """Of the code that defines the messages. Two commits can have one version, and differ in it."""
    paths = [path for pattern in _PROTOCOL_FILES for path in sorted(PACKAGE.glob(pattern))]
    return digest_of([path.read_text("utf-8") for path in paths])


class Peer:
    """Offers the public methods of `service` to the other side, and uses that side's."""

    def __init__(self, write: Callable[[bytes], object], service: object) -> None:
        self._write, self._service = write, service
        self._unread = bytearray()
        self._numbers = itertools.count()
        self._answers: dict[int, asyncio.Queue[tuple[Any, Fault | None]]] = {}
        self._serving: dict[int, asyncio.Task[Any]] = {}
        self._entered: dict[int, asyncio.Event] = {}
        self.lost: Fault | None = None

    def tell(self, name: str, *arguments: Any) -> None:
        """Have a plain method called. Such calls keep their order, and have no answer."""
        self._send("tell", name, arguments)

    async def call(self, name: str, *arguments: Any) -> Any:
        """Have a coroutine run."""
        async with self.enter(name, *arguments) as result:
            return result

    @contextlib.asynccontextmanager
    async def enter(self, name: str, *arguments: Any) -> AsyncIterator[Any]:
        """Stay in one of the other side's contexts. If we are cancelled, it leaves by itself."""
        if self.lost:
            raise self.lost.copy()
        number = next(self._numbers)
        answers = self._answers[number] = asyncio.Queue()
        self._send("enter", number, name, arguments)
        try:
            value, fault = await answers.get()
            if fault:
                raise fault
            try:
                yield value
            except Exception:
                await self._leave(number)
                raise
            # Its work is done, so a side that is lost by now has cost nothing.
            if (fault := await self._leave(number)) and not self.lost:
                raise fault
        except (asyncio.CancelledError, GeneratorExit):
            self._send("leave", number)
            raise
        finally:
            del self._answers[number]

    async def _leave(self, number: int) -> Fault | None:
        if self._answers[number].empty():
            self._send("leave", number)
        return (await self._answers[number].get())[1]

    def feed(self, data: bytes) -> None:
        """Take what the other side wrote, in pieces of any size."""
        self._unread += data
        while len(self._unread) >= _LENGTH.size and not self.lost:
            end = _LENGTH.size + _LENGTH.unpack_from(self._unread)[0]
            if len(self._unread) < end:
                return
            kind, *parts = pickle.loads(self._unread[_LENGTH.size : end])
            del self._unread[:end]
            getattr(self, f"_on_{kind}")(*parts)

    async def listen(self, reader: asyncio.StreamReader) -> None:
        with contextlib.suppress(OSError):
            while data := await reader.read(MB):
                self.feed(data)

    def lose(self, fault: Fault) -> None:
        """The other side is gone: our calls fail with this, and its own are ended."""
        if self.lost:
            return
        self.lost = fault
        for answers in self._answers.values():
            for _ in range(2):  # For entering, and for leaving.
                answers.put_nowait((None, fault.copy()))
        for number in self._serving:
            self._on_leave(number)

    async def close(self, seconds: float) -> None:
        self.lose(Fault("sandbox", "the runner has gone"))
        if self._serving:
            await asyncio.wait(self._serving.values(), timeout=seconds)

    def _send(self, *message: Any) -> None:
        if not self.lost:
            payload = pickle.dumps(message)
            self._write(_LENGTH.pack(len(payload)) + payload)

    def _on_tell(self, name: str, arguments: tuple[Any, ...]) -> None:
        getattr(self._service, name)(*arguments)

    def _on_enter(self, number: int, name: str, arguments: tuple[Any, ...]) -> None:
        self._serving[number] = task = asyncio.create_task(self._serve(number, name, arguments))
        task.add_done_callback(functools.partial(self._finish, number))

    def _on_leave(self, number: int) -> None:
        if left := self._entered.get(number):
            left.set()
        elif (task := self._serving.get(number)) and not task.cancelling():
            task.cancel()

    def _on_answer(self, number: int, values: list[Any], failure: tuple[Any, ...] | None) -> None:
        if answers := self._answers.get(number):
            for value in values:
                fault = Fault(failure[0], failure[1], lasting=failure[2]) if failure else None
                answers.put_nowait((value, fault))

    async def _serve(self, number: int, name: str, arguments: tuple[Any, ...]) -> list[Any]:
        """Returns the answers that are still owed: to entering, if it is, and to leaving."""
        work = getattr(self._service, name)(*arguments)
        if not isinstance(work, contextlib.AbstractAsyncContextManager):
            return [await work, None]
        async with work as value:
            self._entered[number] = asyncio.Event()
            self._send("answer", number, [value], None)
            await self._entered[number].wait()
        return [None]

    def _finish(self, number: int, task: asyncio.Task[list[Any]]) -> None:
        del self._serving[number]
        self._entered.pop(number, None)
        if error := asyncio.CancelledError() if task.cancelled() else task.exception():
            fault = _as_fault(error)
            self._send("answer", number, [None], (fault.kind, str(fault), fault.lasting))
        else:
            self._send("answer", number, task.result(), None)


def _as_fault(error: BaseException) -> Fault:
    """Even an `OSError`: another host's full disk must not stop the run."""
    if isinstance(error, Fault):
        return error
    if isinstance(error, InputError):
        return Fault("sandbox", str(error), lasting=True)
    return Fault("sandbox", f"{type(error).__name__}: {error}")
