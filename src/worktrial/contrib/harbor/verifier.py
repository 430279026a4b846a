"""Runs a step's tests: in a snapshot, in a container of their own, or beside the agent."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from worktrial.contrib.harbor.environment import Container, as_root, containers_of, spare_own_hosts
from worktrial.contrib.harbor.rewards import NoReward, Rewards, read_rewards
from worktrial.contrib.harbor.variables import HostVariables
from worktrial.plugins import Limits, Sandbox, Tree
from worktrial.plugins.sandboxes import (
    Containers,
    Execution,
    Network,
    OpenSandbox,
    Source,
    via_proxy,
)

LOGS, OUTPUT = "verifier", "test-stdout.txt"
RUN_TESTS = ("bash", "-c", f"(/tests/test.sh) > /logs/{LOGS}/{OUTPUT} 2>&1")

_CLEAR = """\
rm -rf /tests
for path in /logs /logs/verifier; do [ -d $path ] && [ ! -L $path ] || rm -f $path; done"""
# Of any chain of links that leads there, one must spell the place. BusyBox cannot ask for that.
# It works in /proc, so that a way through /proc/self/cwd is seen to lead there.
_CUT_LINKS = """\
cd /proc && set -o pipefail
spelt=(-lname '*tests*'); for word in verifier proc fd std; do spelt+=(-o -lname "*$word*"); done
find /dev/null "${spelt[@]}" 2>/dev/null || spelt=(-type l)
find / \\( -path /proc -o -path /sys -o -path /dev -o -path /tests \\) -prune -o \\
  -type l \\( "${spelt[@]}" \\) -print0 |
while IFS= read -rd '' path; do
  case $(readlink -m -- "$path" 2>/dev/null || readlink -f -- "$path")/ in
    /proc/*/mounts/) ;;
    /tests/* | /logs/verifier/* | /proc/*) rm -f -- "$path" || exit ;;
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
    """Each way of running copies /logs/verifier into `out`. An agent can make it fail."""

    tests: Tree  # Empty if its image holds them.
    run: Execution
    network: Network
    environment: Container | None  # Its own, if it is separate.
    variables: HostVariables

    async def beside_the_agent(self, sandbox: Sandbox, limits: Limits, out: Path) -> Rewards:
        await self._put_in_place(containers := containers_of(sandbox))
        return await self._test(sandbox, containers, limits, out)

    async def in_a_snapshot(self, sandbox: Sandbox, limits: Limits, out: Path) -> Rewards:
        async with containers_of(sandbox).snapshot(limits.disk) as copy:
            await _must(copy, _CLEAR, "removing what the agent put in /tests")
            await self._put_in_place(copy)
            await _must(copy, _CUT_LINKS, "looking for links to the tests")
            return await self._test(sandbox, copy, limits, out)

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
            await containers.copy_in(artifacts, "/")
            return await self.beside_the_agent(sandbox, limits, out)

    async def _put_in_place(self, containers: Containers) -> None:
        await containers.copy_in(self.tests, "/tests")
        await _must(containers, _PREPARE, "making ready for /tests/test.sh")

    async def _test(
        self, sandbox: Sandbox, containers: Containers, limits: Limits, out: Path
    ) -> Rewards:
        """`containers` are on the sandbox's network."""
        await spare_own_hosts(sandbox)
        async with via_proxy(sandbox, self.network) as proxy:
            ended = await containers.execute(replace(self.run, env={**proxy, **self.run.env}))
        await containers.copy_out(Source(f"/logs/{LOGS}"), out, limits.output)
        await asyncio.to_thread(self._hide_variables, out / LOGS)
        if ended.code is None:
            raise NoReward(f"the tests did not end within {self.run.timeout:g} s")
        return read_rewards(out / LOGS)

    def _hide_variables(self, logs: Path) -> None:
        for file in filter(Path.is_file, logs.rglob("*") if self.variables.given else ()):
            file.write_bytes(self.variables.hidden_in(file.read_bytes()))


async def _must(containers: Containers, script: str, doing: str) -> None:
    if failure := (await containers.execute(as_root(script))).failure:
        raise NoReward(f"{doing} {failure}")
