"""Run by the real Inspect's Python. Writes logs, and prints what Inspect itself reads from them."""

import json
import os
import signal
import sys

from inspect_ai import Epochs, Task, eval, eval_set, task
from inspect_ai.agent import agent, as_tool
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log, write_eval_log
from inspect_ai.model import (
    ModelCost,
    ModelInfo,
    ModelOutput,
    ModelUsage,
    get_model,
    set_model_info,
)
from inspect_ai.scorer import Score, includes, mean, model_graded_qa, scorer, value_to_float
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import tool

USAGE = {"input_tokens": 60, "input_tokens_cache_read": 40, "output_tokens": 10}


@tool
def add():
    async def execute(x: int, y: int):
        """Adds two numbers.

        Args:
            x: The first.
            y: The second.
        """
        return x + y

    return execute


def reply(messages, tools, tool_choice, config):
    if messages[-1].role == "user" or "for ever" in messages[0].text:
        output = ModelOutput.for_tool_call("mockllm/model", "add", {"x": 2, "y": 3})
    else:
        output = ModelOutput.from_content("mockllm/model", f"It is {messages[-1].text}.")
    output.usage = ModelUsage(**USAGE, total_tokens=110)
    return output


def verdict(messages, tools, tool_choice, config):
    output = ModelOutput.from_content("mockllm/judge", "Half of it is right. GRADE: P")
    output.usage = ModelUsage(input_tokens=900, output_tokens=100, total_tokens=1000)
    return output


@solver
def trouble():
    async def solve(state, generate):
        if state.sample_id == "breaks" and (how := os.environ.get("TROUBLE")):
            if how == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if how == "once":
                os.environ["TROUBLE"] = ""
            raise RuntimeError("the sandbox is gone")
        return state

    return solve


@scorer(metrics={"*": [mean()]})
def rubric():
    async def score(state, target):
        return Score(value={"style": 0.25 * state.epoch, "length": 7}, explanation="By rubric.")

    return score


@agent
def helper():
    async def execute(state):
        """Adds numbers."""
        said = ModelOutput.from_content("mockllm/helper", "The helper says 5.")
        said.usage = ModelUsage(**USAGE, total_tokens=110)
        state.output = await get_model("mockllm/helper", custom_outputs=[said]).generate("Add.")
        state.messages.append(state.output.message)
        return state

    return execute


def delegating():
    turns = [
        ModelOutput.for_tool_call("mockllm/model", "helper", {"input": "Add 2 and 3."}),
        ModelOutput.from_content("mockllm/model", "5"),
    ]
    for turn in turns:  # Or the mock would download a tokenizer, to count.
        turn.usage = ModelUsage(**USAGE, total_tokens=110)
    solvers = [use_tools(as_tool(helper(), description="Adds.")), generate()]
    task = Task([Sample("Ask the helper.", target="5")], solver=solvers, scorer=includes())
    eval(task, get_model("mockllm/model", custom_outputs=turns), log_dir="helped", display="none")


@task
def sums(reducer="mean"):
    judge = get_model("mockllm/judge", custom_outputs=verdict)
    return Task(
        dataset=[
            Sample("Add 2 and 3.", target="5", id="right"),
            Sample("Add 2 and 4.", target="6", id="wrong"),
            Sample("Add for ever.", target="5", id="loops"),
            Sample("Add 1 and 4.", target="5", id="breaks"),
        ],
        solver=[trouble(), use_tools(add()), generate()],
        scorer=[includes(), rubric(), model_graded_qa(model=judge, partial_credit=True)],
        epochs=Epochs(2, reducer),
        message_limit=6,
    )


def model():
    return get_model("mockllm/model", custom_outputs=reply)


def run(folder, trouble="", reducer="mean", **options):
    os.environ["TROUBLE"] = trouble
    options = {"fail_on_error": False, "temperature": 0.5} | options
    return eval(sums(reducer), model(), log_dir=folder, display="none", max_samples=1, **options)[0]


def as_inspect_has_it(log):
    number = value_to_float()
    return {
        "headline": log.results.scores[0].metrics["accuracy"].value,
        "scores": {
            f"{sample.id}/{sample.epoch}": None
            if sample.error
            else number(sample.scores["includes"].value)
            for sample in read_eval_log(log.location).samples
        },
    }


if __name__ == "__main__":
    price = ModelCost(input=1000, output=2000, input_cache_read=100, input_cache_write=0)
    set_model_info("mockllm/model", ModelInfo(cost=price))
    logs = {
        "whole": run("whole", "error"),
        "json": run("json", reducer="max", log_format="json", temperature=1),
    }
    write_eval_log(read_eval_log(logs["whole"].location), "whole/dump.json", format="json")
    os.environ["TROUBLE"] = "once"
    again = {"retry_wait": 0.01, "retry_cleanup": False, "max_samples": 1, "display": "none"}
    logs["retried"] = eval_set(sums(), "retried", model=model(), temperature=0.5, **again)[1][0]
    delegating()
    json.dump({name: as_inspect_has_it(log) for name, log in logs.items()}, sys.stdout)
    sys.stdout.flush()
    run("killed", "kill", log_buffer=1)
