"""In Chromium: a trial that is running, one that is graded again, and a search."""

import asyncio
import contextlib
import threading

import pytest
from playwright.sync_api import expect
from support import command, wait_until, write
from support.browser import barriers_on, chromium, viewing, visiting
from support.viewer import WrittenRun, tool_step

from worktrial.core.trajectory import Observation, Step, ToolCall

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("browser")]


@pytest.fixture
def browser(server):
    """After the model's server, whose loop cannot start within Playwright's."""
    with chromium() as started:
        yield started


@contextlib.contextmanager
def watching(project, browser):
    """The page of the experiment's first trial, which must never be loaded anew."""
    runner = project.start("run", "experiment.yaml")
    try:
        wait_until(lambda: any(project.out.glob("trials/*/*/try-1")))
        with viewing(project, project.out) as address, visiting(browser, address) as page:
            page.goto("/progress")
            page.locator(".whole-row:has(.running)").click()
            page.wait_for_url("**/trial/*")
            page.evaluate("window.stayed = true")
            yield page
            assert page.evaluate("window.stayed")
    finally:
        runner.kill()
        runner.communicate()


def test_a_commands_output_comes_as_it_is_printed(project, browser):
    project.task("first")
    project.task("second")
    (gate := project.root / "gate").mkdir()
    waits = f"until rmdir {gate}/open 2>/dev/null; do sleep 0.05; done"
    script = f"echo $((6 * 7)) so far; {waits}; seq 1000 1300; {waits}"
    project.experiment(command(script), sandbox="process", concurrency=1)
    with watching(project, browser) as page, page.context.new_page() as other:
        output = page.locator(".result")
        expect(output).to_contain_text("42 so far")
        expect(page.locator(".went-wrong")).to_have_count(0)
        assert barriers_on(page) == []
        other.goto("/search?q=42+so+far")
        expect(other.locator(".bar")).to_contain_text("1 of the 1 trial read")
        expect(other.locator(".bar")).to_contain_text("Not read: 1 trial without steps")
        other.goto(f"{page.url}/history")
        (gate / "open").mkdir()
        for log in (other.locator("[data-log]").first, output):
            expect(log).to_contain_text("1300")
            assert log.evaluate("box => box.scrollHeight - box.scrollTop - box.clientHeight") < 5
        (gate / "open").mkdir()
        expect(page.locator(".big")).to_have_text("0.00")
        expect(page.locator(".doing")).to_have_count(0)


def test_a_model_agents_steps_come_one_by_one(project, browser, server):
    project.task()
    server.follow([{"say": "I will count.", "shell": "echo $((6 * 7)) counted"}, {"say": "Over."}])
    allowed = threading.Semaphore(0)

    async def held(request):
        while not allowed.acquire(blocking=False):
            await asyncio.sleep(0.02)
        return await server.model.handle(request)

    server.always = held
    project.experiment(project.looping_agent(server))
    with watching(project, browser) as page:
        steps, doing = page.locator(".timeline"), page.locator(".doing")
        expect(doing).to_contain_text("waiting for its model")
        expect(steps).to_contain_text("Write the answer to sum")
        allowed.release()
        for text in ("I will count.", "echo $((6 * 7))", "42 counted"):
            expect(steps).to_contain_text(text)
        expect(doing).to_contain_text("waiting for its model")
        expect(page.locator(".went-wrong")).to_have_count(0)
        allowed.release()
        expect(steps).to_contain_text("Over.")
        expect(doing).to_have_count(0)


def test_a_scored_trials_open_page_follows_a_regrade(project, browser):
    task = project.task()
    (row,) = project.run(command("echo 5 > output/answer.txt"))
    with viewing(project, project.out) as address, visiting(browser, address) as page:
        page.goto(f"/trial/{row['trial']}")
        page.evaluate("window.stayed = true")
        # The first changes only the reason, and so nothing in the table of results.
        for answer, score, reason in (("6", "0.00", "expected '6'"), ("5", "1.00", "matches")):
            write(task, {"reference/answer.txt": answer})
            project.cli("regrade", project.out)
            expect(page.locator(".reason")).to_contain_text(reason)
            expect(page.locator(".big")).to_have_text(score)
        assert page.evaluate("window.stayed")


def test_a_hit_in_a_long_step_keeps_its_word(files, browser):
    lines = "\u0130 filler\n" * 3000
    calls = [ToolCall(id=str(n), name="bash", arguments={"command": "ls"}) for n in range(50)]
    seen = [Observation(call_id=str(n), content="pin" if n == 49 else "hay") for n in range(50)]
    steps = [
        *(tool_step(output="hay") for _ in range(45)),
        tool_step(output=f"{lines}a Needle  here\n{lines}"),
        Step(source="agent", tool_calls=calls, observations=seen),
    ]
    WrittenRun(files.root / "run").finish("alpha", "one", 0, steps=steps)
    with viewing(files, "run") as address, visiting(browser, address) as page:
        for text in ("pin", "needle++here"):
            page.goto(f"/search?q={text}")
            expect(page.locator(".excerpt mark")).to_have_count(1)
            page.locator(".excerpt").click()
            expect(page.locator(".timeline mark.found")).to_be_in_viewport(ratio=1)
        page.get_by_role("link", name="Show this step in full").click()
        expect(page.locator(".in-full mark.found")).to_be_in_viewport(ratio=1)
