"""Starts a checkout's code in a sandbox, with the Python and the packages that it needs."""

import contextlib
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from worktrial.plugins import Command, InputError, Limits, MachineSpec, Platform, Tree, digest_of
from worktrial.plugins.host import cancel_and_wait, installed_once, source_of
from worktrial.plugins.sandboxes import (
    OpenSandbox,
    downloaded,
    from_pip,
    portable_python,
    run_installer,
    runtime,
    this_host,
)
from worktrial.plugins.tasks import CALL_TIMEOUT, START_TIMEOUT, McpConnection, alive, plain_json
from worktrial.plugins.text import Notify

# What their tools and evaluators import, and all that those need in turn.
PACKAGES = (
    *("pydantic==2.14.4", "pydantic-core==2.50.5", "annotated-types==0.9.0", "addict==2.4.0"),
    *("typing-extensions==4.16.0", "typing-inspection==0.4.5", "docstring-parser==0.18.0"),
    *("loguru==0.8.0", "python-dotenv==1.2.5", "PyYAML==6.0.5", "toml==0.10.2"),
)

Ask = Callable[..., Awaitable[dict[str, Any]]]  # Takes a method of inside.py, and its arguments.


@dataclass(frozen=True)
class Worker:
    """For one split of one domain."""

    bench: str
    domain: str
    split: str
    mounts: Mapping[str, Path]

    @contextlib.asynccontextmanager
    async def open(self, open_sandbox: OpenSandbox, limits: Limits) -> AsyncIterator[Ask]:
        """Whatever goes wrong in it is raised as `AppDied`."""
        async with open_sandbox(MachineSpec(limits.for_grading(), mounts=self.mounts)) as sandbox:
            python, modules, code = (sandbox.machine.mounts[name] for name in self.mounts)
            argv = [f"{python}/bin/python3", "-B", "-c", source_of("contrib/tau/inside.py")]
            # The same calls must give the same state again, whatever their code does with sets.
            env = {"PYTHONPATH": modules, "PYTHONHASHSEED": "0", "PYTHONUTF8": "1"}
            command = Command([*argv, self.bench, code, self.domain, self.split], env)
            connection = McpConnection(sandbox, command)

            async def ask(method: str, **arguments: object) -> dict[str, Any]:
                patience = CALL_TIMEOUT if method == "call" else START_TIMEOUT
                answer = await alive(connection.ask(method, **arguments), patience)
                return dict(plain_json(answer))

            try:
                yield ask
            finally:
                await cancel_and_wait(connection.running)


async def install(files: Tree, notify: Notify) -> dict[str, Path]:
    """Returns a worker's mounts. None of the checkout's code runs here."""
    processor = this_host()[1]
    python = await downloaded(portable_python(processor, notify))
    platform = Platform("linux", processor, "", "", "", (), has_host_programs=False)
    name = f"tau-{digest_of(PACKAGES)[:8]}"
    modules = await from_pip(PACKAGES, platform, notify, portable=True, name=name)

    async def copy(folder: Path) -> None:
        for entry in files.files():
            (folder / entry.path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(entry.source, folder / entry.path)
        # A read-only mount can never gain bytecode, so every trial would pay for compiling.
        ours = await downloaded(runtime.ordinary(runtime.PYTHON, *this_host(), notify))
        argv = [f"{ours}/bin/python3", "-I", "-m", "compileall", "-q", "-s", str(folder)]
        with contextlib.suppress(InputError):  # If the file matters, importing it will say so.
            await run_installer([*argv, "--invalidation-mode=unchecked-hash", str(folder)], "")

    code = await installed_once(Path("runtimes", f"tau-{files.digest[:16]}"), copy)
    return {"tau-python": python, "tau-modules": modules, "tau-checkout": code}
