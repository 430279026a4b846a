"""`demo`: the bundled experiments."""

import contextlib
from pathlib import Path
from urllib.parse import urlsplit

from worktrial.core import registry
from worktrial.core.places import BUNDLED, is_run_folder
from worktrial.core.plan import QUESTIONS
from worktrial.files.yamlfile import Document
from worktrial.runner.experiment import Experiment, ExperimentSettings, RunOptions
from worktrial.runner.llama.install import LARGE, SMALL, install_model, install_server
from worktrial.runner.llama.server import serve
from worktrial.runner.machine import why_no_sandbox
from worktrial.runner.plan import plan_experiment
from worktrial.runner.progress import Progress
from worktrial.runner.run import Outcome, run_experiment, run_plan
from worktrial.store.run import RunFolder
from worktrial.tasks.discover import BUILTIN

_REAL = "demo-real"
_ASKING = {"temperature": 0, "max_output_tokens": 48}


async def run_demo(out: Path | None, progress: Progress) -> Outcome:
    sandbox = "local"
    if why := await why_no_sandbox(sandbox):
        sandbox = "process"
        progress.on_notice(
            f"The local sandbox cannot run here: {why}\n"
            "The demo runs only worktrial's own scripts, so it goes on without isolation."
        )
    # Its questions are left out if the plugin that reads them is.
    tasks = [] if QUESTIONS in registry.installed("task format") else [f"{BUILTIN}demo"]
    options = RunOptions(BUNDLED / "demo/experiment.yaml", tasks, sandbox=sandbox, out=out)
    return await run_experiment(options, progress)


async def run_real_demo(out: Path | None, progress: Progress) -> Outcome:
    notify, out = progress.on_notice, out or Path("runs", _REAL)
    ports = _ports_of(out)
    files = [await install_model(model, notify) for model in (SMALL, LARGE)]
    program = await install_server(notify)
    async with contextlib.AsyncExitStack() as servers:
        agents = []
        for file in files:
            server = await servers.enter_async_context(
                serve(program, file, ports.get(file.stem, 0))
            )
            agents.append(
                {
                    "name": file.stem,
                    "harness": "model",
                    "model": f"openai/{file.stem}",
                    "base_url": f"{server.url}/v1",
                    "price": {"input": 0, "output": 0},
                    "settings": _ASKING,
                }
            )
        # Each server takes every core, so they take turns.
        document = Document({"tasks": ["quiz.csv"], "agents": agents, "concurrency": 1})
        settings = document.validate(ExperimentSettings, document.data)
        experiment = Experiment(
            _REAL, settings, RunOptions(out=out), document, base=BUNDLED / "demo"
        )
        return await run_plan(await plan_experiment(experiment, notify), progress)


def _ports_of(out: Path) -> dict[str, int]:
    """A system's address is part of its identity, so on other ports a run would start again."""
    plan = RunFolder.open(out).plan() if is_run_folder(out) else None
    return {s.name: urlsplit(s.base_url or "").port or 0 for s in (plan.systems if plan else ())}
