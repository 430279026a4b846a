"""Finds the agent's reply in a response, and never guesses among several fields."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from worktrial.contrib.services.events import NOT_JSON, Body, Event
from worktrial.contrib.services.paths import JsonPath, leaves_of
from worktrial.contrib.services.template import as_text
from worktrial.plugins import AgentCrashed, Fault
from worktrial.plugins.text import first_few

_CHAT = JsonPath.parse("choices.0.message.content")
_CHAT_STREAM = JsonPath.parse("choices.0.delta.content")
_FINISH = JsonPath.parse("choices.0.finish_reason")
_USUAL = (
    "reply",
    "answer",
    "response",
    "output",
    "result",
    "text",
    "content",
    "delta",
    "token",
    "message",
)
_PLAINEST = ("reply", "answer", "response", "output", "text", "content")
# What stands beside a reply, and is never one.
_BESIDE = re.compile(
    r"id|.*(_id|Id|_at|_ms|_reason|_duration|_count|tokens)|session|model|status|role|type|event"
    r"|object|created|timestamp|version|index|done|ok|success|usage|cost(_usd)?|meta(data)?"
    r"|errors?|detail|exception|traceback"
)
_NOT_PIECES = ("done", "end", "close", "start", "ping", "heartbeat", "keepalive")
_MAX_PATHS = 2000


@dataclass(frozen=True)
class ReplyFinder:
    path: JsonPath | None
    event: str | None  # The only kind of event that holds the reply.
    last_only: bool
    others: Sequence[JsonPath]  # Those that the experiment names for something else.
    quote: Callable[[str], str]

    def reply_in(self, body: Body, has_files: bool) -> str:
        if body.is_text and self.path is None:
            return body.events[0].text
        failed = next((event for event in body.events if event.is_error), None)
        if failed and (body.is_stream or self.path is None):
            raise AgentCrashed(f"It answered with an error: {self.quote(failed.text)}")
        events = [event for event in body.events if self.event in (None, event.kind)]
        if body.is_stream and self.path is None and _is_plain(events):
            pieces = _plain_pieces(events)
        elif path := self.path or self._only_path(events, body):
            found = ((event.kind, path.find(event.value)) for event in _without_echo(events, path))
            pieces = [
                (kind, as_text(v)) for kind, v in found if v is not None and v is not NOT_JSON
            ]
        else:
            pieces = []
        if pieces:
            return pieces[-1][1] if self.last_only else self._joined(pieces)
        if has_files and self.path is None:
            return ""
        raise AgentCrashed(self._nothing_in(body))

    def _only_path(self, events: Sequence[Event], body: Body) -> JsonPath | None:
        if any(isinstance(event.fields.get("choices"), list) for event in events):
            return _CHAT_STREAM if body.is_stream else _CHAT
        own = (event.fields for event in events)
        if not body.is_stream and (
            usual := [n for fields in own for n in _PLAINEST if n in fields]
        ):
            value = events[0].fields[usual[0]]
            # Its sources may stand beside it, and must not be taken for it when it is null.
            if len(usual) == 1 and not isinstance(value, dict | list):
                return JsonPath((usual[0],))
        found = {
            path: value
            for path, value in islice(_leaves(events), _MAX_PATHS)
            if not any(map(_BESIDE.fullmatch, path.parts))
            and not any(path.parts[: len(other.parts)] == other.parts for other in self.others)
        }
        named = [path for name in _USUAL for path in found if path.parts[-1:] == (name,)]
        texts = [path for path, value in found.items() if isinstance(value, str)]
        if len(found) <= 1:
            return next(iter(found), None)
        if len(named) == 1 and set(texts) <= set(named):
            return named[0]
        likely = list(dict.fromkeys([*named, *texts, *found]))
        raise _set_up(
            f"the reply could be at any of {self._listed(likely)}. "
            f"Name one, as in `reply: {self._listed(likely[:1])}`."
        )

    def _joined(self, pieces: list[tuple[str, str]]) -> str:
        pieces = [(kind, text) for kind, text in pieces if text]
        kinds = list(dict.fromkeys(kind for kind, _ in pieces))
        if len(kinds) <= 1:
            return "".join(text for _, text in pieces)
        # Many streams end with an event of another kind, which has all their pieces again.
        before, last = "".join(text for _, text in pieces[:-1]), pieces[-1][1]
        if before.strip() == last.strip():
            return last
        raise _set_up(
            f"its stream has text in events of several kinds: {self._listed(kinds)}. Name the "
            f"reply's, as in `settings: {{event: {self._listed(kinds[-1:])}}}`."
        )

    def _nothing_in(self, body: Body) -> str:
        paths = dict.fromkeys(path for path, _ in islice(_leaves(body.events), _MAX_PATHS))
        where = f"nothing at `{self.path}`" if self.path else "no reply"
        if self.event:
            kinds = dict.fromkeys(event.kind for event in body.events)
            where += f" in an event `{self.event}`. Its events are: {self._listed(kinds)}"
        has = f" It has: {self._listed(paths)}." if paths else ""
        said = self.quote("\n".join(event.text for event in body.events[:50])) or "(empty)"
        return f"Its response has {where}.{has}\nThe response: {said}"

    def _listed(self, names: Iterable[object]) -> str:
        return self.quote(first_few(list(map(str, names)), 20))


def _set_up(message: str) -> Fault:
    return Fault("service", message, lasting=True)


def _leaves(events: Sequence[Event]) -> Iterable[tuple[JsonPath, Any]]:
    for event in events:
        if event.value is not NOT_JSON:
            yield from leaves_of(event.value)


def _without_echo(events: Sequence[Event], path: JsonPath) -> Sequence[Event]:
    """A last event that says `done` may have all the pieces again."""
    if len(events) > 1 and events[-1].fields.get("done") is True:
        *pieces, last = (path.find(event.value) for event in events)
        if last == "".join(piece for piece in pieces if isinstance(piece, str)):
            return events[:-1]
    return events


def _is_plain(events: Sequence[Event]) -> bool:
    """Whether its events are bare pieces of text. Some such pieces, as `4`, are JSON by chance."""
    pieces = [event for event in events if event.kind not in _NOT_PIECES and event.text]
    objects = sum(isinstance(event.value, dict) for event in pieces)
    return not objects or objects < len(pieces) / 2


def _plain_pieces(events: Sequence[Event]) -> list[tuple[str, str]]:
    pieces = [event for event in events if event.kind not in _NOT_PIECES]
    are_quoted = all(isinstance(event.value, str) for event in pieces)
    return [(event.kind, event.value if are_quoted else event.text) for event in pieces]


def is_cut_short(body: Body, usually_says_done: bool) -> bool:
    """Where HTTP itself cannot tell, because the server ended the response in good order."""
    if not body.is_stream or body.said_done or any(event.is_error for event in body.events[-1:]):
        return False
    if body.ends_mid_event or usually_says_done:
        return True
    choices = [_FINISH.find(event.fields) for event in body.events if "choices" in event.fields]
    flags = [event.fields["done"] for event in body.events if "done" in event.fields]  # Ollama's.
    kinds = {event.kind for event in body.events}
    return (
        (bool(choices) and not any(choices))
        or (bool(flags) and not any(flags))
        or ("message_start" in kinds and "message_stop" not in kinds)  # Anthropic's.
    )
