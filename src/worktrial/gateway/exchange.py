"""Relays one model call: passes the bytes on as they come, and reads the usage from them."""

import asyncio
import contextlib
import json
import re
import time
from contextlib import AbstractAsyncContextManager
from dataclasses import replace

import aiohttp
from aiohttp import web

from worktrial.core.agent import PARENT_HEADER
from worktrial.core.records import Billing, Call, Usage, now
from worktrial.core.text import shorten
from worktrial.core.units import format_duration
from worktrial.gateway.access import NoCredentials
from worktrial.gateway.admission import Admitted
from worktrial.gateway.blame import Failure, error_in, failure_of
from worktrial.gateway.meter import BYTES_PER_TOKEN, Meter
from worktrial.gateway.outbound import data_of, events_of, headers_of, is_stream, read_whole
from worktrial.gateway.service import MAX_WAIT, Service, retry_after
from worktrial.gateway.wire import (
    NO_ANSWER,
    Json,
    StreamedReply,
    as_dollars,
    as_text,
    parse_object,
)

SCRIPTED_HEADER = "x-worktrial-scripted"
_IMAGE = re.compile(rb"(?:iVBORw0KGgo|/9j/4)[\w+/=-]*")
_TOKENS_AN_IMAGE = 1500
_KEEP_ALIVE = re.compile(r'\s*(\{\s*"type":\s*"(ping|keepalive)".*)?', re.DOTALL)
_LOG_DELAY = 0.1
LAST_WORDS = 5.0  # Seconds that a server has to close a stream once its answer is complete.
_CUT = (
    "the server cut the prompt to {:,} tokens, and answered as if it had read it all. Give it a "
    "longer context (for Ollama, with $OLLAMA_CONTEXT_LENGTH)"
)


def refusal(
    status: int, message: str, *, retry: bool = False, param: str | None = None
) -> web.Response:
    """An error in a shape that the clients of every API can read."""
    kind = "api_error" if retry else "invalid_request_error"
    error = {"type": kind, "code": status, "message": message, "param": param}
    headers = {"x-should-retry": str(retry).lower()}
    return web.json_response({"type": "error", "error": error}, status=status, headers=headers)


class Exchange:
    def __init__(
        self, admitted: Admitted, meter: Meter, service: Service, agent: web.Request
    ) -> None:
        self.failure: Failure | None = None
        self.may_retry = False  # It failed, and the agent has been sent nothing.
        self.told_to_wait: float | None = None
        self._admitted = admitted
        self._wire = admitted.wire
        self._meter = meter
        self._service = service
        self._agent = agent
        self._stream: StreamedReply | None = None
        self._header_cost: float | None = None
        self._logged = self._settled = False
        mapped = not admitted.asked_model.endswith(admitted.model)
        call = Call(
            number=0,
            api=admitted.wire.name,
            model=admitted.model,
            started=now(),
            usage=Usage(input=_estimate_input(admitted.body)),
            estimated=True,
            asked_for=shorten(admitted.asked_model, 100) if mapped else None,
            parent=agent.headers.get(PARENT_HEADER, "")[:200] or None,
        )
        self._call = meter.begin(call, admitted, lambda: agent.transport is None)

    async def relay(
        self, sending: AbstractAsyncContextManager[aiohttp.ClientResponse]
    ) -> web.StreamResponse:
        """`sending` is the request to the server, not yet entered."""
        # Logging a long conversation takes milliseconds, so it is done while the model thinks.
        logging = asyncio.get_running_loop().call_later(_LOG_DELAY, self._log_request)
        try:
            async with sending as reply:
                self._note(status=reply.status, scripted=SCRIPTED_HEADER in reply.headers)
                with contextlib.suppress(KeyError, ValueError):
                    # LiteLLM says 0 where it does not know.
                    cost = float(reply.headers["x-litellm-response-cost"])
                    self._header_cost = as_dollars(cost) or None
                if is_stream(reply):
                    return await self._relay_stream(reply)
                return self._settle_whole(await read_whole(reply, self._meter.upstream))
        except (aiohttp.ClientError, TimeoutError, NoCredentials) as error:
            # Unless the server had begun to answer, or was still at work, nothing is owed.
            if self._call.status != 200 and not isinstance(error, aiohttp.SocketTimeoutError):
                self._note(usage=Usage(), estimated=False)
            self._settle_failed({}, Failure("service", self._describe(error), may_pass=True))
            self.may_retry = True
            return refusal(502, self._describe(error), retry=True)
        finally:
            logging.cancel()
            if not self._settled:
                self._settle_stream(problem=None)

    def _settle_whole(self, response: web.Response) -> web.Response:
        assert isinstance(response.body, bytes)
        status, start = response.status, response.body.lstrip()[:1]
        # Google puts some errors in a list.
        reply = parse_object(response.body.strip()[1:-1] if start == b"[" else response.body)
        self.told_to_wait = retry_after(response.headers, response.body)
        if status == 200 and reply and not error_in(reply):
            self._settle_complete(reply)
        else:
            # An answer that was cut short is owed for, and so keeps its estimate.
            if status != 200 or reply or start not in (b"", b"{"):
                self._note_bill(reply, self._wire.usage(reply) or Usage())
            text = " ".join(response.body[:900].decode(errors="replace").split())
            self._settle_failed(reply, self._failure(status, reply, text or "an empty reply"))
        discouraged = response.headers.get("x-should-retry") == "false"
        self.may_retry = bool(self.failure and self.failure.may_pass and not discouraged)
        return response

    async def _relay_stream(self, reply: aiohttp.ClientResponse) -> web.StreamResponse:
        agent, meter = self._agent, self._meter
        self._stream = stream = self._wire.streamed_reply(self._admitted.asked)
        response = web.StreamResponse(headers=headers_of(reply, meter.upstream))
        last_events, closing = bytearray(), None
        problem = "the stream ended early"
        # If the agent hangs up, read on: the call is paid for, and its usage comes last.
        with contextlib.suppress(ConnectionError):
            await response.prepare(agent)
        try:
            async for event in events_of(reply, meter.upstream):
                if not _KEEP_ALIVE.fullmatch(data := data_of(event)):
                    meter.heard = True
                    meter.pending[self._call.number].last_heard = time.monotonic()
                wanted = stream.add(data)
                if wanted and stream.complete:
                    # Held until the call is settled, so that the agent's next meets the new total.
                    last_events += event
                    if closing is not None:
                        closing.cancel()
                    closing = asyncio.get_running_loop().call_later(LAST_WORDS, reply.close)
                elif wanted:
                    with contextlib.suppress(ConnectionError):
                        await response.write(event)
        except (aiohttp.ClientError, TimeoutError) as error:
            problem = f"the stream broke: {self._describe(error)}"
            if not stream.complete and agent.transport is not None:
                agent.transport.close()  # The agent should see it break too.
        self._settle_stream(problem)
        with contextlib.suppress(ConnectionError):
            await response.write(last_events)
        return response

    def _settle_stream(self, problem: str | None) -> None:
        reply = self._stream.body() if self._stream else {}
        complete = self._stream is not None and self._stream.complete
        if complete and not error_in(reply):
            self._settle_complete(reply)
            return
        self._note_bill(reply, self._wire.usage(reply) if complete else None)
        if problem is None:
            self._settle(reply)
        else:
            self._settle_failed(reply, self._failure(200, reply, problem))

    def _settle_complete(self, reply: Json) -> None:
        """It came whole and holds no error, which does not yet make it an answer."""
        usage, reason = self._wire.usage(reply), self._wire.reason(reply)
        self._note_bill(reply, usage or (Usage() if reason == NO_ANSWER else None))
        ending, admitted = self._wire.endings.get(reason), self._admitted
        if ending is None or ending == "account":
            why = f"ended with '{shorten(reason, 60)}'" if reason != NO_ANSWER else "held no answer"
            # To ask again for an answer that is too long for the service would only pay twice.
            may_pass = ending is None and reason != "CONTINUATION"
            self._settle_failed(reply, Failure(ending or "service", f"a reply {why}", may_pass))
        elif usage and self._service.prompts.was_cut(
            self._meter.key, admitted.asked, self._wire.inputs(admitted.asked), reply, usage.input
        ):
            self._settle_failed(reply, Failure("service", _CUT.format(usage.input)))
        else:
            self._service.note_answer(admitted, self._call.usage)
            cut_off, blocked = ending == "cut_off", ending == "blocked"
            if self._wire.name == "responses":  # There, llama.cpp and Ollama call it completed.
                cut_off |= 0 < self._wire.output_cap(admitted.asked) == self._call.usage.output
            self._settle(reply, outcome="answered", cut_off=cut_off, blocked=blocked)

    def _failure(self, status: int, reply: Json, text: str) -> Failure:
        wait, has_worked = self.told_to_wait, self._admitted.wire.name in self._service.working_apis
        failure = failure_of(status, reply, text, has_worked=has_worked, waits=wait is not None)
        if failure.blame == "service" and wait and wait > MAX_WAIT:
            # Every trial in the queue would meet the same.
            message = f"{failure.message} (it asks for a wait of {format_duration(wait)})"
            return Failure("account", message)
        return failure

    def _settle_failed(self, reply: Json, failure: Failure) -> None:
        self.failure = replace(failure, message=failure.message.rstrip(".!"))
        outcome = "rejected" if failure.blame == "request" else "failed"
        self._settle(reply, outcome=outcome, error=failure.message, blocked=failure.blocked)

    def _note_bill(self, reply: Json, usage: Usage | None) -> None:
        billing = self._wire.billing(reply)
        if billing.reported_usd is None and self._header_cost:
            billing = billing.model_copy(update={"reported_usd": self._header_cost})
        self._note(
            usage=usage or self._estimate(reply),
            estimated=usage is None,
            billing=None if billing == Billing() else billing,
            answered_by=shorten(as_text(reply.get("model") or reply.get("modelVersion")), 200)
            or None,
        )

    def _log_request(self) -> None:
        if not self._logged:
            self._logged = True
            try:
                self._meter.traffic.add_request(self._call.number, self._admitted.asked)
            except RecursionError:
                pass  # Nested too deeply to be worth keeping.
            except OSError as error:
                self._meter.breakdown = error

    def _estimate(self, reply: Json) -> Usage:
        known = self._wire.usage(reply) or self._call.usage
        step = self._wire.step(reply)
        written = len(step.message) + len(step.reasoning)
        written += sum(len(json.dumps(call.arguments)) for call in step.tool_calls)
        return known.model_copy(update={"output": max(known.output, written // BYTES_PER_TOKEN)})

    def _settle(self, reply: Json, **facts: object) -> None:
        if not self._settled:
            self._settled = True
            self._log_request()
            self._note(**facts)
            self._meter.settle(self._call, reply, self.failure)

    def _note(self, **facts: object) -> None:
        self._call = self._call.model_copy(update=facts)

    def _describe(self, error: Exception) -> str:
        text = (
            str(error) if isinstance(error, NoCredentials) else f"{type(error).__name__}: {error}"
        )
        return self._meter.upstream.redacted(text.encode(errors="replace"), is_error=True).decode()


def _estimate_input(body: bytes) -> int:
    """An image is far fewer tokens than its bytes suggest."""
    images = _IMAGE.findall(body) if len(body) > 20_000 else []
    return (len(body) - sum(map(len, images))) // BYTES_PER_TOKEN + _TOKENS_AN_IMAGE * len(images)
