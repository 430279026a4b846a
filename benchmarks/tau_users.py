"""Holds the guards against a failing user to every recorded user in a checkout of τ-bench.

python benchmarks/tau_users.py CHECKOUT
"""

import asyncio
import json
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from worktrial.apps.user import given_away, is_small_talk
from worktrial.contrib.tau.format import TauSettings
from worktrial.plugins import LoadOptions, SimulatedUser
from worktrial.plugins.tasks import find_tasks, load_all
from worktrial.sandbox.local import LocalProvider

Recorded = Iterator[tuple[list[str], Sequence[SimulatedUser]]]  # What it said, and who it may be.
STOP = "###STOP###"


def users_of(checkout: Path, domain: str) -> list[SimulatedUser]:
    found = find_tasks([checkout], {"tau": TauSettings(domain=[domain])})
    tasks = asyncio.run(load_all(found, LoadOptions(provider=LocalProvider())))
    return [task.user for task in tasks if isinstance(task.user, SimulatedUser)]


def historical(path: Path, users: Sequence[SimulatedUser]) -> Recorded:
    for one in json.loads(path.read_bytes()):
        yield [m["content"] for m in one["traj"] if m["role"] == "user"], [users[one["task_id"]]]


def few_shot(path: Path, users: Sequence[SimulatedUser]) -> Recorded:
    """These do not name their tasks, so each is held to the goals of all."""
    for line in path.read_text().splitlines():
        parts = re.split(r"(?m)^(user|assistant|tool): ", json.loads(line)["messages_display"])
        yield (
            [text for by, text in zip(parts[1::2], parts[2::2], strict=True) if by == "user"],
            users,
        )


def alarms(said: list[str], users: Sequence[SimulatedUser]) -> Iterator[str]:
    texts = [text.replace(STOP, "") for text in said]
    for text in texts:
        if quoted := next(filter(None, (given_away(text, user) for user in users)), None):
            yield f"gave away {quoted!r}, in {text!r}"
    if STOP in said[0] or (STOP in said[-1] and all(map(is_small_talk, texts))):
        yield f"ended before it had said what it wanted: {said!r}"


def report(path: Path, recorded: Recorded) -> None:
    conversations = list(recorded)
    raised = [alarm for said, users in conversations for alarm in alarms(said, users)]
    messages = sum(len(said) for said, _ in conversations)
    print(f"{path.name}: {len(raised)} alarms in {messages} messages of {len(conversations)} users")
    for alarm in raised:
        print(f"  {alarm}")


if __name__ == "__main__":
    root = Path(sys.argv[1]).resolve()
    for name in ("airline", "retail"):
        its_users = users_of(root, name)
        caught = sum(given_away(user.goal, user) is not None for user in its_users)
        print(f"{name}: {caught} of {len(its_users)} goals raise an alarm if they are recited")
        for file in root.glob(f"historical_trajectories/*-{name}.json"):
            report(file, historical(file, its_users))
        for file in root.glob(f"few_shot_data/*{name.title()}*.jsonl"):
            report(file, few_shot(file, its_users))
