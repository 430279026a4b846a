"""`--executor ray`: any provider, with its machines on the nodes of a cluster."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from worktrial.core.environment import Image
from worktrial.core.errors import Fault, first_few
from worktrial.core.sandbox import Ability, LeavesMachines, Machine, MachineSpec, Provider, Site
from worktrial.core.tree import Tree
from worktrial.sandbox.cluster.cluster import Cluster, join
from worktrial.sandbox.cluster.line import Line
from worktrial.sandbox.cluster.parcels import Parcel, pack, swap
from worktrial.sandbox.cluster.room import NodeFacts

_VENUES = itertools.count()


def on_ray(
    provider: Provider, name: str, settings: Mapping[str, Any], site: Site, address: str | None
) -> Provider:
    """One whose machines are elsewhere already gains nothing, and keeps its logins here."""
    if "graders" not in provider.abilities:
        return provider
    return cast(Provider, OnRay(provider, name, settings, site, address))


class OnRay:
    def __init__(
        self,
        provider: Provider,
        name: str,
        settings: Mapping[str, Any],
        site: Site,
        address: str | None,
    ) -> None:
        """`provider` boots nothing here. Each node makes its own, from `name` and `settings`."""
        self._provider, self._name, self._settings = provider, name, settings
        self._site, self._address = site, address
        self._venue = next(_VENUES)
        self._parcels: dict[Path | Tree, Parcel] = {}
        self._packing: dict[Path | Tree, asyncio.Lock] = {}
        self.settings_model = provider.settings_model

    @property
    def abilities(self) -> frozenset[Ability]:
        return self._provider.abilities

    @property
    def default_image(self) -> Image | None:
        return self._provider.default_image

    @contextlib.asynccontextmanager
    async def boot(self, spec: MachineSpec) -> AsyncIterator[Machine]:
        cluster = await join(self._address, self._site.notify)
        spec, parcels = await self._pack(replace(spec, image=spec.image or self.default_image))
        # An agent may hold its room while it waits for a grade, so only agents may wait for room.
        is_for_an_agent = spec.side_services
        async with (
            cluster.room.take(spec.hardware, may_squeeze_in=not is_for_an_agent) as node,
            self._line_to(cluster, node) as line,
        ):
            with line.named_in_faults():
                for parcel in parcels:
                    await line.ship(parcel)
            async with line.boot(self._venue, spec) as machine:
                yield machine

    def diagnose(self, failure: str) -> str:
        return failure  # Only a node can say more, and it has.

    async def preflight(self) -> None:
        await self._ask_every_node("examine")

    async def remove_orphans(self, kept_too: bool) -> list[str]:
        if not isinstance(self._provider, LeavesMachines):
            return []
        removed = await self._ask_every_node("remove_orphans", kept_too)
        return [f"{name} on {node.name}" for node, names in removed for name in names]

    async def _ask_every_node(self, what: str, *arguments: Any) -> list[tuple[NodeFacts, Any]]:
        cluster = await join(self._address, self._site.notify)
        refusals: list[str] = []
        answers: list[tuple[NodeFacts, Any]] = []

        async def ask(node: NodeFacts) -> None:
            try:
                async with self._line_to(cluster, node) as line:
                    with line.named_in_faults():
                        answers.append((node, await line.peer.call(what, self._venue, *arguments)))
            except Fault as fault:
                if fault.lasting or node.id in cluster.room.shunned:
                    refusals.append(str(fault))
                else:  # Ray lists a dead node for a while, and the others can do without it.
                    self._site.notify(f"Passing over a node: {fault}")

        await asyncio.gather(*map(ask, await cluster.room.nodes()))
        if refusals:
            raise Fault("sandbox", first_few(sorted(refusals), separator="\n"), lasting=True)
        return answers

    @contextlib.asynccontextmanager
    async def _line_to(self, cluster: Cluster, node: NodeFacts) -> AsyncIterator[Line]:
        async with cluster.line_to(node) as line:
            with line.named_in_faults():
                await line.once(self._venue, lambda: self._introduce(line))
            yield line

    async def _introduce(self, line: Line) -> None:
        # Private paths matter where a node shares files with the runner.
        site = {"private": list(self._site.private), "run": self._site.run, "base": self._site.base}
        await line.peer.call("adopt", self._venue, self._name, self._settings, site)

    async def _pack(self, value: Any) -> tuple[Any, list[Parcel]]:
        """With a ticket in place of each of the host's paths, and the parcels that those name."""
        sources: list[Path | Tree] = []
        swap(value, (Path, Tree), sources.append)
        for source in sources:
            async with self._packing.setdefault(source, asyncio.Lock()):
                if source not in self._parcels:
                    self._parcels[source] = await asyncio.to_thread(pack, source)
        ticketed = swap(value, (Path, Tree), lambda source: self._parcels[source].ticket)
        return ticketed, [self._parcels[source] for source in sources]
