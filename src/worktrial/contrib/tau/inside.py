"""Runs in a sandbox: answers JSON-RPC about one domain, by calling the checkout's own code."""

import gc
import inspect
import json
import sys
from copy import deepcopy
from types import ModuleType, SimpleNamespace
from typing import Any

Json = dict[str, Any]
# For calling models, for sound and for showing results. No tool and no reward uses them.
_UNUSED = "litellm litellm.caching.caching litellm.main httpx numpy pandas deepdiff"


class _Unused(ModuleType):
    """Stands in for a package, so that the modules which import it load."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return _Unused(self.__name__)

    def __call__(self, *_: object, **__: object) -> None:
        if sys._getframe(1).f_code.co_name != "<module>":
            sys.exit(f"it uses the package {self.__name__}, which worktrial does not give it")


def touched(*states: Json) -> list[Json]:
    """Each state, with only the records in which any two of them differ."""
    kept: list[Json] = [{} for _ in states]
    for name in {name: None for state in states for name in state}:
        tables = [_by_key(state.get(name, {})) for state in states]
        for key in {key: None for table in tables for key in table}:
            if any(table.get(key, ...) != tables[0].get(key, ...) for table in tables[1:]):
                for own, table in zip(kept, tables, strict=True):
                    own.setdefault(name, {}).update({key: table[key]} if key in table else {})
    return kept


def _by_key(table: Any) -> dict[Any, Any]:
    if isinstance(table, dict):
        return table
    return dict(enumerate(table if isinstance(table, list) else [table]))


class Tau:
    def __init__(self, root: str, domain: str, split: str) -> None:
        sys.path.insert(0, root)
        from tau_bench.envs import get_env

        self.env = get_env(domain, "human", "", split, task_index=0)
        self.env.user = SimpleNamespace(step=lambda _: "")
        # A step that ends the conversation would grade it, and grading replaces the state.
        self.endings, self.env.terminate_tools = self.env.terminate_tools, []

    def describe(self) -> Json:
        from tau_bench import Agent
        from tau_bench.envs.user import LLMUserSimulationEnv

        LLMUserSimulationEnv.generate_next_message = lambda *_: ""
        user = LLMUserSimulationEnv("", "")
        user.reset("{goal}")
        self.orders, greeting = (message["content"] for message in user.messages)
        steps = inspect.signature(Agent.solve).parameters["max_num_steps"].default
        return {"instruction": self.env.wiki, "greeting": greeting, "max_steps": steps}

    def task(self, name: str) -> Json:
        task = self.env.tasks[int(name)]
        said = [action.kwargs["content"] for action in task.actions if action.name == "respond"]
        return {
            "whole": task.model_dump(),
            "goal": task.instruction,
            "orders": self.orders,
            "actions": [(one.name, one.kwargs) for one in task.actions if one.name != "respond"],
            "says": said + task.outputs,
        }

    def start(self, task: Json) -> Json:
        return {"agent": self.env.tools_info}

    def call(self, by: str, tool: str, arguments: Json) -> Json:
        from tau_bench.types import Action

        text = self.env.step(Action(name=tool, kwargs=arguments)).observation
        return {"text": text, "is_error": text.startswith("Error"), "ends": tool in self.endings}

    def finish(self) -> Json:
        return {"states": touched(self.env.data_load_func(), self.env.data)}

    def grade(self, task: Json, calls: list[Json], said: list[str]) -> Json:
        from tau_bench.types import Task

        env = self.env
        for call in calls:
            self.call(**call)
        for text in said:
            self.call("agent", "respond", {"content": text})
        env.task, env.terminate_tools, found = Task(**task), self.endings, env.data
        found_hash, result = env.get_data_hash(), env.calculate_reward()
        outputs = getattr(result.info, "outputs", {})
        return {
            "reward": result.reward,
            "misses": [f"the agent never said {text!r}" for text in outputs if not outputs[text]],
            "is_state_wrong": not result.reward and found_hash != env.get_data_hash(),
            "states": touched(env.data_load_func(), env.data, found),
        }


class Tau2:
    def __init__(self, root: str, domain: str, split: str) -> None:
        # Its __init__ would import the voice stack and the command line, which takes seconds.
        sys.modules["tau2"] = ModuleType("tau2")
        sys.modules["tau2"].__path__ = [f"{root}/src/tau2"]
        from loguru import logger

        logger.remove()
        from tau2.registry import registry

        self.registry, self.domain, self.split = registry, domain, split
        self.make_env = registry.get_env_constructor(domain)

    def describe(self) -> Json:
        from tau2 import config
        from tau2.agent.llm_agent import LLMAgent
        from tau2.orchestrator.orchestrator import DEFAULT_FIRST_AGENT_MESSAGE
        from tau2.user.user_simulator import OUT_OF_SCOPE, STOP, TRANSFER

        self.env = self.make_env()
        self.tasks = {t.id: t for t in self.registry.get_tasks_loader(self.domain)(self.split)}
        return {
            "instruction": LLMAgent([], self.env.get_policy(), "").system_prompt,
            "greeting": DEFAULT_FIRST_AGENT_MESSAGE.content,
            "stops": [STOP, TRANSFER, OUT_OF_SCOPE],
            "max_steps": config.DEFAULT_MAX_STEPS,
            "max_errors": config.DEFAULT_MAX_ERRORS,
        }

    def task(self, name: str) -> Json:
        from tau2.data_model.tasks import EvaluationCriteria
        from tau2.user.user_simulator import UserSimulator

        if (task := self.tasks.get(name)) is None:
            return {"problem": f"split_tasks.json lists '{name}', and tasks.json lacks it"}
        if task.initial_state and task.initial_state.message_history:
            return {"problem": "it starts in the middle of a conversation, which is not supported"}
        criteria = task.evaluation_criteria or EvaluationCriteria()
        is_judged = "NL_ASSERTION" in criteria.reward_basis
        has_tools = self.env.user_tools is not None and task.user_tools != []
        return {
            "whole": task.model_dump(mode="json"),
            "start": task.model_dump(mode="json", include={"initial_state", "user_tools"}),
            "goal": str(task.user_scenario),
            "orders": UserSimulator("", "{goal}", [] if has_tools else None).system_prompt,
            "actions": [(action.name, action.arguments) for action in criteria.actions or ()],
            "says": criteria.communicate_info or [],
            "assertions": criteria.nl_assertions if is_judged else None,
        }

    def start(self, task: Json) -> Json:
        from tau2.data_model.tasks import Task

        self.env, parsed = self.make_env(), Task.model_validate(task)
        self.before = self._state(self._initialised(self.env, parsed))
        users = self.env.get_user_tools(parsed.user_tools) if self.env.user_tools else []
        parties = {"agent": self.env.get_tools(), "user": users}
        return {party: [tool.openai_schema for tool in its] for party, its in parties.items()}

    def call(self, by: str, tool: str, arguments: Json) -> Json:
        answer = self.env.get_response(self._as_call(by, tool, arguments))
        self.env.sync_tools()
        return {"text": answer.content, "is_error": answer.error}

    def finish(self) -> Json:
        return {"states": touched(self.before, self._state(self.env))}

    def grade(self, task: Json, calls: list[Json], said: list[str]) -> Json:
        from tau2.data_model.tasks import Task
        from tau2.evaluator.evaluator import EvaluationType, evaluate_simulation

        parsed, made = Task.model_validate(task), []
        if parsed.evaluation_criteria:
            parsed.evaluation_criteria.nl_assertions = None  # They are the judge's.

        def make_and_keep(**settings: object) -> Any:
            made.append(self.make_env(**settings))
            return made[-1]

        self.registry.get_env_constructor = lambda _: make_and_keep
        run = SimpleNamespace(termination_reason="user_stop", messages=self._messages(calls, said))
        result = evaluate_simulation(
            run, parsed, EvaluationType.ALL, False, self.domain, strict_replay=False
        )
        parts = result.reward_breakdown or {}
        misses = {
            "COMMUNICATE": [
                f"the agent never said {one.info!r}"
                for one in result.communicate_checks or ()
                if not one.met
            ],
            "ACTION": [
                f"{one.action.name} was never called as the task lists it"
                for one in result.action_checks or ()
                if not one.action_match
            ],
            "ENV_ASSERTION": [
                f"{one.env_assertion.func_name}({json.dumps(one.env_assertion.arguments)}) failed"
                for one in result.env_assertions or ()
                if not one.met
            ],
        }
        graded = {
            "reward": result.reward,
            "misses": [miss for part in parts for miss in misses.get(part, ())],
            "is_state_wrong": parts.get("DB") == 0,
        }
        if "DB" in parts and len(made) == 3:  # One only to list tools, then ours, then the right.
            envs = self._initialised(made[0], parsed), made[2], made[1]
            graded["states"] = touched(*map(self._state, envs))
        return graded

    def _messages(self, calls: list[Json], said: list[str]) -> list[Any]:
        """No reward depends on what a call answered, or on whether a word came before it."""
        from tau2.data_model.message import AssistantMessage, ToolMessage, UserMessage

        messages = []
        for call in (self._as_call(**one) for one in calls):
            kind = UserMessage if call.requestor == "user" else AssistantMessage
            messages.append(kind(role=call.requestor, tool_calls=[call]))
            messages.append(ToolMessage(id=call.id, role="tool", content=""))
        return messages + [AssistantMessage(role="assistant", content=text) for text in said]

    def _as_call(self, by: str, tool: str, arguments: Json) -> Any:
        from tau2.data_model.message import ToolCall

        requestor = "user" if by == "user" else "assistant"
        return ToolCall(id="call", name=tool, arguments=arguments, requestor=requestor)

    def _initialised(self, env: Any, task: Any) -> Any:
        if first := deepcopy(task.initial_state):
            env.set_state(first.initialization_data, first.initialization_actions, [])
        return env

    def _state(self, env: Any) -> Json:
        kits = {"": env.tools, "user_": env.user_tools}
        dumps = {lead: kit.db.model_dump() for lead, kit in kits.items() if kit and kit.db}
        return {lead + name: table for lead, own in dumps.items() for name, table in own.items()}


def main() -> None:
    gc.disable()  # It would walk their megabytes of records again and again as they load.
    sys.modules.update({name: _Unused(name) for name in _UNUSED.split()})
    answers, sys.stdout = sys.stdout, sys.stderr
    bench = {"tau": Tau, "tau2": Tau2}[sys.argv[1]](*sys.argv[2:])
    for request in map(json.loads, sys.stdin):
        result = getattr(bench, request["method"])(**request["params"])
        print(json.dumps({"id": request["id"], "result": result}, default=str), file=answers)
        answers.flush()


if __name__ == "__main__":
    main()
