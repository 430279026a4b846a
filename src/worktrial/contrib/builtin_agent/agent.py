"""The loop: ask the model, run the tools that it calls, and keep the context within bounds."""

import itertools
import re
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter
from pydantic_ai.messages import ModelResponse, TextPart

from worktrial.contrib.builtin_agent import prompts
from worktrial.contrib.builtin_agent.history import History, Turn, compact
from worktrial.contrib.builtin_agent.model import Model, ModelFailure, Overflow, log
from worktrial.contrib.builtin_agent.tools import Notes, Result, Tool, answer
from worktrial.contrib.builtin_agent.window import clip

_MAX_STALLS = 4  # Answers in a row that are empty or cut off, and get no tool run.
_MEMORY = TypeAdapter(tuple[History, str])  # With the notes.


@dataclass(frozen=True)
class Toolbox:
    tools: dict[str, Tool]
    notes: Notes  # Those that its `note` tool writes.


class Agent:
    def __init__(
        self, model: Model, toolbox: Toolbox, instruction: str, cwd: str, *, has_user: bool = False
    ) -> None:
        self._model, self._toolbox = model, toolbox
        self.out_of_steps = False
        self._definitions = [tool.definition() for tool in toolbox.tools.values()]
        system = (prompts.WITH_A_USER if has_user else prompts.SYSTEM).format(cwd=cwd)
        system += f"\n\n{prompts.SUBAGENT}" if model.depth else ""
        tool_bytes = sum(len(f"{t.description}{t.schema}") for t in toolbox.tools.values())
        self._history = History(system, instruction, tool_bytes)

    def save(self, path: Path) -> None:
        history = self._history
        for turn in history.turns:
            turn.results = [replace(result, images=()) for result in turn.results]
        path.write_bytes(_MEMORY.dump_json((history, self._toolbox.notes.text)))

    def resume(self, path: Path, heard: str) -> None:
        self._history, self._toolbox.notes.text = _MEMORY.validate_json(path.read_bytes())
        self._history.turns[-1].heard = heard

    async def run(self, max_steps: int | None) -> str:
        """Returns the model's last words."""
        said, stalls = "", 0
        for step in range(1, max_steps + 1) if max_steps else itertools.count(1):
            response = await self._ask()
            text, cut_off = (response.text or "").strip(), response.finish_reason == "length"
            self._log(f"step {step} ({response.usage.input_tokens:,} tokens in) {text}")
            # An answer that was cut off is continued, so its pieces belong together.
            said = f"{said}\n{text}".strip() if stalls else text
            if text and not cut_off and not response.tool_calls:
                self._history.add(Turn(response, []))
                return said
            turn = await self._act(response, cut_off)
            stalls = 0 if len(response.tool_calls) > int(cut_off) else stalls + 1
            if stalls == _MAX_STALLS:
                raise ModelFailure(f"{stalls} answers in a row were empty or cut off")
            if self._model.depth and step + 1 == max_steps:
                turn.remark = prompts.LAST_STEP
            self._history.add(turn)
        self.out_of_steps = True
        self._log(f"stopped at the limit of {max_steps} steps")
        return f"Stopped unfinished, at the limit of {max_steps} steps. {said}"

    async def _ask(self) -> ModelResponse:
        history, model, notes = self._history, self._model, self._toolbox.notes
        if dropped := history.drop_old_images(model.window.images):
            self._log(f"dropped {dropped} old images")
        if history.tokens() > model.window.full_at:
            await compact(history, notes.text, model)
        while True:
            try:
                return await model.ask(history.messages(), self._definitions)
            except Overflow:
                if not history.turns:  # Only the instruction, the notes and a summary are left.
                    raise
                model.window.size = min(model.window.size, history.tokens())
                self._log(f"overflow: the window is taken to be {model.window.size:,} tokens")
                await compact(history, notes.text, model, forced=True)

    async def _act(self, response: ModelResponse, cut_off: bool) -> Turn:
        calls = response.tool_calls
        if not calls:
            # Servers refuse a past answer that is empty, or that is only unfinished reasoning.
            parts = [TextPart((response.text or "").strip() or "(nothing)")]
            remark = prompts.CUT_OFF if cut_off else prompts.EMPTY
            return Turn(replace(response, parts=parts), [], remark)
        results = []
        for call in calls:  # In order: a click must come before the screenshot that shows it.
            self._log(f"  > {call.tool_name} {call.args or ''}")
            if cut_off and call is calls[-1]:
                call.args, result = {}, Result(prompts.CALL_CUT_OFF, failed=True)
            else:
                result = await answer(call, self._toolbox.tools)
            self._log(f"  {'!' if result.failed else '<'} {result.text[:400]}")
            most = self._model.window.result_bytes(len(calls))
            results.append(replace(result, text=clip(result.text, most)))
            # Servers also refuse a past call by a name that no tool could have.
            call.tool_name = re.sub(r"[^\w-]", "_", call.tool_name, flags=re.ASCII)[:64] or "_"
        return Turn(response, results)

    def _log(self, text: str) -> None:
        log(self._model.depth, text)
