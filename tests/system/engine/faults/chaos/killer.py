"""Kills the runner, its guests and its graders at random, and resumes until all is done."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from support import descendants, processes, wait_until
from support.warm_start import LONGEST_COMMAND

from worktrial.store.trial import TrialFolder

KEEPER = Path(__file__).with_name("keeper.py")
VICTIMS = ("runner", "guest", "grading script", "runner", "sandbox", "check's worker")
KILLED = 128 + signal.SIGKILL


class Runner:
    """One `worktrial run`, with all that descends from it."""

    def __init__(self, project):
        self._log = project.root / "runner.log"
        self._out = project.out
        with self._log.open("w") as log:
            self._keeper = subprocess.Popen(
                [sys.executable, "-P", KEEPER, "run", "experiment.yaml"],
                cwd=project.root,
                env=project.env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        with self._keeper.stdout as said:
            self.pid = int(said.readline())
        self._graders_hit = set()

    @property
    def is_running(self):
        return os.path.exists(f"/proc/{self.pid}") and self._keeper.poll() is None

    def wait(self):
        """Returns the exit status, once no process that it started is left."""
        try:
            wait_until(lambda: not self.is_running, LONGEST_COMMAND)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._keeper.wait(30)
            table = processes()
            left = [table[pid][1] for pid in descendants(self._keeper.pid) if pid in table]
            assert not left, f"left running: {left}"
        finally:
            self.end()
        said, status = self._log.read_text(), self._keeper.returncode
        assert "Traceback" not in said, said[-5000:]
        # If the sandbox that it tries out first is killed, it starts nothing, and says why.
        refused = status == 2 and "the sandbox ended unexpectedly" in said
        assert status in (0, 1, KILLED) or refused, said[-2000:]
        return status

    def end(self):
        while self._keeper.poll() is None:
            for pid in descendants(self._keeper.pid):
                self._kill(pid)
            time.sleep(0.01)

    def kill(self, victim, chance):
        """False if there is no such process at the moment."""
        if victim == "runner":
            return self._kill(self.pid)
        own = ((pid, line) for pid, (_, line) in processes().items() if self._owns(pid))
        found = [(pid, line) for pid, line in own if self._role(pid, line) == victim]
        if not found or (victim in ("guest", "sandbox") and self._is_making_up_a_loss()):
            return False
        pid, line = chance.choice(found)
        if victim == "grading script":
            # One that dies twice running on a submission, and not on the right answer, is taken
            # to have been broken by it. Or an agent could gain by killing its grader.
            self._graders_hit.add(line)
        return self._kill(pid)

    def _is_making_up_a_loss(self):
        """A trial that loses its sandbox twice, while a control is fine, is taken to break it."""
        for trial in map(TrialFolder, self._out.glob("trials/*/*")):
            tries = filter(None, (attempt.record() for attempt in trial.tries()))
            grades = trial.grades.all()
            lost = any(record.fault and record.fault.loss for record in (*tries, *grades))
            if lost and all(grade.score is None for grade in grades):
                return True
        return False

    def _role(self, pid, line):
        if line.startswith("python3 grader/") and line not in self._graders_hit:
            return "grading script"
        if line.endswith("worktrial.grading.worker"):
            return "check's worker"
        with contextlib.suppress(OSError):
            status = Path(f"/proc/{pid}/status").read_text()
            if status.partition("NSpid:")[2].partition("\n")[0].endswith("\t1"):
                return "guest"
        return "sandbox" if line.partition(" ")[0].endswith("bwrap") else None

    def _owns(self, pid):
        with contextlib.suppress(OSError):
            while pid > 1:
                pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
                if pid == self._keeper.pid:
                    return self._keeper.poll() is None
        return False

    def _kill(self, pid):
        """By a handle, so that a stranger who has taken over the id cannot be hit."""
        with contextlib.suppress(ProcessLookupError), contextlib.ExitStack() as stack:
            stack.callback(os.close, handle := os.pidfd_open(pid))
            if self._owns(pid):
                signal.pidfd_send_signal(handle, signal.SIGKILL)
                return True
        return False


class Attack:
    def __init__(self, project, model, chance):
        self._project = project
        self._model = model
        self._chance = chance
        self._runner = Runner(project)
        self.killed = Counter()

    def carry_out(self, trials, kills):
        victims = [VICTIMS[number % len(VICTIMS)] for number in range(kills)]
        self._chance.shuffle(victims)
        # By progress and not by the clock, so that a slow machine meets the same attack.
        moments = sorted(self._chance.randint(1, trials * 3 // 4) for _ in victims)
        try:
            for moment, victim in zip(moments, victims, strict=True):
                wait_until(lambda due=moment: self._trials_begun() >= due, LONGEST_COMMAND)
                self._strike(victim, moment)
            # A trial that has used up its retries is missing until the command is repeated.
            for _ in range(5):
                if self._runner.wait() == 0:
                    break
                self._resume()
        finally:
            self._runner.end()

    def _strike(self, victim, moment):
        time.sleep(self._chance.uniform(0, 0.1))
        while not self._runner.kill(victim, self._chance):
            # The run must not end while a victim is looked for.
            self._model.delay = min(1.0, 0.05 * (self._trials_begun() - moment))
            time.sleep(0.005)
        self.killed[victim] += 1
        self._model.delay = 0.0
        if victim == "runner":
            self._resume()
            if self._chance.random() < 0.25:  # Again, as it starts or mends what it finds.
                time.sleep(self._chance.uniform(0.2, 1))
                self.killed[victim] += self._runner.kill(victim, self._chance)
                self._resume()

    def _trials_begun(self):
        if not self._runner.is_running:
            assert self._runner.wait() != 0, "the run ended before the attack did"
            self._resume()
        return sum(len(os.listdir(task)) for task in self._project.out.glob("trials/*"))

    def _resume(self):
        self._runner.wait()
        self._runner = Runner(self._project)
