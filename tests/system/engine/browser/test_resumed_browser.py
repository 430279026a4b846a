"""What the viewer calls running, in Chromium, as real runners are killed, resume and regrade."""

import contextlib

import pytest
from playwright.sync_api import expect
from support import GRADER, SOLVE, command, wait_until
from support.browser import chromium, viewing, visiting

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("browser")]


@contextlib.contextmanager
def killed_afterwards(project, *arguments):
    process = project.start(*arguments)
    try:
        yield process
    finally:
        process.kill()
        process.communicate()


def test_only_what_the_present_writer_has_in_hand_is_running(project):
    def shows(**counts):
        legend = [f"{count} {outcome}" for outcome, count in counts.items()]
        expect(page.locator(".legend > span")).to_contain_text(legend)
        expect(page.locator(".legend > span")).to_have_count(len(legend))
        expect(page.locator(".badge.running")).to_have_count(counts.get("running", 0))

    def let_through(gate):
        (gates / gate).mkdir()
        wait_until(lambda: not (gates / gate).exists())

    (gates := project.root / "gates").mkdir()
    # Each time that a gate is made, one agent or one grader gets through it.
    waits = (
        f"import os\nwhile os.system('rmdir {gates}/grader 2>/dev/null'): os.system('sleep .05')"
    )
    project.script_task(f"{waits}\n{GRADER}")
    agent = command(f"until rmdir {gates}/agent 2>/dev/null; do sleep 0.05; done; {SOLVE}")
    project.experiment(agent, sandbox="process", repeats=4)
    run = ("run", "experiment.yaml", "--concurrency")

    with contextlib.ExitStack() as stack:
        with killed_afterwards(project, *run, 3):
            wait_until(lambda: len(project.stored("try-1")) == 3)
            address = stack.enter_context(viewing(project, project.out))
            page = stack.enter_context(visiting(stack.enter_context(chromium()), address))
            page.goto("/progress")
            shows(running=3, waiting=1)
        shows(missing=4)

        with killed_afterwards(project, *run, 1):
            wait_until(lambda: project.stored("try-2"))
            shows(running=1, waiting=3)  # Two of those that wait have a dead try.
            let_through("agent")
            let_through("grader")
            shows(passed=1, running=1, waiting=2)
            let_through("agent")
            wait_until(lambda: len(project.stored("grade-1")) == 2)
            shows(passed=1, running=1, waiting=2)  # It is being graded.
        shows(passed=1, missing=3)

        # It will grade the two that are sealed, and leaves the dead try and the unbegun trial.
        project.script_task(f"{waits}\n{GRADER}# Mended.\n")
        with killed_afterwards(project, "regrade", project.out, "--concurrency", 1) as regrade:
            shows(missing=2, running=1, waiting=1)
            let_through("grader")
            shows(passed=1, missing=2, running=1)  # While the regrade is still going.
            let_through("grader")
            assert regrade.wait(120) == 1
        shows(passed=2, missing=2)
