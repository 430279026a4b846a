"""What a model call costs: the service's own figure, else the user's price, else the list's."""

import contextlib
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from worktrial.core.agent import Price
from worktrial.core.records import Billing, Call, Usage

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

_LISTED_AS = {"bedrock": "aws", "vertex": "google"}
# Where neither the user nor the list has a figure, these are the vendors' usual ones.
_USUAL_TIERS = {"flex": 0.5, "batch": 0.5, "priority": 2.0, "fast": 2.0}
_USUAL_FEES = {"web_searches": 0.01, "storage_searches": 0.0025, "code_executions": 0.03}
_US_ONLY = 1.1  # Anthropic's surcharge for keeping inference in the United States.
_PLAIN = Billing()
_CALL_NO_MODEL = ("oracle", "noop")
_USERS_OWN = ("command", "python")


class Cost(NamedTuple):
    usd: float
    is_guess: bool = False  # It holds a tier or a fee whose price is not known.


@dataclass(frozen=True)
class Pricing:
    vendor: str
    model: str  # The one that `price` is for. Others have their listed prices.
    base_url: str = ""
    price: Price | None = None

    def priced(self, call: Call) -> Call:
        """The call with its cost, which is None for an unpriced model: that is not free."""
        billing = call.billing or _PLAIN
        if billing.reported_usd is not None:
            cost: Cost | None = Cost(billing.reported_usd)
        elif call.usage.tokens or billing.units:
            cost = self.cost(call.usage, call.model, billing, call.started)
        else:
            cost = Cost(0.0)
        guessed = cost is not None and cost.is_guess
        return call.model_copy(update={"cost_usd": cost and cost.usd, "cost_is_guess": guessed})

    def cost(
        self, usage: Usage, model: str, billing: Billing = _PLAIN, time: datetime | None = None
    ) -> Cost | None:
        own = self.price if model == self.model else None
        if own and billing == _PLAIN:
            return Cost(_tokens_at(own, usage))  # Without the list, which is slow to import.
        listed = self.listed(model, usage, billing, time)
        if price := own or (None if listed else self.price):
            tokens = _tokens_at(price, usage)
        elif listed:
            tokens = float(listed.total_price)
        else:
            return None
        factor, is_guess = self._tier_factor(model, usage, billing, listed, time)
        tokens *= factor * (_US_ONLY if billing.us_only else 1.0)
        uses = {unit: n for unit, n in billing.units.items() if not unit.endswith("_tokens")}
        fees = [self._fee(unit, count, listed) for unit, count in uses.items()]
        return Cost(tokens + sum(f.usd for f in fees), is_guess or any(f.is_guess for f in fees))

    def listed(
        self,
        model: str,
        usage: Usage,
        billing: Billing = _PLAIN,
        time: datetime | None = None,
        context: dict[str, str] | None = None,
    ) -> "PriceCalculation | None":
        """Of the tokens alone."""
        if (provider := _listed_under(self.vendor, self.base_url, model)) is None:
            return None
        import genai_prices

        counts = genai_prices.Usage(
            input_tokens=usage.input,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
            cache_write_1h_tokens=usage.cache_write_1h,
            **_media_tokens(usage, billing),
        )
        return genai_prices.calc_price(
            counts, model, provider_id=provider, genai_request_timestamp=time, price_context=context
        )

    def _tier_factor(
        self,
        model: str,
        usage: Usage,
        billing: Billing,
        listed: "PriceCalculation | None",
        time: datetime | None,
    ) -> Cost:
        if (tier := billing.tier) is None:
            return Cost(1.0)
        if self.price and tier in self.price.tiers:
            return Cost(self.price.tiers[tier])
        context = {"service_tier": tier, "speed": tier, "processing": tier}
        variants = (listed.model.price_variants or ()) if listed else ()
        if listed and listed.total_price and any(tier in v.when.values() for v in variants):
            in_tier = self.listed(model, usage, billing, time, context) or listed
            return Cost(float(in_tier.total_price / listed.total_price))
        return Cost(_USUAL_TIERS.get(tier, 1.0), is_guess=True)

    def _fee(self, unit: str, count: int, listed: "PriceCalculation | None") -> Cost:
        if self.price and unit in self.price.fees:
            return Cost(count * self.price.fees[unit])
        per_thousand = vars(listed.model_price).get(f"{unit}_kcount") if listed else None
        if per_thousand is not None:
            return Cost(count * float(per_thousand) / 1000)
        return Cost(count * _USUAL_FEES.get(unit, 0.0), is_guess=True)


@lru_cache(maxsize=256)
def _listed_under(vendor: str, base_url: str, model: str) -> str | None:
    """The list's provider. A compatible server, such as xAI's, is known by its address."""
    import genai_prices  # Slow to import, and many runs need no price.

    nothing = genai_prices.Usage()
    with contextlib.suppress(LookupError):
        if base_url:
            return genai_prices.calc_price(nothing, model, provider_api_url=base_url).provider.id
    with contextlib.suppress(LookupError):
        provider = _LISTED_AS.get(vendor, vendor)
        return genai_prices.calc_price(nothing, model, provider_id=provider).provider.id
    return None


def _media_tokens(usage: Usage, billing: Billing) -> dict[str, int]:
    """Sound and pictures cost more than text. They are a part of what was not cached."""
    left = {"input": usage.input - usage.cache_read - usage.cache_write, "output": usage.output}
    media = {}
    for unit, count in billing.units.items():
        if unit.endswith("_tokens") and (side := unit.partition("_")[0]) in left:
            media[unit] = min(count, left[side])
            left[side] -= media[unit]
    return media | ({"cache_audio_read_tokens": 0} if "input_audio_tokens" in media else {})


def _tokens_at(price: Price, usage: Usage) -> float:
    write = price.input if price.cache_write is None else price.cache_write
    # Only Anthropic keeps a cache for an hour, at twice the price of input.
    hour = price.input if price.cache_write is None else max(write, 2 * price.input)
    rates = (
        (usage.input - usage.cache_read - usage.cache_write, price.input),
        (usage.cache_read, price.input if price.cache_read is None else price.cache_read),
        (usage.cache_write - usage.cache_write_1h, write),
        (usage.cache_write_1h, hour),
        (usage.output, price.output),
    )
    return sum(tokens * rate for tokens, rate in rates) / 1e6


def may_bypass_gateway(
    harness: str | None, model: str | None, *, isolated: bool, network: str | None
) -> bool:
    """A harness that we point at a model uses the gateway. Other code uses what it can reach."""
    if harness in _CALL_NO_MODEL or (model is not None and harness not in _USERS_OWN):
        return False
    return not isolated or network not in (None, "none")
