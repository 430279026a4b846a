"""Turns ALE's experiment file, and those that it names, into one of ours."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from worktrial.contrib.ale.card import read_card
from worktrial.contrib.ale.experiments import environment
from worktrial.contrib.ale.experiments.agents import Agent, id_of, read_agent
from worktrial.contrib.ale.experiments.files import Section, load_secrets
from worktrial.contrib.ale.lists import chosen_in, read_task_list
from worktrial.plugins import InputError
from worktrial.plugins.files import Document
from worktrial.plugins.tasks import Overrides, Translation
from worktrial.plugins.text import Problems, slug, suggest

_KEYS = (
    *("name", "secret_file", "agent", "agents", "environment", "tasks", "output", "concurrency"),
    *("wall_time_s", "cleanup_mode", "prompt_suffix", "auto_resume", "max_attempts"),
)
_NO_DESKTOP = (
    "ALE gives every agent a desktop. These get none, unless the experiment has "
    "`ale: {desktop: true}`."
)


def translate(document: Document, our_keys: Collection[str], flags: Overrides) -> Translation:
    """Our own keys may be added to the file. They win over what ALE's would give."""
    reader = _Reader(Section(document), flags)
    reader.load_secrets()
    problems = Problems()
    for key in sorted(document.data.keys() - {*_KEYS, *our_keys}):
        problems.add(document.problem((key,), f"unknown key. {suggest(key, [*_KEYS, *our_keys])}"))
    for step in (reader.read_run, reader.read_tasks, reader.read_agents, reader.read_environment):
        with problems.gathering():
            step()
    problems.raise_if_any()
    result = reader.result
    for key in document.data.keys() - _KEYS:
        value = reader.file.take(key, Any)
        is_merged = key in ("ale", "limits") and isinstance(value, dict)
        result.keys[key] = result.keys[key] | value if is_merged else value
    if not (isinstance(ale := result.keys["ale"], dict) and "desktop" in ale):
        result.warnings.append(_NO_DESKTOP)
    return result


class _Reader:
    def __init__(self, file: Section, flags: Overrides) -> None:
        assert file.document.path is not None
        self.file, self._flags = file, flags
        self._folder = file.document.path.parent
        # ALE's machines are on the internet.
        self.result = Translation({"network": "public", "limits": {}, "ale": {}})

    def load_secrets(self) -> None:
        if named := self.file.take("secret_file", str):
            load_secrets(self._path(named), override=True)
        for name in () if named else ("secret/.env", ".env"):
            load_secrets(self._folder / name, override=False)
        for path in sorted(self._folder.glob("secret/eval_time/*.env")):
            load_secrets(path, override=False)

    def read_run(self) -> None:
        file, result, keys = self.file, self.result, self.result.keys
        keys["name"] = file.need("name", str)
        output = file.within("output")
        # Beside ALE's own logs, which are in the folder of that name.
        root = os.path.expanduser(output.take("root", str, ".logs/ale"))
        result.out = Path(root, f"{slug(keys['name'])}.worktrial")
        result.warnings += output.not_honoured(output.left(), "as they are unknown")
        keys["concurrency"] = file.take("concurrency", int, 1)
        keys["retries"] = file.take("max_attempts", Annotated[int, Field(ge=1, le=3)], 3) - 1
        if seconds := file.take("wall_time_s", Annotated[int, Field(gt=0, lt=10**9)]):
            keys["limits"]["time"] = seconds
        keys["ale"]["prompt_suffix"] = file.take("prompt_suffix", str, "")
        if "judge" not in {*self._flags.keys, *file.data}:
            model = os.environ.get("LLM_JUDGE_MODEL") or "gpt-5.4"
            keys["judge"] = {"model": f"openai/{model}"}
            keys["judge"] |= {"base_url": url} if (url := os.getenv("OPENAI_API_BASE")) else {}
            keys["ale"]["own_judge_models"] = True
        if file.take("cleanup_mode", Literal["delete", "stop", "keep"], "delete") != "delete":
            message = "not honoured. To keep the sandboxes of trials that do not pass, give --keep."
            result.warnings.append(file.say("cleanup_mode", message))
        if not file.take("auto_resume", bool, True):
            message = "not honoured: a run always resumes. To start afresh, give another --out."
            result.warnings.append(file.say("auto_resume", message))

    def read_tasks(self) -> None:
        if "tasks" in self._flags.keys:
            return
        given = self.file.need("tasks", Any)
        if isinstance(given, str):
            self.result.positions = read_task_list(self._path(given))
        else:
            self.result.positions = chosen_in(self.file.document, given, ("tasks",))
        self.result.keys["tasks"] = list(map(str, self.result.positions))

    def read_agents(self) -> None:
        wanted, result = self._flags.only_agents, self.result
        result.only_agents = list(wanted)
        if "agents" in self._flags.keys:
            return
        agents, problems = list[Agent](), Problems()
        for file in map(Section.read, self._agent_paths()):
            try:
                agents.append(agent := read_agent(file))
            except InputError as error:
                problems.add(*(error.problems if not wanted or id_of(file) in wanted else ()))
                continue
            if id_of(file) in wanted:
                others = [name for name in result.only_agents if name != id_of(file)]
                result.only_agents = [*others, agent.keys["name"]]
            if not wanted or agent.keys["name"] in result.only_agents:
                result.warnings += agent.warnings
        problems.raise_if_any()
        result.keys["agents"] = [agent.keys for agent in agents]
        if len(budgets := {agent.budget_usd for agent in agents}) > 1:
            message = "differ in max_budget_usd, and ours is a limit for all. Run them apart."
            raise self.file.refusal("agents", message)
        if budget := next(iter(budgets), None):
            result.keys["limits"]["cost_usd"] = budget

    def read_environment(self) -> None:
        file, result = Section.read(self._path(self.file.need("environment", str))), self.result
        if "task_data" not in self._flags.keys:
            result.task_data = environment.task_data_of(file)
        result.warnings += environment.storage_warnings(file)
        if "sandbox" in self.file.data:
            return
        flag, by_snapshot = self._flags.sandbox, dict[str, list[str]]()
        for folder in result.positions:
            by_snapshot.setdefault(read_card(folder).snapshot, []).append(
                "/".join(folder.parts[-2:])
            )
        if "tasks" in self._flags.keys:
            by_snapshot = {environment.USUAL_SNAPSHOT: ["*"]}
        if not by_snapshot or (flag and flag not in environment.providers_of(file)):
            return
        machines = environment.read_machines(file, by_snapshot)
        result.keys |= machines.keys
        result.warnings += machines.warnings

    def _agent_paths(self) -> list[Path]:
        file = self.file
        if "agent" in file.data and "agents" in file.data:
            raise file.refusal("agent", "cannot go with `agents`. Keep one.")
        names = (
            [file.need("agent", str)] if "agent" in file.data else file.need("agents", list[str])
        )
        return list(map(self._path, names))

    def _path(self, name: str) -> Path:
        if "\0" in name:
            raise self.file.refusal("", "a path holds a NUL character. Delete it.")
        return self._folder / os.path.expanduser(name)
