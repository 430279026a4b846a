"""Runs a step's tests: in a snapshot, in a container of their own, or beside the agent."""

import asyncio
import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from worktrial.core.containers import Containers, Execution, Source
from worktrial.core.environment import Network
from worktrial.core.sandbox import FileError, OpenSandbox, Sandbox
from worktrial.core.settings import Limits
from worktrial.core.tree import Tree
from worktrial.sandbox.client import way_out
from worktrial.tasks.harbor.environment import Environment, as_root, containers_of
from worktrial.tasks.harbor.rewards import NoReward, Rewards, read_rewards
from worktrial.tasks.harbor.variables import HostVariables

LOGS, OUTPUT = "verifier", "test-stdout.txt"
RUN_TESTS = ("bash", "-c", f"(/tests/test.sh) > /logs/{LOGS}/{OUTPUT} 2>&1")

# These two read paths until an empty one.
_CLEAR = """\
for path in /tests /logs /logs/verifier; do [ -d $path ] && [ ! -L $path ] || rm -f $path; done
while IFS= read -rd '' path && [ -n "$path" ]; do
  [ -d "$path" ] && [ ! -L "$path" ] || rm -f -- "$path"
done"""
# In /proc, so that a link by way of /proc/self/cwd is seen to lead there.
_CUT_LINKS = """\
cd /proc
while IFS= read -rd '' path && [ -n "$path" ]; do
  [ -L "$path" ] || continue
  case $(readlink -f -- "$path")/ in
    // | /tests/* | /logs/ | /logs/verifier/* | /proc/*) rm -f -- "$path" ;;
  esac
done"""
_PREPARE = f"""\
mkdir -p /logs/verifier && cd /logs/verifier && chmod 777 . &&
rm -rf reward.txt reward.json {OUTPUT} && chmod +x /tests/test.sh"""
_EMPTY = 'for path; do mkdir -p "$path"; find "$path/" -mindepth 1 -delete; chmod 777 "$path"; done'


def emptying(*folders: str) -> Execution:
    return as_root(_EMPTY, *folders)


@dataclass(frozen=True)
class Verifier:
    """Each way of running leaves /logs/verifier in the folder `out`, or raises `NoReward`."""

    tests: Tree  # Empty if its image holds them.
    run: Execution
    network: Network
    environment: Environment | None  # Its own, if it is separate.
    variables: HostVariables

    async def beside_the_agent(self, sandbox: Sandbox, limits: Limits, out: Path) -> Rewards:
        async with way_out(sandbox, self.network) as proxy:
            return await self._test(containers_of(sandbox), proxy, limits, out)

    async def in_a_snapshot(self, sandbox: Sandbox, limits: Limits, out: Path) -> Rewards:
        try:
            async with contextlib.AsyncExitStack() as stack:
                copy, changed = await _still(sandbox, limits, stack)
                planted = [path for path in changed if path.startswith("/tests/")]
                await copy.execute(as_root(_CLEAR, stdin=_listed(planted)))
                proxy = await stack.enter_async_context(way_out(sandbox, self.network))
                return await self._test(copy, proxy, limits, out, changed)
        except FileError as error:
            raise NoReward(f"the tests could not be run on what the agent left: {error}") from None

    async def apart(
        self, open_sandbox: OpenSandbox, artifacts: Tree, sources: Sequence[Source], out: Path
    ) -> Rewards:
        """`artifacts` lie as they did in their containers."""
        assert self.environment is not None
        limits = self.environment.limits
        spec = replace(self.environment.spec(limits), staged_bytes=artifacts.size)
        async with open_sandbox(spec) as sandbox:
            await self.environment.stage(sandbox, out)
            containers = containers_of(sandbox)
            found = {source.path: artifacts.find(source.path[1:]) for source in sources}
            await containers.execute(emptying(*(p for p, e in found.items() if e and e.is_folder)))
            try:
                await containers.copy_in(artifacts, "/")
            except FileError as error:
                raise NoReward(f"the artifacts could not be put in place: {error}") from None
            return await self.beside_the_agent(sandbox, limits, out)

    async def _test(
        self,
        containers: Containers,
        proxy: Mapping[str, str],
        limits: Limits,
        out: Path,
        suspects: Sequence[str] = (),
    ) -> Rewards:
        try:
            await containers.copy_in(self.tests, "/tests")
            if failure := (await containers.execute(as_root(_PREPARE))).failure:
                raise NoReward(f"making ready for /tests/test.sh {failure}")
            if suspects:
                cutting = as_root(_CUT_LINKS, stdin=_listed(suspects))
                if failure := (await containers.execute(cutting)).failure:
                    raise NoReward(f"looking for links to the tests {failure}")
            ended = await containers.execute(replace(self.run, env={**proxy, **self.run.env}))
            await containers.copy_out(Source(f"/logs/{LOGS}"), out, limits.output)
        except FileError as error:
            raise NoReward(f"the tests could not be run on what the agent left: {error}") from None
        await asyncio.to_thread(self._hide_variables, out / LOGS)
        if ended.code is None:
            raise NoReward(f"the tests did not end within {self.run.timeout:g} s")
        return read_rewards(out / LOGS)

    def _hide_variables(self, logs: Path) -> None:
        for file in filter(Path.is_file, logs.rglob("*") if self.variables.given else ()):
            file.write_bytes(self.variables.hidden_in(file.read_bytes()))


async def _still(
    sandbox: Sandbox, limits: Limits, stack: contextlib.AsyncExitStack
) -> tuple[Containers, Sequence[str]]:
    """Or a link could be made after the changes were listed."""
    async with sandbox.frozen():
        return await stack.enter_async_context(containers_of(sandbox).snapshot(limits.disk))


def _listed(paths: Sequence[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in (*paths, ""))
