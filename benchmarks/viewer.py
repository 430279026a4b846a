"""Times the viewer's pages on a run of 100,000 trials, by turns with one of 1,000.

Then it opens a trajectory of 5,000 steps in Chromium. Exits with 1 if a page of the large run takes
over twice as long, or if that keeps the browser busy for over 500 ms in all.
"""

import contextlib
import os
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright
from pydantic import BaseModel

from worktrial.core import records
from worktrial.core.plan import PlanRecord
from worktrial.core.settings import Limits
from worktrial.core.trajectory import Observation, Step, ToolCall, Trajectory
from worktrial.store.run import RunFolder
from worktrial.viewer.serve import listen, serve, server_for
from worktrial.viewer.site import Site
from worktrial.viewer.source import Source

MAX_RATIO, MAX_HELD_MS = 2, 500
SYSTEMS, REPEATS, TASKS = 10, 2, (50, 5000)
ROUNDS, LONG = 21, 5000
# {n} changes with each round, so that no trial is met twice.
PAGES = (
    *("/", "/grid", "/trials?page={n}", "/compare", "/progress", "/review"),
    *("/trial/t{n}s1r1", "/trial/t{n}s2r1/files", "/search?q=total&from={n}0"),
    *("/trials?system=s3", "/grid?show=differing&sort=hardest", "/compare?a=s4&b=s5", "/?by=tier"),
)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def encoded(record: BaseModel) -> bytes:
    return record.model_dump_json().encode()


def trajectory(steps: int) -> bytes:
    step = Step(
        source="agent",
        message="I will add up the **total** again.",
        tool_calls=[ToolCall(id="1", name="bash", arguments={"command": "cat input/ledger.csv"})],
        observations=[Observation(call_id="1", content="INV-2041,1840.00,sent\n" * 90)],
        usage=records.Usage(input=9000, output=80),
        cost_usd=0.03,
    )
    return encoded(Trajectory(steps=[step] * steps))


def plan_of(tasks: int) -> PlanRecord:
    place = {"sandbox": "local", "isolated": True}
    common = dict.fromkeys(("format", "path", "relative_path", "seen_digest", "grading_digest"), "")
    return PlanRecord.model_validate(
        {
            "name": "benchmark",
            **place,
            "tasks": [
                {"id": f"t{t}", "limits": Limits(time=600), "labels": {"tier": f"tier-{t % 3}"}}
                | common
                for t in range(tasks)
            ],
            "systems": [
                {"name": f"s{s}", "digest": str(s), "harness": "command"} for s in range(SYSTEMS)
            ],
            "trials": [
                {"id": f"t{t}s{s}r{r}", "task": f"t{t}", "system": f"s{s}", "repeat": r}
                for t in range(tasks)
                for s in range(SYSTEMS)
                for r in range(1, REPEATS + 1)
            ],
        }
    )


def write_run(path: Path, tasks: int) -> Path:
    """Plain writes, as the store's own flush each record to the disk."""
    run, plan = RunFolder(path), plan_of(tasks)
    with run.writing():
        run.add_plan(plan)
    common = {"number": 1, "ended": records.now(), "worktrial": "0"}
    sealed = {"digest": "d", "files": 1, "size": 5}
    spend = {"tokens": 30_000, "cost_usd": 0.1}
    tried = common | {"stop": "finished", "seconds": 60, "spend": spend, "submission": sealed}
    graded = common | {"submission_digest": "d", "grading_digest": "", "method": "the output"}
    grades = [
        graded | {"score": score, "checks": [{"name": "total", "score": score, "reason": "summed"}]}
        for score in (0, 1)
    ]
    failed, passed = (encoded(records.GradeRecord.model_validate(grade)) for grade in grades)
    files = {"try-1/try.json": encoded(records.TryRecord.model_validate(tried))}
    shown = {"try-1/trajectory.json": trajectory(8), "try-1/submission/total.txt": b"4217\n"}
    for number, trial in enumerate(plan.trials):
        folder, task = run.trial(trial).path, int(trial.task[1:])
        good = (task * 7 + number * number) % 23 < 6 + number // REPEATS % SYSTEMS
        own = files | {"grade-1/grade.json": passed if good else failed}
        own |= shown if task < TASKS[0] else {"try-1/submission/total.txt": b"4217\n"}
        own |= {} if number else {"try-1/trajectory.json": trajectory(LONG)}
        for name, data in own.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
    return path


@contextlib.contextmanager
def served(run: Path) -> Iterator[int]:
    began = time.process_time()
    site = Site(Source([run]))
    site.prepare()
    trials = site.source.catalog.frame.height
    print(f"{trials:,} trials loaded in {time.process_time() - began:.1f} CPU seconds")
    with listen("127.0.0.1", 0, None) as listener:
        server = server_for(site, None)
        thread = threading.Thread(target=serve, args=(site, listener, server))
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()


def milliseconds(port: int, page: str) -> float:
    """Of processor time, in the server and this client, which a busy machine does not change."""
    with contextlib.closing(HTTPConnection("127.0.0.1", port)) as connection:
        began, address = time.process_time(), page
        while address:
            connection.request("GET", address)
            (answer := connection.getresponse()).read()
            assert answer.status in (200, 303), (page, answer.status)
            address = answer.getheader("location", "")
        return 1000 * (time.process_time() - began)


def open_in_browser(address: str) -> tuple[float, int]:
    """The main thread's processor milliseconds to load and draw the page, and its elements."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page()
        page.goto(address + "/history")  # The fonts and the styles are loaded once.
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})
        page.goto(address)
        page.evaluate("new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))")
        metrics = {m["name"]: m["value"] for m in tools.send("Performance.getMetrics")["metrics"]}
        return 1000 * metrics["TaskDuration"], page.locator("*").count()


def main() -> int:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        os.environ["WORKTRIAL_CACHE"] = f"{folder}/cache"  # For the large run's index.
        runs = [write_run(Path(folder, str(tasks)), tasks) for tasks in TASKS]
        with served(runs[0]) as port:  # Templates are compiled once, for all that follow.
            for page in PAGES:
                milliseconds(port, page.format(n=1))
        ports = [stack.enter_context(served(run)) for run in runs]
        print(f"{'Milliseconds':36}Median: 1,000  100,000  ratio   First: 1,000  100,000  ratio")
        ratios = []
        for page in PAGES:
            rounds = [
                [milliseconds(port, page.format(n=n)) for port in ports]
                for n in range(2, ROUNDS + 2)
            ]
            (small, large), (first, first_large) = map(median, zip(*rounds, strict=True)), rounds[0]
            ratios.append(large / small)
            print(
                f"{page:36}{small:13.1f}{large:9.1f}{large / small:7.2f}"
                f"{first:15.1f}{first_large:9.1f}{first_large / first:7.2f}"
            )
        for name, trial in ((f"{LONG:,} steps", "t0s0r1"), ("8 steps", "t0s0r2")):
            held, elements = open_in_browser(f"http://127.0.0.1:{ports[1]}/trial/{trial}")
            print(f"{name}: the browser worked for {held:.0f} ms, on {elements:,} elements")
            if held > MAX_HELD_MS:
                return 1
    return int(max(ratios) > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
