"""What the trials of a run share: sandboxes, the gateway, and each system's installed files."""

import contextlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

from worktrial.core.agent import ModelAccess
from worktrial.core.errors import Fault, InputError
from worktrial.core.places import scratch_folder
from worktrial.core.responder import Respond, Responder, ResponderContext
from worktrial.core.sandbox import HasPreflight, Kept, MachineSpec, Sandbox
from worktrial.gateway.access import SHORTEST_KEY, NoCredentials
from worktrial.gateway.script import Script
from worktrial.gateway.upstream import Upstream
from worktrial.results.masking import ExactMask, secrets_in
from worktrial.runner.installer import Installer
from worktrial.runner.judge import Judge
from worktrial.runner.placement import Backend, Placement
from worktrial.runner.plan import Trial
from worktrial.runner.progress import Progress
from worktrial.runner.systems import System
from worktrial.runner.user import needs_user
from worktrial.sandbox.client import open_sandbox, why_unusable
from worktrial.sandbox.local import LocalProvider
from worktrial.store.run import RunFolder

if TYPE_CHECKING:
    from worktrial.bridges.host import BridgeHost
    from worktrial.bridges.server import BridgeServer
    from worktrial.gateway.server import Gateway


class ExtraBridge(NamedTuple):
    """Tools that a plugin's command gives to the agents whose records name them."""

    # Takes the agent's sandbox and its workspace.
    open: Callable[[Sandbox, str], contextlib.AbstractAsyncContextManager["BridgeServer"]]
    command: Callable[[str], str]  # From its URL, a Python program by which a shell can call it.


@dataclass
class Services:
    installer: Installer
    progress: Progress
    retries: int
    gateway: "Gateway | None" = None
    judges: list[Judge] = field(default_factory=list)
    try_judges: Callable[[], Awaitable[bool]] | None = None  # See `RunControls`.
    user: Judge | None = None
    bridge_host: "BridgeHost | None" = None
    extra_bridges: dict[str, ExtraBridge] = field(default_factory=dict)
    upstreams: dict[str, Upstream] = field(default_factory=dict)
    responders: dict[str, Respond] = field(default_factory=dict)
    workspaces: Path | None = None  # Where agents that are called have their folders.
    spare_workspaces: list[Path] = field(default_factory=list)  # Empty, and in nobody's use.
    mask: ExactMask = field(default_factory=ExactMask)  # For all that is kept of their words.
    mask_reply: ExactMask = field(default_factory=ExactMask)  # For what is graded.
    keep: bool = False
    kept: dict[str, Kept] = field(default_factory=dict)  # Of each trial's latest try, until graded.

    def hide(self, variables: Mapping[str, str]) -> None:
        for mask in (self.mask, self.mask_reply):
            mask.add(secrets_in(variables))

    async def discard(self, kept: Kept | None) -> None:
        try:
            if kept:
                await kept.discard()
        except Fault as fault:
            self.progress.on_notice(f"{fault}. To try again: worktrial clean RUN")


@dataclass(frozen=True)
class Needs:
    """The work that is about to be done."""

    to_run: Sequence[Trial]
    to_grade: Sequence[Trial]
    named_judges: Sequence[Judge]
    named_user: Judge | None = None
    writers: Sequence[Judge] = ()  # Of paraphrases.
    run: RunFolder | None = None  # Where the judges' controls are kept.
    judge_controls: bool | None = None
    asks_judges: bool = False  # Though there is no trial to grade.

    @property
    def user(self) -> Judge | None:
        is_met = any(needs_user(trial.task, trial.system) for trial in self.to_run)
        return self.named_user if is_met else None

    @property
    def judges(self) -> Sequence[Judge]:
        judged = any(trial.task.needs_judge for trial in (*self.to_run, *self.to_grade))
        return self.named_judges if judged or self.asks_judges else ()

    @property
    def tries_judges(self) -> bool:
        """A script is no model: it says what its author wrote, whatever it is shown."""
        if self.judge_controls is None:
            return any(judge.script is None for judge in self.judges)
        return self.judge_controls and bool(self.judges)

    @property
    def backends(self) -> list[Backend]:
        """Questions are graded in no sandbox, and only an agent that is launched works in one."""
        working = [t for t in self.to_run if t.system and t.system.needs_sandbox(t.task)]
        graded = [t for t in (*working, *self.to_grade) if t.task.question is None]
        used = [t.placement.backend for t in working] + [t.placement.grader for t in graded]
        return list(dict.fromkeys(used))


def missing_keys(callers: Sequence[tuple[str, Upstream | None]]) -> list[str]:
    return [
        f"{name} needs an API key, and ${upstream.key_variable} is not set. "
        f"Set it: export {upstream.key_variable}=..."
        for name, upstream in callers
        if upstream and upstream.needs_key and not upstream.key
    ]


async def obstacles(needs: Needs) -> list[str]:
    """What this machine lacks, for an experiment that is itself in order."""
    callers = [(system.name, system.upstream) for system in _systems_of(needs.to_run)]
    callers += [("the judge", judge.upstream) for judge in needs.judges]
    callers += [("the user", user.upstream)] if (user := needs.user) else []
    callers += [("the paraphrase's model", writer.upstream) for writer in needs.writers]
    found = missing_keys(callers)
    on_desktops = {
        t.placement.backend: t.placement
        for t in needs.to_run
        if "desktop" in t.task.environment.needs
    }
    for backend in needs.backends:
        if why := await why_unusable(backend.provider):
            found.append(f"the {backend.name} sandbox cannot run here: {why}")
            if isinstance(backend.provider, LocalProvider):
                found[-1] += (
                    "\nFor agents that you trust, --sandbox process runs with no isolation."
                )
        elif backend in on_desktops:
            found += await _desktop_obstacles(on_desktops[backend])
    return found


async def _desktop_obstacles(placement: Placement) -> list[str]:
    from worktrial.bridges.desktop import open_desktop

    provider = placement.backend.provider
    if placement.image or isinstance(provider, HasPreflight):
        return []  # Finding out would take a build or a machine. The first trial does.
    try:
        async with open_sandbox(provider, MachineSpec()) as sandbox, open_desktop(sandbox):
            return []
    except Fault as fault:
        return [f"a task needs a desktop: {fault}"]


def _systems_of(trials: Sequence[Trial]) -> list[System]:
    return list({t.record.system: t.system for t in trials if t.system is not None}.values())


@contextlib.asynccontextmanager
async def open_services(needs: Needs, progress: Progress, retries: int) -> AsyncIterator[Services]:
    """Everything slow is done here, outside any agent's time."""
    if problems := await obstacles(needs):
        raise InputError(*problems)
    to_run = needs.to_run
    async with contextlib.AsyncExitStack() as stack:
        services = Services(Installer(progress.on_notice, stack), progress, retries)
        if any(t.system and t.system.needs_bridge_host(t.task) for t in to_run):
            from worktrial.bridges.host import open_bridge_host

            services.bridge_host = await stack.enter_async_context(open_bridge_host())
        # One trial for each system in each sandbox. Other images are built as their turn comes.
        for trial in {(t.record.system, t.placement.backend): t for t in reversed(to_run)}.values():
            if trial.system and trial.system.is_launched:
                await services.installer.prepare(trial.system, trial.placement)
        for system in _systems_of(to_run):
            if system.upstream is not None:
                upstream = await connect(system.upstream, system.script, services, stack)
                services.upstreams[system.name] = upstream
        if called := [system for system in _systems_of(to_run) if system.record.is_called]:
            await _open_responders(called, services, stack)
        upstreams = list(services.upstreams.values())
        for judge in needs.judges:
            upstreams.append(await connect(judge.upstream, judge.script, services, stack))
            services.judges.append(replace(judge, upstream=upstreams[-1]))
        if needs.run and needs.tries_judges:
            from worktrial.runner.run_controls import RunControls

            services.try_judges = RunControls(needs.run, [*needs.to_grade, *to_run], services)
        if user := needs.user:
            upstreams.append(await connect(user.upstream, user.script, services, stack))
            services.user = replace(user, upstream=upstreams[-1])
        if unpriced := {f"{u.vendor}/{m}" for u in upstreams for m in u.unpriced()}:
            progress.has_unpriced = True
            progress.on_notice(
                f"No price is known for {', '.join(sorted(unpriced))}, so the cost is reported as "
                "unpriced. Give it a `price` in the experiment to see it."
            )
        yield services


async def _open_responders(
    systems: Sequence[System], services: Services, stack: contextlib.AsyncExitStack
) -> None:
    services.workspaces = stack.enter_context(scratch_folder())
    given = {secret for system in systems for secret in system.secrets if len(secret) > 3}
    services.mask.add(given)
    # A variable may hold a common word, such as a region's name, that is also a right answer.
    keys = {s for s in given if len(s) >= 20} | given & secrets_in(os.environ, SHORTEST_KEY)
    services.mask_reply.add(keys)
    for variables in (os.environ, *(system.env for system in systems)):
        services.hide(variables)
    for system in systems:
        model = None
        if (upstream := system.upstream) and services.gateway:
            url = f"http://127.0.0.1:{services.gateway.port}"
            model = ModelAccess(upstream.model, upstream.apis, url, "")
        assert system.notes is not None
        notify = services.progress.on_notice
        context = ResponderContext(notify, model, services.mask, services.hide, system.notes)
        opening = cast(Responder, system.harness).open(context)
        services.responders[system.name] = await stack.enter_async_context(opening)


async def _sign_in(upstream: Upstream) -> None:
    """Now, so that a sign-in that has lapsed is one message, and not a fault in every trial."""
    try:
        if upstream.access.token:
            await upstream.access.token.current()
        if upstream.access.signer:
            await upstream.access.signer.signed(upstream.base_url, {}, b"")
    except NoCredentials as error:
        raise InputError(f"{upstream.vendor}/{upstream.model}: {error}.") from None


async def connect(
    upstream: Upstream, script: Script | None, services: Services, stack: contextlib.AsyncExitStack
) -> Upstream:
    # A run without models never pays for importing an HTTP stack.
    from worktrial.gateway.loopback import serve
    from worktrial.gateway.scripted import ScriptedModel
    from worktrial.gateway.server import open_gateway

    if services.gateway is None:
        services.gateway = await stack.enter_async_context(open_gateway())
    if script is None:
        await _sign_in(upstream)
        return upstream
    port = await stack.enter_async_context(serve(ScriptedModel(script).handle))
    return replace(upstream, base_url=f"http://127.0.0.1:{port}/v1")
