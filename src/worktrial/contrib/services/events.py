"""Reads a response as a list of events, whether it is JSON, text, server-sent events or NDJSON."""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import aiohttp

from worktrial.contrib.services.connection import body_of, chunks_of
from worktrial.plugins import AgentCrashed

MAX_EVENTS = 500_000
_LINE_END = re.compile(r"\r\n|\r|\n")  # `splitlines` would also split at a character of the text.
_JSON_LINES = re.compile(r"nd-?json|json-?l|stream\+json")
_SERVER_SENT = re.compile(r"\s*(data|event):")
NOT_JSON = object()


@dataclass(frozen=True)
class Event:
    text: str
    value: Any  # Its JSON, or NOT_JSON.
    name: str = ""

    @classmethod
    def of(cls, text: str, name: str = "") -> "Event":
        try:
            return cls(text, json.loads(text), name)
        except (ValueError, RecursionError):
            return cls(text, NOT_JSON, name)

    @property
    def fields(self) -> dict[str, Any]:
        return self.value if isinstance(self.value, dict) else {}

    @property
    def kind(self) -> str:
        named = (self.name, self.fields.get("type"), self.fields.get("event"))
        return next(
            (n for n in named if isinstance(n, str) and n not in ("", "message")), "message"
        )

    @property
    def is_error(self) -> bool:
        """An event of another kind may have an `error` that the agent gets over, as a tool's."""
        if self.kind == "message":
            status = str(self.fields.get("status")).lower()
            return bool(self.fields.get("error")) or status in ("error", "failed")
        return self.kind.lower() in ("error", "run_error", "response.failed")


@dataclass
class Body:
    events: list[Event] = field(default_factory=list)
    is_stream: bool = False
    is_text: bool = False  # It does not claim to be JSON, though it may be.
    said_done: bool = False
    ends_mid_event: bool = False


async def read_body(response: aiohttp.ClientResponse, expects_json: bool) -> Body:
    media_type = response.content_type if "content-type" in response.headers else ""
    if media_type == "text/event-stream" or _JSON_LINES.search(media_type):
        stream = _Stream(is_server_sent=media_type == "text/event-stream")
        decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
        async for data in chunks_of(response):
            if not stream.feed(decoder.decode(data)):
                break  # Some servers leave the connection open after the last event.
        return stream.end()
    text = _decoded(await body_of(response), response.charset)
    whole, is_text = Event.of(text), bool(media_type) and "json" not in media_type
    if whole.value is NOT_JSON and (expects_json or not is_text):
        # A stream under the wrong content type.
        is_server_sent = _SERVER_SENT.match(text) is not None
        if is_server_sent or Event.of(text.lstrip().partition("\n")[0]).fields:
            stream = _Stream(is_server_sent)
            stream.feed(text)
            return stream.end()
    is_text |= not media_type and not isinstance(whole.value, dict | str)
    return Body([whole], is_text=is_text)


def _decoded(data: bytes, charset: str | None) -> str:
    try:
        return data.decode(charset or "utf-8", "replace").removeprefix("\ufeff")
    except (LookupError, ValueError):
        return data.decode(errors="replace")


class _Stream:
    def __init__(self, is_server_sent: bool) -> None:
        self._is_server_sent = is_server_sent
        self._body = Body(is_stream=True)
        self._partial: list[str] = []  # Of a line.
        self._after_return = False
        self._name, self._data = "", list[str]()
        self._is_over = False

    def feed(self, text: str) -> bool:
        """False once the stream has said that it is over."""
        for line in self._lines(text):
            if not self._is_over:
                self._add_line(line)
        return not self._is_over

    def end(self) -> Body:
        """Many servers leave out the last blank line, so an event that is whole counts anyway."""
        if self._is_over:
            return self._body
        before, partial = len(self._body.events), "".join(self._partial)
        self._add_line(partial)
        self._add_line("")
        if len(self._body.events) > before:
            last = self._body.events[-1]
            is_json = not self._is_server_sent or last.text.startswith("{")
            self._body.ends_mid_event = not last.fields and (is_json or bool(partial))
        elif not self._is_over:
            self._body.ends_mid_event = bool(partial.strip()) and not partial.startswith(":")
        return self._body

    def _lines(self, text: str) -> Iterator[str]:
        if text:
            was_split, self._after_return = self._after_return, text.endswith("\r")
            *lines, rest = _LINE_END.split(text.removeprefix("\n") if was_split else text)
            for line in lines:
                whole, self._partial = "".join([*self._partial, line]), []
                yield whole
            self._partial.append(rest)

    def _add_line(self, line: str) -> None:
        key, _, value = line.partition(":")
        if not self._is_server_sent:
            if line.strip():
                self._add_event(line, "")
        elif key == "data":
            self._data.append(value.removeprefix(" "))
        elif key == "event":
            self._name = value.strip()
        elif not line:
            if self._data or self._name:
                self._add_event("\n".join(self._data), self._name)
            self._name, self._data = "", []

    def _add_event(self, text: str, name: str) -> None:
        if text.strip() == "[DONE]":
            self._body.said_done = self._is_over = True
            return
        if len(self._body.events) >= MAX_EVENTS:
            raise AgentCrashed(f"Its stream has more than {MAX_EVENTS:,} events.")
        self._body.events.append(event := Event.of(text, name))
        self._is_over = event.is_error
