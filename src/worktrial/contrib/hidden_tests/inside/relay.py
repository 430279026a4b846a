"""Lets tests in one sandbox call a module in another, so that neither can touch the other.

A line of JSON passes for each request and each answer. While one side waits for an answer, it
serves the other's requests, which is how a callback works.
"""

from __future__ import annotations

import json
import os
import sys
import threading
from typing import Any

from . import operations, proxies
from .codec import Codec
from .operations import Request
from .surroundings import SubmissionSide, TestsSide


class Gone(BaseException):
    """Not an Exception, so that a test which expects one is not passed by a crash."""


class Link:
    """One end of the conversation."""

    def __init__(self, serving: bool, shared: str) -> None:
        # The code under test may print, and read.
        self._incoming = os.fdopen(os.dup(0), "rb")
        self._outgoing = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._serving = serving
        self._side = SubmissionSide(shared) if serving else TestsSide(shared)
        self.patches = self._side.patches
        self._turn = threading.RLock()
        self._is_broken = False
        self.codec = Codec(serving)
        self.asked = self.raised = self.unanswered = 0
        proxies.Peer.ask, proxies.Peer.is_trusted = self.ask, serving

    def ask(self, operation: str, /, *args: Any, **kwargs: Any) -> Any:
        with self._turn:
            self.asked += 1
            outer = len(self.codec.crossed)
            content = args, tuple(kwargs.items()), operations.loop_is_running()
            self._send(operation, content, (*args, *kwargs.values()))
            while (heard := self._receive())[0] not in ("returned", "raised"):
                self._answer(*self._perform(*heard))
            del self.codec.crossed[outer:]
            if errors := self._side.errors:
                heard, errors[:] = ("raised", errors[0]), []
        if heard[0] == "returned":
            return heard[1]
        self.raised += 1
        raise heard[1]

    def serve(self) -> None:
        """While a request is performed, the submitted code's threads may call back."""
        outcome = None
        while True:
            with self._turn:
                if outcome:
                    self._answer(*outcome)
                self.codec.crossed.clear()
                heard = self._receive()
            outcome = self._perform(*heard)

    def _perform(self, operation: str, content: Any) -> tuple[str, Any]:
        def attempt() -> tuple[str, Any]:
            try:
                if not self._serving:
                    request.check(self.codec.is_handed)
                return "returned", request.perform()
            except BaseException as error:  # noqa: BLE001 - it is the caller's to judge
                return "raised", error

        async def in_loop() -> tuple[str, Any]:
            return attempt()

        request = Request(operation, content[0], dict(content[1]))
        # What an async test calls may count on a running loop. Polling runs the loop itself.
        wants_loop = self._serving and content[2] and operation not in ("poll", "cancel", "load")
        if wants_loop and not (
            operations.event_loop().is_running() or operations.loop_is_running()
        ):
            return operations.event_loop().run_until_complete(in_loop())
        return attempt()

    def _answer(self, how: str, value: Any) -> None:
        try:
            self._send(how, value)
        except Exception as error:  # noqa: BLE001 - such as a list that is nested too deeply
            self._send("raised", TypeError(f"the result cannot be passed on: {error}"))

    def _send(self, what: str, content: Any, arguments: tuple[Any, ...] = ()) -> None:
        with self.patches.lifted() as patches:
            line = json.dumps(
                [what, self.codec.encode((content, self._side.updates(patches, arguments)))]
            )
        try:
            self._outgoing.write(line.encode() + b"\n")
            self._outgoing.flush()
        except OSError:
            self._is_broken = True

    def _receive(self) -> tuple[str, Any]:
        """A value that cannot cross fails its own test, and no other."""
        while not self._is_broken:
            line, what = self._incoming.readline(), None
            try:
                with self.patches.lifted():
                    what, message = json.loads(line)
                    heard = self._read(what, message)
                self._side.settle()
                return heard
            except Exception as error:  # noqa: BLE001 - whatever came, it was no answer
                os.write(2, f"no answer: {error!r}\n".encode(errors="replace"))
            self._is_broken = what is None
            if what in (None, "returned", "raised", "lost"):
                break
            self.unanswered += 1
            self._send("lost", None)
        self.unanswered += 1
        raise Gone("the submitted code ended, or gave no answer")

    def _read(self, what: str, message: Any) -> tuple[str, Any]:
        content, updates = self.codec.decode(message)
        if updates:
            self._side.take(*updates)
        if what == "lost":
            raise TypeError("the other side could not read that")
        if what == "raised" and not isinstance(content, BaseException):
            raise TypeError("that is no exception")
        if what in ("returned", "raised"):
            return what, content
        args, kwargs, in_loop = content
        return what, (tuple(args), dict(kwargs), in_loop is True)


def serve(shared: str, *folders: str) -> None:
    link = Link(serving=True, shared=shared)
    sys.path[:0] = operations.SUBMITTED[:] = folders
    sys.path.append(os.getcwd())  # For `import output.fees`.
    sys.argv[1:] = []
    link.serve()
