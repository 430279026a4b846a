"""The process in which a function runs. It takes one turn at a time, as lines of JSON."""

import base64
import contextlib
import fcntl
import importlib
import inspect
import json
import numbers
import os
import pickle
import queue
import signal
import socket
import sys
import threading
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import cache, reduce
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from worktrial.agents.function.watching import IMPORTING, Watcher
from worktrial.core.turn import Turn

if TYPE_CHECKING:
    import asyncio

Message = dict[str, Any]
_NOT_THE_AGENTS = (401, 403, 429, 502, 503, 504, 529)  # Statuses of HTTP.
_STATUS_NAMES = ("status_code", "status", "code")
_MAX_CAUSES = 20
_TYPES = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "array": list,
    "object": dict,
}


class Channel:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.set_inheritable(False)
        self._inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._asking, self._telling = threading.Lock(), threading.RLock()
        self._owner = os.getpid()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            for line in self._socket.makefile("rb"):
                self._inbox.put(json.loads(line))
        # The runner has gone, even if by `kill -9`. Nothing of the function's may go on spending.
        os.killpg(0, signal.SIGKILL)

    def next(self) -> Message:
        return self._inbox.get()

    def tell(self, message: Message) -> None:
        # A child that the function forked may have been born with the lock held.
        with self._telling if os.getpid() == self._owner else contextlib.nullcontext():
            self._socket.sendall(json.dumps(message).encode() + b"\n")

    def ask(self, message: Message) -> Message:
        """A function may call its tools from several threads."""
        with self._asking:
            self.tell(message)
            return self.next()


class Tools(dict[str, Callable[..., str]]):
    def __getattr__(self, name: str) -> Callable[..., str]:
        if name not in self:
            raise AttributeError(f"the task has no tool '{name}'. It has: {', '.join(self)}")
        return self[name]


def _tool(channel: Channel, name: str, description: str, schema: Message) -> Callable[..., str]:
    """It has a signature, so that a framework can take it as one of its own tools."""
    names, required = list(schema.get("properties", ())), schema.get("required", ())

    def call(*values: Any, **named: Any) -> str:
        if len(values) > len(names):
            raise TypeError(f"{name}() takes {', '.join(names) or 'nothing'}")
        arguments = dict(zip(names, values, strict=False)) | named
        return str(channel.ask({"tool": name, "arguments": arguments})["text"])

    call.__name__, call.__qualname__, call.__doc__ = name, name, description
    vars(call)["schema"] = schema
    with contextlib.suppress(ValueError):  # JSON allows names and orders that Python does not.
        hints = {key: _hint(schema["properties"][key], key in required) for key in names}
        kind, needed = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
        parameters = [
            inspect.Parameter(
                key, kind, default=needed if key in required else None, annotation=hint
            )
            for key, hint in hints.items()
        ]
        vars(call)["__signature__"] = inspect.Signature(parameters, return_annotation=str)
        call.__annotations__ = hints | {"return": str}
    return call


def _hint(schema: Any, is_required: bool = True) -> Any:
    hint: Any = _TYPES.get(str(schema.get("type")), Any) if isinstance(schema, dict) else Any
    if hint is str and schema.get("enum"):
        hint = Literal[tuple(schema["enum"])]
    elif hint is list:
        hint = hint[_hint(schema.get("items"))]
    return hint if is_required else hint | None


def _load(start: Message) -> Callable[[Turn], Any]:
    function: Any
    if start["pickle"]:
        function = pickle.loads(base64.b64decode(start["pickle"]))
    else:
        module, _, attribute = start["name"].partition(":")
        function = reduce(getattr, attribute.split("."), importlib.import_module(module))
    if not callable(function):
        raise TypeError(f"it is a {type(function).__name__}. Name a function that takes a turn")
    try:
        inspect.signature(function).bind(None)
    except TypeError as error:
        raise TypeError(f"it should take one argument, a worktrial.Turn ({error})") from None
    except ValueError:  # It has no signature to look at.
        pass
    return function  # type: ignore[no-any-return]


@cache
def _loop() -> "asyncio.AbstractEventLoop":
    """One for all turns, since a client that was made at import belongs to the first it met."""
    import asyncio

    return asyncio.new_event_loop()


async def _gathered(pieces: AsyncIterator[str]) -> list[str]:
    return [piece async for piece in pieces]


def _reply(function: Callable[[Turn], Any], turn: Turn) -> str:
    reply = function(turn)
    if isinstance(reply, Awaitable):
        reply = _loop().run_until_complete(reply)
    if isinstance(reply, AsyncIterator):
        reply = iter(_loop().run_until_complete(_gathered(reply)))
    if isinstance(reply, Iterator):
        reply = "".join(reply)
    if reply is None or isinstance(reply, str):
        return reply or ""
    if isinstance(reply, numbers.Number):
        return str(reply)
    if isinstance(reply, dict | list):
        return json.dumps(reply, ensure_ascii=False, default=str)
    raise TypeError(f"the function returned a {type(reply).__name__}. Return its reply as text")


def _failure(error: BaseException) -> Message:
    """Without the frames that are the worker's or the import system's."""
    told = traceback.TracebackException.from_exception(error)
    own = [frame for frame in told.stack if "importlib" not in frame.filename]
    own = [f for f in own if os.path.dirname(f.filename) != os.path.dirname(__file__)]
    while own and f"{os.sep}asyncio{os.sep}" in own[0].filename:
        del own[0]
    told.stack = traceback.StackSummary.from_list(own)
    return {"error": "".join(told.format())}


def _take(channel: Channel, function: Callable[[Turn], Any], order: Message) -> Message:
    tools = Tools({name: _tool(channel, name, *about) for name, about in order["tools"].items()})
    order |= {"input": Path(order["input"]), "output": Path(order["output"]), "tools": tools}
    try:
        return {"reply": _reply(function, Turn(**order))}
    except BaseException as error:  # noqa: BLE001 - whatever it raises is its result
        return _failure(error) | _outage_in(error)


def _outage_in(error: BaseException) -> Message:
    """By what the usual clients raise: urllib, requests, httpx, aiohttp and the vendors' own."""
    waiting: list[Any] = [error]
    for cause in islice(waiting, _MAX_CAUSES):
        holders = cause, getattr(cause, "response", None)
        codes = [getattr(each, name, None) for each in holders for name in _STATUS_NAMES]
        status = next((code for code in codes if isinstance(code, int)), None)
        is_exit = isinstance(cause, SystemExit)
        if isinstance(cause, ConnectionRefusedError) or (status in _NOT_THE_AGENTS and not is_exit):
            said = traceback.format_exception_only(error)[0].strip()[:300]
            return {"outage": said, "is_lasting": status in (401, 403)}
        inner = cause.__cause__ or cause.__context__
        waiting += [*getattr(cause, "exceptions", ()), *([inner] if inner else [])]
    return {}


def _end_with(lifeline: int) -> None:
    """The kernel does it, since a thread cannot run while the function holds Python's lock."""
    os.set_inheritable(lifeline, False)
    if sys.platform == "linux":
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def main() -> None:
    _end_with(int(sys.argv.pop()))
    channel = Channel(int(sys.argv.pop()))
    start = channel.next()
    sys.path[:] = start["search"]
    watcher = Watcher(start["project"], lambda use: channel.tell({"use": use}))
    watcher.start()
    outcome, function = {}, None
    try:
        function = _load(start)
    except BaseException as error:  # noqa: BLE001 - a module may raise anything, or exit
        outcome = _failure(error)
    os.environ.pop(IMPORTING, None)
    home = os.getcwd()
    while True:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError, AttributeError):
                stream.flush()
        watcher.tell_packages()
        order = channel.ask(outcome)
        if not order or function is None:
            return
        outcome = _take(channel, function, order)
        os.chdir(home)  # It may have moved into the turn's folder, which is about to go.


if __name__ == "__main__":
    main()
