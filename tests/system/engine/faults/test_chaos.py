"""Kills and model failures change no result, lose no spending and leave nothing running.

`make chaos` runs the long form.
"""

import os
import random
import tempfile
import time

import pytest
from system.engine.faults.chaos import audit
from system.engine.faults.chaos.experiment import lay_out, script_for
from system.engine.faults.chaos.killer import VICTIMS, Attack, Runner
from system.engine.faults.chaos.model import UnreliableModel

TRIALS = int(os.environ.get("CHAOS_TRIALS", "60"))
KILLS = int(os.environ.get("CHAOS_KILLS", "6"))
SEED = int(os.environ.get("CHAOS_SEED", "1"))


@pytest.fixture
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)  # Root's sandboxes run as another user.
        yield folder


@pytest.mark.real
def test_a_run_under_attack_ends_as_an_undisturbed_one(tmp_path, server, scratch, bubblewrap):
    calm = lay_out(tmp_path / "calm", server, TRIALS, scratch)
    attacked = lay_out(tmp_path / "attacked", server, TRIALS, scratch)
    began = time.monotonic()
    model = UnreliableModel(script_for, random.Random(SEED), failure_rate=0)
    server.always = model.handle
    assert Runner(calm).wait() == 0
    expected, calm_seconds = audit.results(calm), time.monotonic() - began
    assert audit.spending(calm, model.bills, most_unsent=0)["calls estimated"] == 0
    assert len(expected) == TRIALS
    assert len({row["score"] for row, *_ in expected.values()}) > 3

    model = UnreliableModel(script_for, random.Random(SEED), failure_rate=0.12)
    server.always = model.handle
    attack = Attack(attacked, model, random.Random(SEED))
    attack.carry_out(TRIALS, KILLS)
    killed = attack.killed
    print(
        f"\nseed {SEED}: {calm_seconds:.0f} s, then {time.monotonic() - began - calm_seconds:.0f} s"
    )
    print(f"killed: {dict(killed)}\nthe model's failures: {dict(model.mishaps)}")
    assert killed.total() >= KILLS and set(+killed) == set(VICTIMS)
    assert model.mishaps
    for trial, result in audit.results(attacked).items():
        assert result == expected.pop(trial)
    assert not expected
    # At a kill, each of the four trials in flight may have had a call on its way.
    spent = audit.spending(attacked, model.bills, most_unsent=4 * killed.total())
    print(f"tries: {sum(row['tries'] for row in attacked.trials())}\nspent: {spent}")
    assert not os.listdir(scratch)
