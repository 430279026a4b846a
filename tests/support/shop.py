"""A small task with an app and a user, and ways to read what was sealed of it."""

import json

import yaml
from support import write

from worktrial.plugins import Conversation

POLICY = "You work at a shop's desk. Refund late orders, and tell the customer the amount."
GOAL = "You want your money back for order A1, which came nine days late. Your code is plum-7731."
STATE = {"orders": {"A1": {"total": 40, "refunded": 0}}, "vault": "secret-state-5512"}
TOOLS = '''\
import os, time  # secret-source-9047


def find_order(state: dict, order: str) -> dict:
    """Look an order up."""
    return state["orders"][order]


def refund(state: dict, order: str, amount: float) -> str:
    """Pay an order back."""
    if order not in state["orders"]:
        raise ValueError(f"There is no order {order}.")
    state["orders"][order]["refunded"] += amount
    return f"Paid back {amount:.2f}."
'''
ARGUMENTS = {"order": "A1", "amount": 40}
REFUND = f"tool refund '{json.dumps(ARGUMENTS)}'"
LINES = ["/exit I want a refund, @Zoë.", "It is order A1."]
# What an agent's model does with those lines.
TURNS = [
    {"say": "Which order is it?"},
    {"say": "One moment.", "tool": {"name": "refund", "arguments": ARGUMENTS}},
    {"say": "I have refunded 40.00."},
]
SEALED = [
    ("user", LINES[0]),
    ("agent", "Which order is it?"),
    ("user", LINES[1]),
    ("refund", "Paid back 40.00."),
    ("agent", "I have refunded 40.00."),
]


def shop(project, name="refund", tools="", files=None, **settings):
    """`tools` is more source for tools.py. A setting that is None is left out."""
    after = STATE | {"orders": {"A1": {"total": 40, "refunded": 40}}}
    keys = {"app": "app", "user": {"say": LINES}, "checks": [{"type": "state"}]} | settings
    standard = {
        "task.yaml": yaml.safe_dump({key: value for key, value in keys.items() if value}),
        "instruction.md": POLICY,
        "user.md": GOAL,
        "app/tools.py": f"{TOOLS}\n\n{tools}",
        "app/state.json": json.dumps(STATE),
        "reference/state.json": json.dumps(after),
        "solution/solve.sh": f"{REFUND}\n",
    }
    return write(project.root / "tasks" / name, standard | (files or {}))


def scripted(project, name, turns, **more):
    """A model's settings. A turn that is text is said."""
    turns = [{"say": turn} if isinstance(turn, str) else turn for turn in turns]
    write(project.root, {f"{name}.json": json.dumps({"conversations": [{"turns": turns}]})})
    return {"model": f"scripted/{name}", "script": f"{name}.json", **more}


def conversation(project, row):
    return Conversation.read(
        project.stored("try-*/submission/.worktrial/conversation.json", row)[-1]
    )


def events(project, row):
    return [
        (event.by, event.text) if event.kind == "said" else (event.tool, event.result)
        for event in conversation(project, row).events
    ]
