"""A scripted model that fails at random, and keeps its own books of what it served."""

import asyncio
import json
import re
from collections import Counter
from dataclasses import dataclass

from aiohttp import web
from support.model_server import error

from worktrial.gateway.script import ScriptedUsage
from worktrial.gateway.scripted_replies import WRITERS, Answer

JUDGE = "judge"
ERRORS = {
    "500": error(500),
    "529": error(529, "overloaded"),
    "429": error(429, "slow down", {"retry-after-ms": "10"}),
}
BREAKS = ("cut off", "ended early", "error in a stream")
FAILED = 'event: error\ndata: {"type": "error", "error": {"message": "overloaded"}}\n\n'


@dataclass(frozen=True)
class Bill:
    task: str
    model: str
    input: int
    output: int  # No two bills have the same, so each can be found among the run's calls.


class UnreliableModel:
    def __init__(self, script_for, chance, failure_rate):
        """`script_for` takes a task's number and a model's name."""
        self._script_for = script_for
        self._chance = chance
        self._failure_rate = failure_rate
        self.bills = []
        self.mishaps = Counter()
        self.delay = 0.0

    async def handle(self, request):
        body = await request.read()
        await asyncio.sleep(self.delay)
        mishap = None
        if self._chance.random() < self._failure_rate:
            mishap = self._chance.choice([*ERRORS, "hung up", *BREAKS, *BREAKS])
            self.mishaps[mishap] += 1
        if mishap in ERRORS:
            return await ERRORS[mishap](request)
        if mishap == "hung up":
            _hang_up(request)
            return web.Response()
        answer = self._answer(body)
        whole, events = WRITERS["messages" if request.path.endswith("messages") else "chat"]
        streamed = answer.request.get("stream")
        pieces = list(events(answer)) if streamed else [json.dumps(whole(answer))]
        kind = "text/event-stream" if streamed else "application/json"
        response = web.StreamResponse(headers={"content-type": kind})
        await response.prepare(request)
        await response.write(self._spoiled(pieces, mishap).encode())
        if mishap == "cut off":
            await asyncio.sleep(0.01)
            _hang_up(request)
        return response

    def _answer(self, body):
        asked, task = json.loads(body), re.search(rb"task-(\d+)", body)
        bill = Bill(task[0].decode(), asked["model"], len(body) // 3, 100 + len(self.bills))
        self.bills.append(bill)
        if bill.model == JUDGE:
            text = json.dumps({"criteria": [{"met": b"All is well" in body, "reason": "read"}]})
        else:
            text = self._script_for(int(task[1]), bill.model)
        usage = ScriptedUsage(input=bill.input, output=bill.output)
        return Answer(str(bill.output), asked, text, None, None, usage, cut_off=False)

    def _spoiled(self, pieces, mishap):
        if mishap is None:
            return "".join(pieces)
        *kept, last = pieces[: self._chance.randint(1, len(pieces))]
        if mishap == "error in a stream" and len(pieces) > 1:
            return "".join(kept) + FAILED
        # Between two events, within one, or within the blank line that ends it.
        cut = self._chance.choice([0, self._chance.randrange(len(last)), len(last) - 1])
        return "".join(kept) + last[:cut]


def _hang_up(request):
    if request.transport:
        request.transport.abort()
