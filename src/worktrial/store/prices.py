"""A price is no part of a trial, so the current plan's prices hold for all that is stored."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from worktrial.core.agent import Price, judge_names
from worktrial.core.plan import PlanRecord, SystemRecord
from worktrial.core.pricing import Pricing, may_bypass_gateway
from worktrial.core.records import Call, Spend, TryRecord
from worktrial.core.settings import as_list


@dataclass(frozen=True)
class Prices:
    """Of one system's trials. Without them, costs stand as they were recorded."""

    agent: Pricing | None = None
    judges: Mapping[str, Pricing | None] = field(default_factory=dict)  # By name.
    user: Pricing | None = None
    may_bypass: bool = False  # The agent could reach a model without the gateway.

    def as_known(self, spend: Spend) -> Spend:
        """Of such an agent, no metered call means an unknown cost, and not a cost of 0."""
        is_unknown = self.may_bypass and not spend.calls
        return spend.model_copy(update={"cost_usd": None}) if is_unknown else spend

    def differ_from(self, record: TryRecord) -> bool:
        if self.agent is None or not record.spend.calls:
            return False
        return record.price != (self.agent.price and self.agent.price.record())

    def of_agents(self, call: Call) -> Call:
        return self.agent.priced(call) if self.agent else call

    def of_judges(self, call: Call) -> Call:
        # A call that names no member of a panel was made to the only judge, or to the first.
        return _repriced(call, self.judges.get(call.judge or next(iter(self.judges), "")))

    def of_users(self, call: Call) -> Call:
        return _repriced(call, self.user)


def _repriced(call: Call, pricing: Pricing | None) -> Call:
    """An earlier judge or user may have been another model."""
    is_priced = pricing and pricing.price and pricing.model == call.model
    return pricing.priced(call) if pricing and is_priced else call


def prices_in(plan: PlanRecord) -> dict[str, Prices]:
    """By the system's name."""
    agents = plan.recipe.experiment["agents"] if plan.recipe else ()
    given = {str(agent.get("name")): agent.get("price") for agent in agents}
    panel = as_list(plan.judge or [])
    user, *priced = (
        _pricing(*map((model or {}).get, ("model", "base_url", "price")))
        for model in (plan.user, *panel)
    )
    judges = dict(zip(judge_names([str(one.get("model")) for one in panel]), priced, strict=True))
    return {
        system.name: Prices(
            _pricing(system.model, system.base_url, given[system.name])
            if system.name in given
            else None,
            judges,
            user,
        )
        for system in plan.systems
    }


def bypassing_in(plan: PlanRecord) -> dict[str, set[str]]:
    """By the system's name, the tasks on which it could reach a model without the gateway."""
    places: dict[tuple[bool, str], set[str]] = {}
    for task in plan.tasks:
        places.setdefault((task.isolated, task.network), set()).add(task.id)

    def tasks_of(system: SystemRecord) -> set[str]:
        inside, found = system.runs_in == "sandbox", set()
        for (isolated, network), tasks in places.items():
            closed = isolated and inside
            if may_bypass_gateway(system.harness, system.model, isolated=closed, network=network):
                found |= tasks
        return found

    return {system.name: tasks_of(system) for system in plan.systems}


def _pricing(model: Any, base_url: Any, price: Any) -> Pricing | None:
    if isinstance(model, str):
        vendor, _, name = model.partition("/")
        with contextlib.suppress(ValidationError):
            given = Price.model_validate(price) if price else None
            return Pricing(vendor, name, str(base_url or ""), given)
    return None
