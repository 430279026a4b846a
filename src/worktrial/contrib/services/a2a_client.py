"""One turn with an A2A agent, through the official SDK: send a message, and follow its task."""

import asyncio
import contextlib
import json
import time
import uuid
from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from a2a import types
from a2a.client import Client, ClientCallContext, ClientConfig, ClientFactory
from a2a.types import AgentCard, Artifact, Message, Part, StreamResponse, Task, TaskState
from a2a.utils import errors
from google.protobuf import json_format
from yarl import URL

from worktrial.contrib.services.a2a_card import BINDINGS, confined, fetch_card, within
from worktrial.contrib.services.a2a_transport import client_over
from worktrial.contrib.services.connection import MAX_REPLY, Refused, body_of
from worktrial.contrib.services.endpoint import Endpoint
from worktrial.contrib.services.files import File, write_files
from worktrial.contrib.services.outages import Unavailable
from worktrial.contrib.services.service import Call, Service
from worktrial.plugins import AgentCrashed, Fault
from worktrial.plugins.text import format_size

if TYPE_CHECKING:
    from worktrial.contrib.services.a2a import A2aSettings

_AT_WORK = (
    TaskState.TASK_STATE_UNSPECIFIED,
    TaskState.TASK_STATE_SUBMITTED,
    TaskState.TASK_STATE_WORKING,
)
_FAILED = {
    TaskState.TASK_STATE_FAILED: "Its task failed",
    TaskState.TASK_STATE_REJECTED: "It rejected the task",
    TaskState.TASK_STATE_CANCELED: "It cancelled its task",
}
_SET_UP = (
    errors.MethodNotFoundError,
    errors.VersionNotSupportedError,
    errors.ExtensionSupportRequiredError,
)
# The SDK raises the last three for an answer that is JSON of the wrong shape.
_BAD_ANSWER = (errors.A2AError, json_format.Error, ValueError, TypeError, KeyError)
_SHORTEST_POLL, _LONGEST_POLL = 0.02, 1.0
_CANCEL_TIMEOUT = 3.0
CARD_TIMEOUT = 10.0


@dataclass
class _Progress:
    """What the agent has sent so far: a task, or a message alone."""

    earlier: Task  # As it was when it asked the question that this turn answers. Often empty.
    task: Task = field(default_factory=Task)
    message: Message | None = None

    @property
    def is_at_work(self) -> bool:
        return self.message is None and self.task.status.state in _AT_WORK

    def add(self, event: StreamResponse) -> None:
        match event.WhichOneof("payload"):
            case "message":
                self.message = event.message
            case "task":
                self.replace(event.task, is_first=not self.task.id)
            case "status_update":
                self.task.id = event.status_update.task_id
                if self.task.status.HasField("message"):  # As the server's own copy keeps it.
                    self.task.history.append(self.task.status.message)
                self.task.status.CopyFrom(event.status_update.status)
                self.task.metadata.MergeFrom(event.status_update.metadata)
            case "artifact_update":
                self.task.id = event.artifact_update.task_id
                self._add_artifact(event.artifact_update.artifact, event.artifact_update.append)

    def replace(self, task: Task, *, is_first: bool = False) -> None:
        """A task that goes on may be shown as it was, still with the question that we answered."""
        self.task.CopyFrom(task)
        is_same = self.earlier.id and task.status == self.earlier.status
        if is_same and (is_first or task.status.HasField("timestamp")):
            self.task.status.state = TaskState.TASK_STATE_WORKING

    def _add_artifact(self, new: Artifact, append: bool) -> None:
        _end_lines(new.parts)
        old = next((a for a in self.task.artifacts if a.artifact_id == new.artifact_id), None)
        if old is None:
            self.task.artifacts.append(new)
        elif append:
            old.parts.extend(new.parts)
        else:
            old.CopyFrom(new)


class Remote:
    def __init__(self, service: Service, endpoint: Endpoint, settings: "A2aSettings") -> None:
        self._service, self._endpoint, self._settings = service, endpoint, settings
        self._quote = service.connection.quote
        self._card: AgentCard | None = None
        self._contexts: dict[str, str] = {}  # By session, where the agent chose its own id.
        self._waiting: dict[str, Task] = {}  # By session, the task that has asked a question.

    async def exchange(self, call: Call) -> str:
        client = await self._client_for(call)
        progress = _Progress(earlier=self._waiting.get(call.values["session"], Task()))
        try:
            await self._send(client, call, progress)
            await self._poll(client, call, progress)
            self._remember(call, progress)
            return await self._reply_of(progress, call)
        except _SET_UP as error:
            why = f"it does not speak what its card offers: {self._quote(str(error), 200)}"
            raise self._endpoint.wrongly_set_up(why) from None
        except _BAD_ANSWER as error:
            said = f"{type(error).__name__}: {self._quote(str(error), 4000)}"
            raise AgentCrashed(f"It answered with an error: {said}") from None
        finally:
            if progress.task.id and progress.is_at_work:
                await _cancel(client, call, progress.task.id)

    def _remember(self, call: Call, progress: _Progress) -> None:
        session, answer = call.values["session"], progress.message or progress.task
        self._waiting.pop(session, None)
        if progress.task.status.state == TaskState.TASK_STATE_INPUT_REQUIRED:
            self._waiting[session] = progress.task
        if answer.context_id not in ("", session):
            self._contexts[session] = answer.context_id
        call.documents = [json_format.MessageToDict(answer)]

    async def _client_for(self, call: Call) -> Client:
        connection, clock = self._service.connection, call.context.clock
        http = client_over(connection, self._endpoint.headers_for(call.values), clock)
        if self._card is None:
            try:
                with clock.stopped():
                    async with asyncio.timeout(CARD_TIMEOUT):
                        card = await fetch_card(http, self._endpoint, connection)
            except TimeoutError:
                raise Unavailable(f"{self._endpoint.shown} sent no card.", is_silent=True) from None
            self._card = confined(card, self._endpoint, self._settings.endpoint, connection)
        streams = self._settings.streaming and self._card.capabilities.streaming
        # A call that blocks gives no task id until the end, so its task could not be cancelled.
        config = ClientConfig(
            streaming=streams,
            polling=not streams,
            httpx_client=http,
            supported_protocol_bindings=BINDINGS,
        )
        try:
            return ClientFactory(config).create(self._card)
        except ValueError:
            why = "its card offers no version of the protocol that the A2A SDK speaks."
            raise self._endpoint.wrongly_set_up(why) from None

    async def _send(self, client: Client, call: Call, progress: _Progress) -> None:
        session = call.values["session"]
        files = call.files if call.is_first else ()
        parts = [Part(raw=f.content, filename=f.name, media_type=f.media_type) for f in files]
        # A2A has no system prompt.
        orders = [Part(text=call.turn.instruction)] * (call.has_user and call.is_first)
        message = Message(
            role=types.Role.ROLE_USER,
            message_id=str(uuid.uuid4()),
            context_id=self._contexts.get(session, session),
            task_id=progress.earlier.id,
            parts=[*orders, Part(text=call.turn.message), *parts],
            metadata={"app_url": call.values["app_url"]} if call.turn.app_url else None,
        )
        # Polls are not traced: their spans would make a trace look whole before it is.
        context = ClientCallContext(service_parameters=call.own_headers)
        events = client.send_message(types.SendMessageRequest(message=message), context=context)
        try:
            async with contextlib.aclosing(events):  # type: ignore[type-var]
                async for event in events:
                    progress.add(event)
                    if not progress.is_at_work:
                        return
        except Unavailable:
            if not progress.task.id:
                raise  # Otherwise the task lives on, and can be asked for.
        if not progress.task.id:
            raise Unavailable(f"{self._endpoint.shown} cut its stream short.", was_heard=True)

    async def _poll(self, client: Client, call: Call, progress: _Progress) -> None:
        began, delay = time.monotonic(), 0.0
        request = types.GetTaskRequest(id=progress.task.id)
        while progress.is_at_work:
            delay = min(max(_SHORTEST_POLL, (time.monotonic() - began) / 20), _LONGEST_POLL)
            await asyncio.sleep(delay)
            try:
                outages, clock = self._service.outages, call.context.clock
                progress.replace(await outages.outlast(clock, lambda: client.get_task(request)))
            except (errors.TaskNotFoundError, Refused) as error:
                if isinstance(error, Refused) and error.status != 404:
                    raise
                lost = f"{self._endpoint.shown} has lost the task, as a server does that restarts."
                raise Fault("service", lost) from None
        if call.trace:
            call.trace.untraced += delay

    async def _reply_of(self, progress: _Progress, call: Call) -> str:
        task, state = progress.task, progress.task.status.state
        files: dict[str, bytes] = {}
        artifacts = [
            deepcopy(new) for new in task.artifacts if new not in progress.earlier.artifacts
        ]
        if not (self._card and self._card.capabilities.streaming):
            for artifact in artifacts:
                _end_lines(artifact.parts)
        made = [await self._text_of(a.parts, a.name, files, call) for a in artifacts]
        last_word = deepcopy(progress.message or task.status.message)
        _end_lines(last_word.parts)
        said = await self._text_of(last_word.parts, "", files, call)
        write_files(call.turn.output, [File(name, content) for name, content in files.items()])
        if state in _FAILED:
            raise AgentCrashed(
                f"{_FAILED[state]}: {self._quote(said, 4000) or 'it gave no reason.'}"
            )
        if state == TaskState.TASK_STATE_AUTH_REQUIRED:
            why = f"it asks for a sign-in: {self._quote(said, 200)} Check the key in `headers`."
            raise self._endpoint.wrongly_set_up(why)
        result = "\n\n".join(filter(None, made))
        if progress.message or state == TaskState.TASK_STATE_INPUT_REQUIRED:
            return said or result
        if result or said or not task.history or task.history[-1].role != types.Role.ROLE_AGENT:
            return result or said
        return await self._text_of(task.history[-1].parts, "", {}, call)

    async def _text_of(
        self, parts: Iterable[Part], name: str, files: dict[str, bytes], call: Call
    ) -> str:
        """The parts that have a file's name, or are not text, go into `files`."""
        texts, own = [], dict[str, bytearray]()
        for part in parts:
            kind = part.WhichOneof("content")
            if kind == "raw" or (kind and part.filename):
                name = part.filename or name or f"file-{len(files) + 1}"
                content = await self._fetch(part.url, call) if kind == "url" else part.raw
                own.setdefault(name, bytearray()).extend(content or _written(part).encode())
                if sum(map(len, (*files.values(), *own.values()))) > MAX_REPLY:
                    raise AgentCrashed(f"Its files hold more than {format_size(MAX_REPLY)}.")
            else:  # A streamed text comes in parts, which may split a word.
                texts.append(part.text if kind == "text" else f"\n{part.url or _written(part)}\n")
        files |= {name: bytes(content) for name, content in own.items()}
        return "".join(texts).strip("\n")

    async def _fetch(self, address: str, call: Call) -> bytes:
        url, headers = within(self._endpoint.url, address), self._endpoint.headers_for(call.values)
        if url is None:
            url, headers = URL(address), {}
            if url.scheme not in ("http", "https") or url.host not in self._settings.file_hosts:
                raise Fault(
                    "service",
                    f"it returned a file as a link to {self._quote(str(url.host), 100)}, which is "
                    "not fetched. If you trust it, add `settings: {file_hosts: [...]}`.",
                    lasting=True,
                )

        async def download() -> bytes:
            async with self._service.connection.request("GET", url, headers, None, clock) as got:
                if got.status >= 400:
                    raise Refused(got.status, "")
                return await body_of(got)

        clock = call.context.clock
        try:
            return await self._service.outages.outlast(clock, download)
        except Refused as refusal:
            raise AgentCrashed(f"The link to its file gives HTTP {refusal.status}.") from None


def _end_lines(parts: Sequence[Part]) -> None:
    """Parts that were sent together are separate texts, and not the pieces of a streamed one."""
    for part in parts[:-1]:
        if part.text and not (part.filename or part.text[-1].isspace()):
            part.text += "\n"


def _written(part: Part) -> str:
    if not part.HasField("data"):
        return str(part.text)
    # Protobuf keeps every number as a float, and would turn 4 into 4.0.
    text = json.dumps(json_format.MessageToDict(part.data))
    whole = json.loads(text, parse_float=lambda n: int(f) if (f := float(n)).is_integer() else f)
    return json.dumps(whole, ensure_ascii=False)


async def _cancel(client: Client, call: Call, task_id: str) -> None:
    """So that it spends no more. An agent may refuse, and the trial ends the same either way."""
    with contextlib.suppress(Exception), call.context.clock.stopped():
        async with asyncio.timeout(_CANCEL_TIMEOUT):
            await client.cancel_task(types.CancelTaskRequest(id=task_id))
