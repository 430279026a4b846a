"""Plans the experiment in the working folder, and runs nothing."""

import asyncio
from pathlib import Path

import pytest

from worktrial.core.errors import InputError
from worktrial.runner.experiment import RunOptions
from worktrial.runner.plan import make_plan


def plan(**options):
    return asyncio.run(make_plan(RunOptions(Path("experiment.yaml"), **options)))


def problems(**options):
    with pytest.raises(InputError) as refusal:
        plan(**options)
    return refusal.value.problems


def trial_ids():
    return [trial.record.id for trial in plan().trials()]
