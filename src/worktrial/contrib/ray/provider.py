"""`--executor ray`: any provider, with its machines on the nodes of a cluster."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast, get_type_hints

from worktrial.contrib.ray.client import NodeClient
from worktrial.contrib.ray.cluster import Cluster, join
from worktrial.contrib.ray.peer import protocol_digest
from worktrial.contrib.ray.scheduler import NodeFacts
from worktrial.contrib.ray.uploads import Upload, pack, swap
from worktrial.plugins import Fault, Machine, MachineSpec, Provider, RunContext, Tree
from worktrial.plugins.files import PathText
from worktrial.plugins.host import Once
from worktrial.plugins.sandboxes import Ability, Image, LeavesMachines
from worktrial.plugins.text import first_few

_BACKEND_NUMBERS = itertools.count()


def on_ray(
    provider: Provider,
    name: str,
    settings: Mapping[str, Any],
    context: RunContext,
    address: str | None,
) -> Provider:
    """One whose machines are elsewhere already gains nothing, and keeps its logins here."""
    if "graders" not in provider.abilities:
        return provider
    return cast(Provider, OnRay(provider, name, settings, context, address))


class OnRay:
    def __init__(
        self,
        provider: Provider,
        name: str,
        settings: Mapping[str, Any],
        context: RunContext,
        address: str | None,
    ) -> None:
        """`provider` boots nothing here. Each node makes its own, from `name` and `settings`."""
        self._provider, self._name, self._settings = provider, name, settings
        self._context, self._address = context, address
        self._backend = next(_BACKEND_NUMBERS)
        self._once = Once()
        self.settings_model = provider.settings_model

    @property
    def abilities(self) -> frozenset[Ability]:
        return self._provider.abilities - {"containers"}  # Only the channel is relayed.

    @property
    def default_image(self) -> Image | None:
        return self._provider.default_image

    @contextlib.asynccontextmanager
    async def boot(self, spec: MachineSpec) -> AsyncIterator[Machine]:
        cluster = await join(self._address, self._context.notify)
        spec, uploads = await self._pack(replace(spec, image=spec.image or self.default_image))
        # An agent may hold its room while it waits for a grade, so only agents may wait for room.
        is_for_an_agent = spec.side_services
        async with (
            cluster.scheduler.take(spec.hardware, may_overcommit=not is_for_an_agent) as node,
            self._sound_client(cluster, node) as client,
        ):
            with client.named_in_faults():
                for upload in uploads:
                    await client.ship(upload)
            async with client.boot(self._backend, spec) as machine:
                yield machine

    def diagnose(self, failure: str) -> str:
        return failure  # Only a node can say more, and it has.

    async def preflight(self) -> None:
        await self._on_every_node(self._examine)

    async def remove_orphans(self, kept_too: bool) -> list[str]:
        if not isinstance(self._provider, LeavesMachines):
            return []
        removed: list[str] = []

        async def remove(client: NodeClient) -> None:
            names = await client.peer.call("remove_orphans", self._backend, kept_too)
            removed.extend(f"{name} on {client.name}" for name in names)

        await self._on_every_node(remove)
        return sorted(removed)

    async def _on_every_node(self, work: Callable[[NodeClient], Awaitable[None]]) -> None:
        cluster = await join(self._address, self._context.notify)
        refusals: list[str] = []

        async def ask(node: NodeFacts) -> None:
            try:
                async with self._client_of(cluster, node) as client:
                    with client.named_in_faults():
                        await work(client)
            except Fault as fault:
                if fault.lasting:
                    refusals.append(str(fault))
                else:  # Ray lists a dead node for a while, and the others can do without it.
                    self._context.notify(f"Passing over a node: {fault}")

        await asyncio.gather(*map(ask, await cluster.scheduler.nodes()))
        if refusals:
            raise Fault("sandbox", first_few(sorted(refusals), separator="\n"), lasting=True)

    @contextlib.asynccontextmanager
    async def _sound_client(self, cluster: Cluster, node: NodeFacts) -> AsyncIterator[NodeClient]:
        """A node may join at any time. If it is unfit, the trial's next try goes elsewhere."""
        async with contextlib.AsyncExitStack() as stack:
            try:
                client = await stack.enter_async_context(self._client_of(cluster, node))
                with client.named_in_faults():
                    await self._examine(client)
            except Fault as fault:
                if fault.lasting:
                    cluster.scheduler.exclude(node.id)
                raise Fault("sandbox", str(fault)) from None
            yield client

    async def _examine(self, client: NodeClient) -> None:
        await client.once(
            ("examine", self._backend), lambda: client.peer.call("examine", self._backend)
        )

    @contextlib.asynccontextmanager
    async def _client_of(self, cluster: Cluster, node: NodeFacts) -> AsyncIterator[NodeClient]:
        async with cluster.client_of(node) as client:
            with client.named_in_faults():
                await client.once(self._backend, lambda: self._introduce(client))
            yield client

    async def _introduce(self, client: NodeClient) -> None:
        await client.peer.call("greet", protocol_digest())
        settings, uploads = await self._pack({**self._settings, **self._files_in_settings()})
        for upload in uploads:
            await client.ship(upload)
        # Private paths matter where a node shares files with the runner.
        context = {
            "private": list(self._context.private),
            "run": self._context.run,
            "base": self._context.base,
        }
        await client.peer.call("make_provider", self._backend, self._name, settings, context)

    def _files_in_settings(self) -> dict[str, Path]:
        """Such as the `disk` of `qemu`."""
        hints = get_type_hints(self.settings_model, include_extras=True)
        return {
            key: (self._context.base / Path(text).expanduser()).resolve()
            for key, text in self._settings.items()
            if isinstance(text, str) and hints.get(key) in (PathText, PathText | None)
        }

    async def _pack(self, value: Any) -> tuple[Any, list[Upload]]:
        """With an id in place of each of the host's paths, and the uploads that those name."""
        sources: list[Path | Tree] = []
        swap(value, (Path, Tree), sources.append)
        uploads = {s: await self._once(s, partial(asyncio.to_thread, pack, s)) for s in sources}
        with_ids = swap(value, (Path, Tree), lambda source: uploads[source].id)
        return with_ids, list(uploads.values())
