"""Whatever an agent asks or a server answers, the gateway meters it and builds a trajectory."""

import json

import pytest
from support.fuzzing import damaged_bytes, damaged_json, damaged_lines, damaged_value, fuzz
from support.gateway_door import USAGE

from worktrial.core.agent import Price
from worktrial.core.records import Call, now
from worktrial.core.settings import Limits
from worktrial.core.trajectory import Trajectory
from worktrial.gateway.admission import Refused, admit
from worktrial.gateway.blame import failure_of
from worktrial.gateway.budget import Budget
from worktrial.gateway.features import Permits, objection_to
from worktrial.gateway.meter import Meter
from worktrial.gateway.requested import requested_in
from worktrial.gateway.script import ScriptedTool, ScriptedUsage
from worktrial.gateway.scripted_replies import WRITERS, Answer
from worktrial.gateway.service import retry_after
from worktrial.gateway.steps import steps_from_traffic
from worktrial.gateway.traffic import TrafficLog
from worktrial.gateway.upstream import Upstream
from worktrial.gateway.wires import WIRES
from worktrial.store.files import _encode

IMAGE = "iVBORw0KGgo" + "A" * 61
TOOL = {"name": "bash", "parameters": {"type": "object"}}
COMMON = {"model": "m", "stream": True, "temperature": 0.5}
REQUESTS = {
    "chat": (
        "/v1/chat/completions",
        COMMON
        | {"max_tokens": 9, "n": 1, "stream_options": {"include_usage": True}}
        | {"tools": [{"type": "function", "function": TOOL}]}
        | {
            "messages": [
                {"role": "user", "content": [{"type": "text", "text": "hi"}, {"url": IMAGE}]},
                {"role": "assistant", "content": None},
                {"role": "tool", "tool_call_id": "call_1", "content": "done"},
            ]
        },
    ),
    "messages": (
        "/v1/messages",
        COMMON
        | {"max_tokens": 9, "system": [{"text": "be good"}], "tools": [TOOL | {"type": "custom"}]}
        | {
            "messages": [
                {"role": "assistant", "content": "yes"},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_1"}]},
            ]
        },
    ),
    "responses": (
        "/v1/responses",
        COMMON
        | {"instructions": "be good", "max_output_tokens": 9, "reasoning": {"effort": "low"}}
        | {"tools": [{"type": "namespace", "name": "n", "tools": [TOOL | {"type": "function"}]}]}
        | {
            "input": [
                {"type": "message", "role": "user", "content": [{"text": "hi"}]},
                {"type": "function_call", "call_id": "call_1"},
                {"type": "function_call_output", "call_id": "call_1", "output": "done"},
            ]
        },
    ),
    "gemini": (
        "/v1beta/models/m:streamGenerateContent",
        {
            "systemInstruction": {"parts": [{"text": "be good"}]},
            "generationConfig": {"maxOutputTokens": 9, "candidateCount": 1},
            "tools": [{"functionDeclarations": [TOOL]}],
            "contents": [
                {"role": "model", "parts": [{"text": "yes"}]},
                {"role": "user", "parts": [{"functionResponse": {"name": "bash", "response": {}}}]},
            ],
        },
    ),
}
UPSTREAM = Upstream("openai", "m", tuple(WIRES), "", price=Price(input=3, output=15))


def answer_to(api):
    tool = ScriptedTool(name="bash", arguments={"command": "ls"})
    return Answer("1", REQUESTS[api][1], "Hello.", tool, None, ScriptedUsage(**USAGE), False)


def store_what_follows(api, traffic):
    call = Call(number=1, api=api, model="m", started=now())
    stored = _encode(Trajectory(steps=steps_from_traffic(traffic, [call])), None)
    Trajectory.model_validate(json.loads(stored))
    requested_in(traffic)


def account_for(api, reply, traffic):
    wire = WIRES[api]
    if usage := wire.usage(reply):
        assert UPSTREAM.cost(usage) >= 0
        assert usage.cache_read + usage.cache_write <= usage.input
        assert Upstream("anthropic", "claude-sonnet-4-5", (), "").cost(usage) >= 0
        priced = Call(number=1, api=api, model="gpt-5", started=now(), usage=usage)
        priced = priced.model_copy(update={"billing": wire.billing(reply)})
        assert UPSTREAM.pricing.priced(priced).cost_usd >= 0
    wire.reason(reply)
    for status in (200, 400):
        failure_of(status, reply, "", has_worked=True, waits=False)
    traffic.write_bytes(b"")
    TrafficLog(traffic).add_reply(1, reply)
    store_what_follows(api, traffic)


@pytest.mark.parametrize("api", WIRES)
def test_a_request(tmp_path, api):
    path, request = REQUESTS[api]
    traffic = tmp_path / "traffic.jsonl"

    def read(body):
        traffic.write_bytes(b"")
        meter = Meter(UPSTREAM, Limits(), Budget(), print, TrafficLog(traffic))
        admitted = admit("POST", path, body, UPSTREAM, True, set())
        objection_to(api, admitted.sent, Permits("m", False, set(), set()))
        assert admitted.fingerprint.repeats(admitted.fingerprint)
        assert UPSTREAM.cost(admitted.max_usage(True)) >= 0
        admitted.wire.streamed_reply(admitted.asked)
        meter.traffic.add_request(1, admitted.asked)
        store_what_follows(api, traffic)

    fuzz(json.dumps(request).encode(), read, 80, damaged_json, clear=(Refused,))


@pytest.mark.parametrize("api", WIRES)
def test_a_whole_reply(tmp_path, api):
    def read(reply):
        account_for(api, reply if isinstance(reply, dict) else {}, tmp_path / "traffic.jsonl")

    sound = WRITERS[api][0](answer_to(api)) | {"error": {"code": "", "details": [{"reason": ""}]}}
    fuzz(sound, read, 80, damaged_value, clear=())


@pytest.mark.parametrize("api", WIRES)
def test_a_streamed_reply(tmp_path, api):
    def read(lines):
        stream = WIRES[api].streamed_reply(REQUESTS[api][1])
        for line in lines.splitlines():
            stream.add(line.decode(errors="replace"))
        account_for(api, stream.body(), tmp_path / "traffic.jsonl")

    events = (event.partition("data: ")[2].strip() for event in WRITERS[api][1](answer_to(api)))
    sound = "\n".join(event for event in events if event != "[DONE]").encode()
    fuzz(sound, read, 80, damaged_lines, clear=())


@pytest.mark.parametrize("header", [b"1.5", b"Wed, 21 Oct 2026 07:28:00 +0100"])
def test_a_request_for_patience(header):
    def read(value):
        wait = retry_after({"retry-after": value.decode(errors="replace")})
        assert wait is None or wait >= 0

    fuzz(header, read, 200, damaged_bytes, clear=())


def test_a_damaged_log_still_gives_a_trajectory(tmp_path):
    traffic = tmp_path / "traffic.jsonl"
    log = TrafficLog(traffic)
    log.add_request(1, REQUESTS["chat"][1])
    log.add_reply(1, WRITERS["chat"][0](answer_to("chat")))

    def read(lines):
        traffic.write_bytes(lines)
        store_what_follows("chat", traffic)

    fuzz(traffic.read_bytes(), read, 100, damaged_lines, clear=())
