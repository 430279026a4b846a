"""Grades each task's listed actions, and doing nothing, by τ²-bench alone, with no worktrial.

    PYTHON benchmarks/tau2_own_evaluator.py airline retail telecom

PYTHON is one in which τ²-bench is installed. Assertions that need a judge are left out.
"""

import sys
from typing import Any

from loguru import logger
from tau2.data_model.message import AssistantMessage, ToolCall, UserMessage
from tau2.data_model.simulation import SimulationRun
from tau2.evaluator.evaluator import EvaluationType, evaluate_simulation
from tau2.registry import registry


def solved(domain: str, task: Any) -> list[Any]:
    env, criteria, messages = registry.get_env_constructor(domain)(), task.evaluation_criteria, []
    if first := task.initial_state:
        env.set_state(first.initialization_data, first.initialization_actions, [])
    for action in criteria.actions or ():
        by = action.requestor
        call = ToolCall(id="call", name=action.name, arguments=action.arguments, requestor=by)
        kind = UserMessage if by == "user" else AssistantMessage
        messages += [kind(role=by, tool_calls=[call]), env.get_response(call)]
    said = "\n".join(criteria.communicate_info or ["Done."])
    return [*messages, AssistantMessage(role="assistant", content=said)]


def passes(domain: str, task: Any, messages: list[Any]) -> bool:
    times = {"start_time": "", "end_time": "", "duration": 0}
    run = SimulationRun(
        id="run", task_id=task.id, termination_reason="user_stop", messages=messages, **times
    )
    return bool(evaluate_simulation(run, task, EvaluationType.ALL, False, domain).reward == 1)


def main(domain: str) -> None:
    tasks = registry.get_tasks_loader(domain)("base")
    found: dict[str, list[str]] = {"fail": [], "meet an error": [], "are not needed": []}
    for task in tasks:
        task.evaluation_criteria.nl_assertions = None
        messages = solved(domain, task)
        found["fail"] += [task.id] * (not passes(domain, task, messages))
        found["meet an error"] += [task.id] * any(getattr(m, "error", False) for m in messages)
        found["are not needed"] += [task.id] * passes(domain, task, [])
    for what, ids in found.items():
        print(f"{domain}: in {len(ids)} of {len(tasks)}, the listed actions {what}:", *ids)


if __name__ == "__main__":
    logger.remove()
    for name in sys.argv[1:]:
        main(name)
