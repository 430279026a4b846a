"""The `http` harness: a POST of JSON for each turn."""

import contextlib
import functools
import json
from collections.abc import AsyncIterator
from typing import Any, Literal

import aiohttp

from worktrial.contrib.services.app_relay import APP_HEADER
from worktrial.contrib.services.connection import start_of
from worktrial.contrib.services.endpoint import refuse_literal_secret, secrets_among
from worktrial.contrib.services.events import Body, Event, read_body
from worktrial.contrib.services.files import File, as_appendix, files_in, write_files
from worktrial.contrib.services.outages import Unavailable
from worktrial.contrib.services.paths import JsonPath, leaves_of
from worktrial.contrib.services.replies import ReplyFinder, is_cut_short
from worktrial.contrib.services.service import (
    Call,
    Description,
    Service,
    ServiceSettings,
    open_service,
)
from worktrial.contrib.services.template import FOR_TRACES, SLOT, Template
from worktrial.plugins import (
    AgentCrashed,
    AgentSettings,
    Respond,
    ResponderContext,
    SettingError,
    Traits,
)

DEFAULT_REQUEST = {"message": "{{message}}", "session": "{{session}}"}
_USUAL_FILES = JsonPath(("files",))
_WITHOUT = {
    "instruction": "the service hears the user, and is not told the task's instruction",
    "app_url": f"the service learns of the task's app only from the header {APP_HEADER}",
}
_HEADERS = {
    "content-type": "application/json",
    "accept": "application/json, text/event-stream, */*",
    "user-agent": "worktrial",
}


class HttpSettings(ServiceSettings):
    files: str | None = None  # Where the files that it returns are, if not at `files`.
    event: str | None = None  # The kind of event in a stream that holds the reply.
    stream: Literal["join", "last"] = "join"


class Http:
    traits = Traits(
        settings=HttpSettings,
        keys=frozenset(
            {"url", "headers", "proxy", "request", "reply", "usage", "traces", "version"}
        ),
        runs_in=("host",),
        speaks_mcp=False,
    )

    def __init__(self, agent: AgentSettings) -> None:
        self.version = agent.version
        self.settings = HttpSettings.model_validate(agent.settings)
        self.described = Description(agent, in_url=("session",))
        self.request = _request_of(agent)
        self.has_default_request = agent.request is None
        self.reply = None if agent.reply is None else JsonPath.parse(agent.reply, "reply")
        self.files = (
            JsonPath.parse(self.settings.files, "settings") if self.settings.files else None
        )
        hidden = secrets_among(self.request.variables.values())
        self.secrets = self.described.endpoint.secrets | hidden

    @contextlib.asynccontextmanager
    async def open(self, context: ResponderContext) -> AsyncIterator[Respond]:
        async with open_service(self.described, context) as service:
            yield functools.partial(
                service.respond,
                exchange=_Poster(self, service).exchange,
                send_files=self.settings.send_files,
                has_state="session" in self.request.names | self.described.endpoint.names,
            )


def _request_of(agent: AgentSettings) -> Template:
    given = DEFAULT_REQUEST if agent.request is None else agent.request
    if isinstance(given, str) and not SLOT.fullmatch(given) and given.lstrip().startswith("{"):
        raise SettingError("request", "is one text. Take away the quotes around the whole of it.")
    for path, value in leaves_of(given):
        if any(map(SLOT.search, path.parts)):
            raise SettingError("request", "only a value may hold a placeholder or a variable.")
        refuse_literal_secret("request", path.parts[-1] if path.parts else "", value)
    allowed = ["message", "messages", "session", "files", "instruction", "app_url"]
    allowed += FOR_TRACES if agent.traces else ()
    request = Template("request", given, allowed)
    if not request.names & {"message", "messages"}:
        raise SettingError("request", 'has no "{{message}}", so the agent would not get its task.')
    return request


class _Poster:
    def __init__(self, harness: Http, service: Service) -> None:
        self._harness, self._service = harness, service
        self._endpoint = harness.described.endpoint
        self._says_done = False
        self._finder = ReplyFinder(
            harness.reply,
            harness.settings.event,
            last_only=harness.settings.stream == "last",
            others=[harness.files or _USUAL_FILES, *harness.described.usage.paths.values()],
            quote=service.connection.quote,
        )

    async def exchange(self, call: Call) -> str:
        url = self._endpoint.url_for(call.values)
        headers = _HEADERS | call.own_headers | self._endpoint.headers_for(call.values)
        sent = json.dumps(self._body_of(call)).encode()
        request = self._service.connection.request("POST", url, headers, sent, call.context.clock)
        async with request as response:
            if response.status >= 400:
                raise await self._crash_of(response, call)
            body = await read_body(response, expects_json=self._harness.reply is not None)
        if is_cut_short(body, self._says_done):
            told = f"{self._endpoint.shown} cut its stream short."
            raise Unavailable(told, was_heard=True, had_begun=True)
        self._says_done |= body.said_done
        call.documents = [event.value for event in body.events]
        files = self._files_in(body)
        write_files(call.turn.output, files)
        if body.is_text and self._harness.reply is None and body.events[0].fields:
            self._service.notify(
                "a response is JSON under another content type, and all of it is taken as the "
                "reply. If the reply is one field of it, name that in `reply`."
            )
        return self._finder.reply_in(body, has_files=bool(files))

    def _body_of(self, call: Call) -> Any:
        values, names = self._values_of(call), self._harness.request.names
        body = self._harness.request.fill(values)
        wanted = ["instruction"] * (call.has_user and "messages" not in names)
        wanted += ["app_url"] * bool(call.turn.app_url)
        if self._harness.has_default_request:
            return body | {name: values[name] for name in wanted}
        for name in sorted(set(wanted) - names):
            self._service.notify(f'`request` has no "{{{{{name}}}}}", so {_WITHOUT[name]}.')
        return body

    def _values_of(self, call: Call) -> dict[str, Any]:
        message = call.turn.message
        messages = [dict(said) for said in call.turn.messages]
        files = []
        if "files" in self._harness.request.names:
            files = [file.as_json() for file in call.files]
        elif call.files:
            appendix = as_appendix(call.files)
            self._service.notify(
                '`request` has no "{{files}}", so a task\'s files are added to its first message.'
            )
            message += appendix if call.is_first else ""
            for first in [said for said in messages if said["role"] == "user"][:1]:
                first["content"] += appendix
                call.sent.append(first["content"])
        told = {"message": message, "messages": messages, "instruction": call.turn.instruction}
        return {**call.values, **told, "files": files}

    async def _crash_of(self, response: aiohttp.ClientResponse, call: Call) -> AgentCrashed:
        text = (await start_of(response)).decode(errors="replace")
        call.documents = [Event.of(text).value]
        said = self._service.connection.quote(text, 4000) or "(empty)"
        mend = "\nIf it does so for every task, check `request`." * (response.status in (400, 422))
        return AgentCrashed(f"It answered HTTP {response.status}: {said}{mend}")

    def _files_in(self, body: Body) -> list[File]:
        """A field that happens to be called `files` may hold anything, such as its sources."""
        named, files = self._harness.files, []
        if body.is_text and self._harness.reply is None:
            return []
        for event in body.events:
            listed = (named or _USUAL_FILES).find(event.value)
            if (found := files_in(listed)) is None and named and listed is not None:
                raise AgentCrashed(
                    f"What it has at `{named}` is not a list of files, each with a `name`, and "
                    "`text` or `base64`."
                )
            files += found or []
        return files
