"""Prints what `run --dry-run` would do."""

import json
from collections import Counter
from typing import Any

from worktrial.cli.terminal import print_table, say
from worktrial.core.settings import Limits
from worktrial.core.text import shown
from worktrial.core.units import format_duration, format_usd, plural
from worktrial.runner.run import Preview
from worktrial.runner.systems import System


def plan_as_json(preview: Preview) -> dict[str, Any]:
    next_step = {trial.record.id: "run" for trial in preview.to_run}
    next_step |= {trial.record.id: "grade" for trial in preview.to_grade}
    return {
        "name": preview.record.name,
        "out": str(preview.plan.run.path),
        "sandbox": preview.record.sandbox,
        "isolated": preview.record.isolated,
        "tasks": [task.id for task in preview.plan.tasks],
        "systems": [system.name for system in preview.plan.systems],
        "trials": [
            {
                "trial": record.id,
                **record.model_dump(exclude={"id"}),
                "next": next_step.get(record.id),
            }
            for record in (trial.record for trial in preview.trials)
        ],
    }


def print_plan(preview: Preview) -> None:
    plan, settings = preview.plan, preview.plan.experiment.settings
    say(
        f"{preview.record.name}: {plural(len(plan.tasks), 'task')} x "
        f"{plural(len(plan.systems), 'system')} x {plural(settings.repeats, 'repeat')} = "
        f"{plural(len(preview.trials), 'trial')}\n",
        "bold",
    )
    print_table(
        ["Task", "=Format", ">Checks", "Limits for each trial"],
        [[t.id, t.format, str(len(t.checks)), _limits(plan.limits_of(t))] for t in plan.tasks],
    )
    to_run = Counter(trial.record.system for trial in preview.to_run)
    for system in plan.systems:
        say(f"\n{system.name}: {plural(to_run[system.name], 'trial')} to run", "bold")
        for name, value in _facts(system).items():
            if value:
                say(f"  {name:<10}{value}")
    say(f"\nSandbox     {settings.sandbox}, {settings.concurrency} at a time")
    stored = f"{preview.done:,} graded, {len(preview.to_grade):,} to grade"
    say(f"Run folder  {shown(plan.run.path)}: {stored}")
    say(f"Spending    {_spending(preview)}")


def _limits(limits: Limits) -> str:
    parts = [format_duration(limits.time)]
    parts += [f"{limits.tokens:,} tokens"] if limits.tokens else []
    return ", ".join(parts + ([format_usd(limits.cost_usd)] if limits.cost_usd else []))


def _facts(system: System) -> dict[str, str | None]:
    """As they were read, so that a value which YAML cut at a # can be seen to be."""
    record = system.record
    where = ", on the host" if record.runs_in == "host" else ""
    return {
        "Harness": f"{record.harness} {record.version or ''}".strip() + where,
        "Model": _model(system),
        "Command": record.command,
        "Files": plural(len(system.files.entries), "file") if system.files else None,
        "Settings": json.dumps(record.settings, ensure_ascii=False) if record.settings else None,
        "Feedback": record.feedback and f"{record.feedback}, {record.submissions} submissions",
    }


def _model(system: System) -> str:
    upstream = system.upstream
    if upstream is None or not upstream.base_url:
        return system.record.model or ""
    key = f"key from ${upstream.key_variable}" if upstream.key or upstream.needs_key else "no key"
    return f"{system.record.model} at {upstream.base_url}, {key}"


def _spending(preview: Preview) -> str:
    paying = [t for t in preview.to_run if t.system and t.system.upstream and not t.system.script]
    if not paying:
        return "nothing: no trial that is left to run calls a paid model"
    if budget := preview.plan.experiment.settings.budget_usd:
        return f"stops at the budget of {format_usd(budget)}"
    if all(trial.limits.cost_usd for trial in paying):
        total = sum(trial.limits.cost_usd or 0 for trial in paying)
        return f"about {format_usd(total)} if every trial reaches its limit, and more with retries"
    return "no limit. An experiment file can set budget_usd and limits.cost_usd"
