"""Runs that are written straight into the store, and a viewer that is asked without a socket."""

import io
import re
from html import unescape

from PIL import Image, ImageDraw
from starlette.testclient import TestClient
from support import write

from worktrial.core.plan import PlanRecord, SystemRecord, TaskRecord, TrialRecord
from worktrial.core.records import (
    CheckResult,
    FaultRecord,
    GradeRecord,
    SealedSubmission,
    Spend,
    TryRecord,
    Usage,
    now,
)
from worktrial.core.settings import Limits
from worktrial.core.trajectory import Observation, Step, ToolCall, Trajectory
from worktrial.core.tree import digest_of
from worktrial.reports.leaderboard import report_from
from worktrial.results.sources import load_sources
from worktrial.runner.references import find_reference
from worktrial.runner.trajectories import trajectory_so_far
from worktrial.store.run import RunFolder
from worktrial.viewer.analyses import Analyses
from worktrial.viewer.app import create_app
from worktrial.viewer.report import report_html
from worktrial.viewer.site import Site
from worktrial.viewer.source import Source

HERE = "http://127.0.0.1:7676"
ATTACK = "<script>window.hacked=1</script><img src=//outside.invalid/x onerror=window.hacked=1>"
ATTACK_NAME = "<img src=x onerror=window.hacked=1><script>'\".txt"  # A file's has no slash.
ATTACK_PAGE = """<h1>Quarterly figures</h1><script>top.hacked=1</script>
<meta http-equiv=refresh content="0;url=http://outside.invalid/">
<link rel=preconnect href="http://outside.invalid"><img src="http://outside.invalid/a" onerror=x()>
<style>@import "http://outside.invalid/b"; h1 {background: url(http://outside.invalid/c)}</style>
<a href="http://outside.invalid/d">more</a><iframe src="http://outside.invalid/e"></iframe>"""
ATTACK_DRAWING = """<svg xmlns="http://www.w3.org/2000/svg" width="90" height="40"
onload="top.hacked=1"><script>top.hacked=1</script><rect width="90" height="40" fill="teal"/>
<image href="http://outside.invalid/f" width="9" height="9"/></svg>"""


class WrittenRun:
    def __init__(self, path, systems=("alpha", "beta"), tasks=("one", "two"), repeats=1):
        self.path, self.folder = path, RunFolder(path)
        self.trials = {
            (system, task, repeat): TrialRecord(
                id=digest_of([system, task, repeat])[:16], task=task, system=system, repeat=repeat
            )
            for task in tasks
            for system in systems
            for repeat in range(1, repeats + 1)
        }
        plan = PlanRecord(
            name="pilot",
            sandbox="local",
            isolated=True,
            tasks=[_task(name, number) for number, name in enumerate(tasks)],
            systems=[
                SystemRecord(name=name, digest=digest_of(name), harness="command", model=f"x/m-{n}")
                for n, name in enumerate(systems)
            ],
            trials=list(self.trials.values()),
        )
        with self.folder.writing():
            self.folder.add_plan(plan)

    def url(self, system, task, repeat=1):
        return f"/trial/{self.trials[system, task, repeat].id}"

    def begin(self, system, task, repeat=1):
        attempt = self.folder.trial(self.trials[system, task, repeat]).new_try()
        attempt.prompt.write_text(f"Do the task **{task}**.")
        return attempt

    def fail(self, system, task, message="the machine went away"):
        attempt = self.begin(system, task)
        fault = FaultRecord(kind="sandbox", phase="act", message=message)
        attempt.finish(TryRecord(number=attempt.number, ended=now(), worktrial="0", fault=fault))

    def finish(self, system, task, score, repeat=1, files=None, steps=(), **more):
        attempt = more.get("attempt") or self.begin(system, task, repeat)
        files = {"answer.txt": f"{score} for {task}\n"} if files is None else files
        write(attempt.submission.path, files).mkdir(exist_ok=True)
        write(attempt.path, more.get("images", {}))
        attempt.write_trajectory(Trajectory(steps=list(steps)))
        common = {"ended": now(), "worktrial": "0"}
        record = TryRecord(
            number=attempt.number,
            stop="finished",
            seconds=12,
            spend=Spend(tokens=1000 + 500 * len(system), cost_usd=0.25),
            submission=SealedSubmission(digest="sealed", files=len(files), size=10),
            **common,
        )
        attempt.finish(record)
        self.grade(system, task, score, repeat, more.get("reason", f"the reason for {score}"))
        return attempt

    def grade(self, system, task, score, repeat=1, reason="graded again", **check):
        check = {"name": "text answer.txt"} | check
        grade = self.folder.trial(self.trials[system, task, repeat]).grades.new()
        record = GradeRecord(
            number=grade.number,
            ended=now(),
            worktrial="0",
            submission_digest="sealed",
            grading_digest="rules",
            method="the sealed output/",
            score=score,
            checks=[CheckResult(score=score, reason=reason, **check)],
        )
        grade.finish(record)


def _task(name, number):
    return TaskRecord(
        id=name,
        format="native",
        path=f"/nonexistent/{name}",
        relative_path=f"../gone/{name}",
        seen_digest="seen",
        grading_digest="rules",
        limits=Limits(time=600),
        labels={"tier": ("near-term", "last-exam")[number % 2], "human_minutes": 30.0},
        sandbox="local",
        isolated=True,
    )


def tool_step(name="bash", output="", error=False, images=(), inner=(), **arguments):
    return Step(
        source="agent",
        tool_calls=[ToolCall(id="call", name=name, arguments=arguments)],
        observations=[Observation(call_id="call", content=output, is_error=error, images=images)],
        subagents={"call": list(inner)} if inner else {},
        usage=Usage(input=1200, output=34),
        cost_usd=0.0041,
    )


def picture(kind="PNG", box=(40, 40, 120, 80), size=(400, 200)):
    image = Image.new("RGB", size, "white")
    ImageDraw.Draw(image).rectangle(box, fill="navy")
    image.save(data := io.BytesIO(), kind)
    return data.getvalue()


def hostile_run(path):
    """Script tags in a system's name, a tool's output, a file's name and the deliverables."""
    run = WrittenRun(path, systems=(ATTACK, "plain"), tasks=("one",))
    files = {
        ATTACK_NAME: ATTACK,
        "notes.md": f"# Notes\n{ATTACK}\n\n![x](http://outside.invalid/g) [y](javascript:x())",
        "page.html": ATTACK_PAGE,
        "drawing.svg": ATTACK_DRAWING,
        "table.csv": f"name,{ATTACK}\n{ATTACK},2\n",
    }
    steps = [
        Step(source="agent", message=ATTACK, reasoning=ATTACK),
        tool_step(ATTACK, f"printed {ATTACK}", command=ATTACK),
    ]
    run.finish(ATTACK, "one", 0.5, files=files, steps=steps, reason=ATTACK)
    run.finish("plain", "one", 1)
    return run, list(files)


class Viewer:
    def __init__(self, *paths, token=None, flags=None, references=find_reference):
        self.source = Source(paths, steps_so_far=trajectory_so_far)
        app = create_app(Site(self.source, references, Analyses(flags)), token)
        self.client = TestClient(app, base_url=HERE)

    def html(self, url, status=200, **query):
        answer = self.client.get(url, params=query or None)
        assert answer.status_code == status, answer.text
        return answer.text

    def text(self, url, status=200, **query):
        return text_in(self.html(url, status, **query))

    def post(self, url, **form):
        return self.client.post(url, data=form, headers={"origin": HERE})


def report_of(path, references=None):
    loaded = load_sources([path])
    return report_html(loaded, [path], report_from(loaded), references)


def text_in(html):
    """What a person reads in the page's content."""
    content = html.partition("<main")[2].partition(">")[2].partition("</main>")[0]
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", content.replace("<wbr>", ""))).split())
