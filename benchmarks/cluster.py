"""What a trial on a Ray cluster costs the driver. It needs Linux, and $RAY_ADDRESS.

    sudo PYTHONPATH=tests .venv/bin/python -m system.ray.cluster \\
        .venv/bin/python benchmarks/cluster.py

The driver is two processes: the runner, and its link to Ray. Each cost is the difference between
a small run and a large one, so what does not grow with the trials is left out.
"""

import argparse
import asyncio
import contextlib
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from worktrial.contrib.ray.cluster import join
from worktrial.core.environment import Hardware
from worktrial.core.sandbox import Command, MachineSpec, Provider, RunContext
from worktrial.core.units import MB
from worktrial.gateway.loopback import serve
from worktrial.gateway.script import Script
from worktrial.gateway.scripted import ScriptedModel
from worktrial.runner.placement import Backends
from worktrial.sandbox.client import open_sandbox

FEW, CALLS, IDLE_SECONDS, MEGABYTES = 10, 5, 10, 64
NEXT_TO_NOTHING = {"cpus": 0.0001, "memory": "100KB"}  # So that a small cluster holds them all.
# One small call, which the server holds, and then some as large as Claude Code's first.
AGENT = rf"""
call() {{
    body='{{"model": "m", "messages": [{{"role": "user", "content": "'$1'"}}]}}'
    port=${{OPENAI_BASE_URL##*:}}; exec 3<>/dev/tcp/127.0.0.1/${{port%%/*}}
    printf 'POST /v1/chat/completions HTTP/1.0\r\nAuthorization: Bearer %s\r\n' $OPENAI_API_KEY >&3
    printf 'Content-Length: %d\r\n\r\n%s' ${{#body}} "$body" >&3
    grep -q Done. <&3 || exit
}}
call hold; for n in $(seq {CALLS}); do call "$n$(printf %130000s)"; done; call hold
echo 1 > output/answer.txt
"""


@dataclass(frozen=True)
class Use:
    cpu: float
    memory: int
    descriptors: int

    @classmethod
    def of(cls, pid: int) -> "Use":
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        cpu = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
        memory = int(fields[21]) * os.sysconf("SC_PAGE_SIZE")
        return cls(cpu, memory, len(os.listdir(f"/proc/{pid}/fd")))


def processes(word: str, parent: int | None = None) -> Iterator[int]:
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            its_parent = int((folder / "stat").read_text().rpartition(")")[2].split()[1])
            start = (folder / "cmdline").read_text().split("\0")[:3]
            if any(part.endswith(word) for part in start) and parent in (None, its_parent):
                yield int(folder.name)


class HoldingServer:
    """Answers no call that says "hold" until every trial has made one."""

    def __init__(self, trials: int) -> None:
        self._model = ScriptedModel(
            Script.model_validate({"conversations": [{"turns": [{"say": "Done."}]}]})
        )
        self.arrived, self.released = asyncio.Barrier(trials + 1), asyncio.Barrier(trials + 1)

    async def handle(self, request: web.Request) -> web.StreamResponse:
        if b'"hold"' in await request.read():
            await self.arrived.wait()
            await self.released.wait()
        return await self._model.handle(request)


def write_experiment(folder: Path, trials: int, port: int) -> None:
    task = {"needs": NEXT_TO_NOTHING, "checks": [{"type": "text", "output": "answer.txt"}]}
    agent = {"harness": "command", "command": AGENT, "model": "openai/m"}
    agent["base_url"] = f"http://127.0.0.1:{port}/v1"
    experiment = {"tasks": "task", "agents": [agent], "repeats": trials, "concurrency": trials}
    (folder / "task/reference").mkdir(parents=True)
    (folder / "task/reference/answer.txt").write_text("1")
    (folder / "task/instruction.md").write_text("Wait.")
    (folder / "task/task.yaml").write_text(json.dumps(task))
    (folder / "e.yaml").write_text(json.dumps(experiment | {"executor": "ray"}))


async def run_of(trials: int) -> dict[str, tuple[float, float]]:
    """Each figure for the runner and for the link, over one real `worktrial run`."""
    server = HoldingServer(trials)
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/log", "w") as log:
        async with serve(server.handle) as port, asyncio.timeout(1800):
            write_experiment(Path(folder), trials, port)
            argv = ["-m", "worktrial", "run", "e.yaml", "--fail-under", "1"]
            runner = await asyncio.create_subprocess_exec(
                sys.executable, *argv, cwd=folder, stdout=log, stderr=log
            )
            await server.arrived.wait()
            pids = [runner.pid, *processes("cluster.link", runner.pid)]
            started = [Use.of(pid) for pid in pids]
            await asyncio.sleep(IDLE_SECONDS)
            waited = [Use.of(pid) for pid in pids]
            await server.released.wait()
            await server.arrived.wait()
            called = last = [Use.of(pid) for pid in pids]
            await server.released.wait()
            while runner.returncode is None:
                with contextlib.suppress(OSError):
                    last = [Use.of(pid) for pid in pids]
                await asyncio.sleep(0.02)
        if runner.returncode:
            sys.exit(Path(log.name).read_text())

    def both(figure: Callable[[int], float]) -> tuple[float, float]:
        return figure(0), figure(1)

    return {
        "KB of memory, waiting": both(lambda i: waited[i].memory / 1024),
        "KB of memory, after large calls": both(lambda i: called[i].memory / 1024),
        "file descriptors": both(lambda i: waited[i].descriptors),
        "ms of CPU a minute, waiting": both(
            lambda i: (waited[i].cpu - started[i].cpu) * 60_000 / IDLE_SECONDS
        ),
        "ms of CPU to start, seal and grade": both(
            lambda i: (started[i].cpu + last[i].cpu - called[i].cpu) * 1000
        ),
        "ms of CPU a 130 KB call": both(lambda i: (called[i].cpu - waited[i].cpu) * 1000 / CALLS),
    }


async def measure_trials(many: int) -> None:
    small, large = await run_of(FEW), await run_of(many)
    print(f"{'For each trial':<38}{'runner':>9}{'link':>9}   (all {FEW} trials)")
    for name, (runner, link) in small.items():
        each = [(large[name][i] - base) / (many - FEW) for i, base in enumerate((runner, link))]
        print(f"{name:<38}{each[0]:>9.2f}{each[1]:>9.2f}   ({runner:,.0f} and {link:,.0f})")


async def cost_of(work: Callable[[], Awaitable[object]], times: int) -> tuple[float, float, float]:
    """Seconds for one: the median on the clock, and the mean CPU of the runner and of the link."""

    def cpu() -> tuple[float, float]:
        links = processes("cluster.link", os.getpid())
        return time.process_time(), sum(Use.of(pid).cpu for pid in links)

    before, seconds = cpu(), []
    for _ in range(times):
        began = time.perf_counter()
        await work()
        seconds.append(time.perf_counter() - began)
    runner, link = ((now - then) / times for now, then in zip(cpu(), before, strict=True))
    return statistics.median(seconds), runner, link


async def measure_relay(name: str, provider: Provider) -> None:
    async with open_sandbox(provider, MachineSpec()) as sandbox:
        up = Command(["sh", "-c", "cat > /dev/null"], stdin=bytes(MEGABYTES * MB))
        down = Command(["head", "-c", str(MEGABYTES * MB), "/dev/zero"], max_output=None)
        works: dict[str, tuple[Callable[[], Awaitable[object]], int, int]] = {
            "a round trip": (lambda: sandbox.files.make_folder("/tmp"), 500, 1),
            "a megabyte in": (lambda: sandbox.run(up), 1, MEGABYTES),
            "a megabyte out": (lambda: sandbox.run(down, len), 1, MEGABYTES),
        }
        for what, (work, times, units) in works.items():
            figures = "".join(f"{s * 1000 / units:>9.2f}" for s in await cost_of(work, times))
            print(f"{f'{what}, {name}':<29}{figures}")


async def measure_room(places: int) -> None:
    """With no sandbox in them. Ray's CPU is that of its own servers on this host."""
    scheduler = (await join(None, print)).scheduler
    needs = Hardware.model_validate(NEXT_TO_NOTHING)
    servers = [*processes("/gcs_server"), *processes("/raylet")]
    before, began = sum(Use.of(pid).cpu for pid in servers), time.perf_counter()
    async with contextlib.AsyncExitStack() as stack:
        taking = (stack.enter_async_context(scheduler.take(needs, False)) for _ in range(places))
        await asyncio.gather(*taking)
        cpu, clock = sum(Use.of(pid).cpu for pid in servers) - before, time.perf_counter() - began
        print(f"\nRoom for {places:,} trials at once: {clock:.0f} s, and {cpu:.1f} s of Ray's CPU")


async def main(trials: int, places: int) -> None:
    await measure_trials(trials)
    print(f"\n{'Milliseconds':<29}{'clock':>9}{'runner':>9}{'link':>9}")
    for executor in ("local", "ray"):
        await measure_relay(
            executor, Backends.named({"executor": executor}, RunContext()).all[0].provider
        )
    await measure_room(places)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=110)
    parser.add_argument("--places", type=int, default=10_000)
    asyncio.run(main(**vars(parser.parse_args())))
