"""Tiny checkouts with the names that worktrial calls in τ-bench and in τ²-bench, and no more."""

import json

from support import write
from support.shop import scripted

STOP = "###STOP###"
POLICY = "Renew a loan when its reader asks, and say when it is due."
GOAL = "You want to keep book B1 for longer. Your card is plum-7731."
TASKS = f"""\
from tau_bench.types import Action, Task

TASKS = [
    Task(instruction={GOAL!r}, outputs=["day 21"],
         actions=[Action(name="renew", kwargs={{"book": "B1"}})]),
    Task(instruction="You want to complain about a fine.", outputs=[],
         actions=[Action(name="hand_over", kwargs={{}})]),
]
"""
TAU = {
    "tau_bench/__init__.py": "class Agent:\n    def solve(self, env, max_num_steps=5): ...\n",
    "tau_bench/types.py": """\
from pydantic import BaseModel

class Action(BaseModel):
    name: str
    kwargs: dict

class Task(BaseModel):
    instruction: str
    actions: list[Action]
    outputs: list[str]
""",
    "tau_bench/envs/__init__.py": """\
from importlib import import_module
from tau_bench.envs.base import Env

def get_env(domain, strategy, model, split, task_index):
    return Env(domain, import_module(f"tau_bench.envs.{domain}.tasks_{split}").TASKS)
""",
    "tau_bench/envs/user.py": """\
from litellm import completion

class LLMUserSimulationEnv:
    def __init__(self, model, provider):
        self.reset("")

    def reset(self, goal):
        self.messages = [{"content": f"Play a reader. {goal}"}, {"content": "Library desk."}]
        self.generate_next_message()

    def generate_next_message(self):
        completion()
""",
    "tau_bench/envs/base.py": """\
import json
from pathlib import Path
from types import SimpleNamespace

class Env:
    def __init__(self, domain, tasks):
        folder = Path(__file__).parent / domain
        self.tasks, self.wiki, self.said = tasks, (folder / "wiki.md").read_text(), ""
        self.data_load_func = lambda: json.loads((folder / "data.json").read_text())
        self.data, self.terminate_tools = self.data_load_func(), ["hand_over"]
        self.tools_info = [
            {"function": {"name": name, "description": name, "parameters": {"type": "object"}}}
            for name in ("renew", "hand_over")
        ]

    def step(self, action):
        answer = "Done."
        if action.name == "respond":
            self.said += action.kwargs["content"]
        elif action.name in self.terminate_tools:
            self.calculate_reward()
        elif action.name == "renew" and action.kwargs.get("book") in self.data["loans"]:
            self.data["loans"][action.kwargs["book"]]["due"] += action.kwargs.get("days", 14)
        elif action.name == "renew":
            answer = "Error: no such loan."
        return SimpleNamespace(observation=answer)

    def get_data_hash(self):
        assert all(loan["due"] >= 0 for loan in self.data["loans"].values()), "due before day 0"
        return json.dumps(self.data)

    def calculate_reward(self):
        found, self.data = self.get_data_hash(), self.data_load_func()
        for action in self.task.actions:
            if action.name not in self.terminate_tools:
                self.step(action)
        outputs = {text: text in self.said for text in self.task.outputs}
        reward = float(found == self.get_data_hash() and all(outputs.values()))
        return SimpleNamespace(reward=reward, info=SimpleNamespace(outputs=outputs))
""",
    "tau_bench/envs/library/tasks_test.py": TASKS,
    "tau_bench/envs/library/tasks_train.py": TASKS,
    "tau_bench/envs/library/wiki.md": POLICY,
    "tau_bench/envs/library/data.json": json.dumps(
        {"loans": {f"B{number}": {"due": 7} for number in range(500)}}
    ),
    # The real ones have such files too, and they are not to be taken for questions.
    "examples.jsonl": '{"question": "What is 6 x 7?", "answer": "42"}\n',
}

LAMP = "[dark_room]fuse_blown|switch_off[PERSONA:Calm]"
LAMP_TASK = {
    "id": LAMP,
    "user_scenario": "Your lamp gives no light.",
    "evaluation_criteria": {
        "actions": [{"name": "mend_fuse"}, {"name": "press_switch"}],
        "reward_basis": ["DB"],
        "nl_assertions": ["It plays no part in the reward."],
    },
}
JUDGED_TASK = {
    "id": "7",
    "user_scenario": "You wonder what a fuse is for.",
    "evaluation_criteria": {
        "reward_basis": ["DB", "NL_ASSERTION"],
        "nl_assertions": ["It explains fuses.", "It is polite."],
    },
}
TAU2 = {
    "src/tau2/__init__.py": "import all_that_its_command_line_needs\n",
    "src/tau2/config.py": "DEFAULT_MAX_STEPS, DEFAULT_MAX_ERRORS = 12, 2\n",
    "src/tau2/agent/llm_agent.py": """\
class LLMAgent:
    def __init__(self, tools, policy, model):
        self.system_prompt = f"<rules>{policy}</rules>"
""",
    "src/tau2/orchestrator/orchestrator.py": """\
from types import SimpleNamespace
DEFAULT_FIRST_AGENT_MESSAGE = SimpleNamespace(content="Power company.")
""",
    "src/tau2/user/user_simulator.py": """\
STOP, TRANSFER, OUT_OF_SCOPE = "###STOP###", "###TRANSFER###", "###OUT-OF-SCOPE###"

class UserSimulator:
    def __init__(self, model, goal, tools):
        self.system_prompt = f"Play a tenant{'' if tools is None else ' with hands'}. {goal}"
""",
    "src/tau2/data_model/message.py": """\
from types import SimpleNamespace
ToolCall = ToolMessage = AssistantMessage = UserMessage = SimpleNamespace
""",
    "src/tau2/data_model/tasks.py": """\
from pydantic import BaseModel

class Action(BaseModel):
    name: str
    arguments: dict = {}

class EvaluationCriteria(BaseModel):
    actions: list[Action] = []
    reward_basis: list[str] = []
    communicate_info: list[str] | None = None
    nl_assertions: list[str] | None = None

class Task(BaseModel):
    id: str
    user_scenario: str
    evaluation_criteria: EvaluationCriteria
    initial_state: None = None
    user_tools: None = None
""",
    "src/tau2/registry.py": """\
import json
from pathlib import Path
from types import SimpleNamespace
from pydantic import BaseModel
from tau2.data_model.tasks import Task

DATA = Path(__file__).parents[2] / "data/tau2/domains/power"

class Records(BaseModel):
    parts: dict

def schemas(name):
    function = {"name": name, "description": name, "parameters": {"type": "object"}}
    return [SimpleNamespace(openai_schema={"function": function})]

class Env:
    def __init__(self, **settings):
        self.tools = SimpleNamespace(db=Records(parts={"fuse": "blown", "meter": "fine"}))
        self.user_tools = SimpleNamespace(db=Records(parts={"lamp": "off"}))

    get_policy = lambda self: "Mend the fuse first."
    get_tools = lambda self: schemas("mend_fuse")
    get_user_tools = lambda self, include: schemas("press_switch")
    sync_tools = lambda self: None

    def get_response(self, call):
        if call.arguments:
            return SimpleNamespace(content="Error: it takes no arguments.", error=True)
        if (call.requestor, call.name) == ("assistant", "mend_fuse"):
            self.tools.db.parts["fuse"] = "whole"
        if (call.requestor, call.name) == ("user", "press_switch"):
            is_live = self.tools.db.parts["fuse"] == "whole"
            self.user_tools.db.parts["lamp"] = "on" if is_live else "off"
        return SimpleNamespace(content="Click.", error=False)

def load(split):
    return [Task(**task) for task in json.loads((DATA / "tasks.json").read_text())]

registry = SimpleNamespace(get_env_constructor=lambda _: Env, get_tasks_loader=lambda _: load)
""",
    "src/tau2/evaluator/evaluator.py": """\
from types import SimpleNamespace
from tau2.registry import registry

EvaluationType = SimpleNamespace(ALL="all")

def evaluate_simulation(run, task, kind, solo, domain, strict_replay):
    assert not task.evaluation_criteria.nl_assertions, "it would call a model"
    _, found, right = (registry.get_env_constructor(domain)() for _ in range(3))
    for call in (call for one in run.messages for call in getattr(one, "tool_calls", ())):
        found.get_response(call)
    for action in task.evaluation_criteria.actions:
        by = "user" if action.name == "press_switch" else "assistant"
        right.get_response(SimpleNamespace(requestor=by, **dict(action)))
    reward = float(vars(found) == vars(right))
    others = dict.fromkeys(["communicate_checks", "action_checks", "env_assertions"])
    return SimpleNamespace(reward=reward, reward_breakdown={"DB": reward}, **others)
""",
    "data/tau2/domains/power/tasks.json": json.dumps([LAMP_TASK, JUDGED_TASK]),
    "data/tau2/domains/power/split_tasks.json": json.dumps({"base": [LAMP], "judged": ["7"]}),
}


def checkout(project, files, changed=None):
    return write(project.root / "tasks", files | (changed or {}))


def call(name, **arguments):
    return {"tool": {"name": name, "arguments": arguments}}


def talk(project, agent, user, task="*", status=0, **settings):
    """One trial of a scripted model with a scripted user."""
    model = {"harness": "model", **scripted(project, "agent", agent)}
    settings["user"] = scripted(project, "user", user)
    (row,) = project.run(model, flags=["--only-task", task], status=status, **settings)
    return row
