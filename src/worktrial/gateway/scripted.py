"""A model server that follows a script, in every wire API. Its results are labelled scripted."""

import json
import re
from collections.abc import Iterator
from itertools import groupby

from aiohttp import web

from worktrial.core.trajectory import SHELL_TOOLS, Step
from worktrial.gateway.exchange import SCRIPTED_HEADER, refusal
from worktrial.gateway.gemini import field
from worktrial.gateway.meter import BYTES_PER_TOKEN
from worktrial.gateway.responses import offered_tools
from worktrial.gateway.script import Script, ScriptedTool, ScriptedUsage, Turn
from worktrial.gateway.scripted_replies import WRITERS, Answer, compacted
from worktrial.gateway.scripted_rules import flaw_in
from worktrial.gateway.wire import Json, Wire, as_object, as_text, objects, parse_object
from worktrial.gateway.wires import WIRES

_SCHEMA_KEYS = ("input_schema", "parameters", "parametersJsonSchema", "parameters_json_schema")


class ScriptedModel:
    def __init__(self, script: Script) -> None:
        self._script = script

    async def handle(self, request: web.Request) -> web.StreamResponse:
        body = await request.read()
        routes = ((wire, wire.route(request.path)) for wire in WIRES.values())
        wire, route = next((pair for pair in routes if pair[1]), (None, None))
        if wire is None or route is None:
            return refusal(404, "The scripted model has no such endpoint.")
        if route.free:
            count = len(body) // BYTES_PER_TOKEN
            return web.json_response({"input_tokens": count, "totalTokens": count})
        asked = parse_object(body)
        if flaw := flaw_in(wire.name, request.headers, asked):
            return refusal(400, ": ".join(flaw), param=flaw[0])
        answer = self._answer(wire, asked, len(body))
        whole, events = WRITERS[wire.name]
        headers = {SCRIPTED_HEADER: "1"}
        if route.path.endswith("/compact"):
            return web.json_response(compacted(answer), headers=headers)
        if not asked.get("stream") and "stream" not in route.path:
            return web.json_response(whole(answer), headers=headers)
        response = web.StreamResponse(headers=headers | {"content-type": "text/event-stream"})
        await response.prepare(request)
        for event in events(answer):
            await response.write(event.encode())
        return response

    def _answer(self, wire: Wire, asked: Json, size: int) -> Answer:
        told = list(wire.inputs(asked))
        prompt = "\n".join(p.message for p in told if isinstance(p, Step) and p.source == "user")
        number = sum(is_turn for is_turn, _ in groupby(part is None for part in told))
        turn = self._script.turn(prompt, number)
        tool, namespace = _tool_for(turn, list(_offered(asked)))
        written = len(turn.say) + (len(json.dumps(tool.arguments)) if tool else 0)
        usage = turn.usage or ScriptedUsage(
            input=size // BYTES_PER_TOKEN, output=1 + written // BYTES_PER_TOKEN
        )
        return Answer(
            f"scripted_{number + 1}", asked, turn.say, tool, namespace, usage, turn.cut_off
        )


def _offered(asked: Json) -> Iterator[Json]:
    for tool in offered_tools(asked):
        yield from objects(field(tool, "functionDeclarations"))
        if "tools" not in tool:  # A namespace is no tool itself.
            yield as_object(tool.get("function")) or tool


def _tool_for(turn: Turn, offered: list[Json]) -> tuple[ScriptedTool | None, str | None]:
    """The call under the name that this agent knows the tool by, and the tool's namespace."""
    by_name = {as_text(tool.get("name")): tool for tool in offered}
    if turn.shell is not None:
        name = next((name for name in SHELL_TOOLS if name in by_name), "bash")
        schema: Json = next(filter(None, map(by_name.get(name, {}).get, _SCHEMA_KEYS)), {})
        arguments = dict.fromkeys(schema.get("required", ()), "scripted")
        arguments["cmd" if "cmd" in schema.get("properties", ()) else "command"] = turn.shell
    elif turn.tool is not None:
        name, arguments = turn.tool.name, turn.tool.arguments
        if name not in by_name:
            ending = re.compile(rf"[_.-]{re.escape(name)}$")
            name = min(filter(ending.search, by_name), key=len, default=name)
    else:
        return None, None
    return ScriptedTool(name=name, arguments=arguments), by_name.get(name, {}).get("namespace")
