"""Where a system's model is served, with which key, and at what price."""

import os
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlsplit

from worktrial.core.agent import AgentSettings, Api, Price
from worktrial.core.errors import SettingError, suggest
from worktrial.core.records import Usage

SCRIPTED = "scripted"
SHORTEST_KEY = 8  # A shorter one is a placeholder, and may be any common word.


class _Vendor(NamedTuple):
    apis: tuple[Api, ...]
    base_url: str = ""
    url_variable: str = ""
    key_variable: str = ""


_VENDORS = {
    "anthropic": _Vendor(
        ("messages",), "https://api.anthropic.com", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"
    ),
    "openai": _Vendor(("chat",), "https://api.openai.com/v1", "OPENAI_BASE_URL", "OPENAI_API_KEY"),
    SCRIPTED: _Vendor(("messages", "chat")),
}


@dataclass(frozen=True)
class Upstream:
    vendor: str
    model: str
    apis: tuple[Api, ...]
    base_url: str  # What comes before /messages or /chat/completions.
    key_variable: str = ""
    key: str = field(default="", repr=False)
    needs_key: bool = False
    price: Price | None = None

    def cost(self, usage: Usage) -> float | None:
        """In dollars. None for a model with no known price: unpriced is not free."""
        if self.price is None:
            return self._listed_cost(usage)
        price = self.price
        rates = (
            (usage.input - usage.cache_read - usage.cache_write, price.input),
            (usage.cache_read, price.input if price.cache_read is None else price.cache_read),
            (usage.cache_write, price.input if price.cache_write is None else price.cache_write),
            (usage.output, price.output),
        )
        return sum(tokens * rate for tokens, rate in rates) / 1e6

    def _listed_cost(self, usage: Usage) -> float | None:
        import genai_prices  # Slow to import, and many runs need no price.

        counts = genai_prices.Usage(
            input_tokens=usage.input,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
            cache_write_1h_tokens=usage.cache_write_1h,
        )
        try:
            priced = genai_prices.calc_price(counts, self.model, provider_id=self.vendor)
        except LookupError:
            return None
        return float(priced.total_price)


def key_variables() -> list[str]:
    return [vendor.key_variable for vendor in _VENDORS.values() if vendor.key_variable]


def resolve_upstream(agent: AgentSettings) -> Upstream:
    assert agent.model is not None
    name, _, model = agent.model.partition("/")
    if not model:
        likely = "anthropic" if name.startswith("claude") else "openai"
        raise SettingError("model", f"name the provider too, as in '{likely}/{name}'.")
    if name not in _VENDORS:
        raise SettingError(
            "model",
            f"there is no provider named '{name}'. {suggest(name, _VENDORS)} For a compatible "
            f"server, write 'openai/{agent.model}' and give its base_url.",
        )
    vendor = _VENDORS[name]
    if name == SCRIPTED:
        for key in ("base_url", "api_key_env"):
            if getattr(agent, key):
                raise SettingError(key, "worktrial serves a scripted model itself. Delete this.")
        return Upstream(name, model, vendor.apis, "", price=agent.price)
    given = agent.base_url or os.environ.get(vendor.url_variable) or vendor.base_url
    base_url = _checked_url(given, "" if agent.base_url else f"${vendor.url_variable} ")
    needs_key = base_url == vendor.base_url or agent.api_key_env is not None
    if name == "anthropic":  # Its libraries take a base without the version. Accept both.
        base_url = base_url.removesuffix("/v1") + "/v1"
    variable = agent.api_key_env or vendor.key_variable
    if not variable.isidentifier() or len(variable) > 64:
        raise SettingError("api_key_env", "give the name of a variable here, not the key itself.")
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise SettingError("api_key_env", f"${variable} holds a character that no key has.")
    return Upstream(name, model, vendor.apis, base_url, variable, key, needs_key, agent.price)


def _checked_url(url: str, origin: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise SettingError("base_url", f"{origin}should look like http://127.0.0.1:8080/v1.")
    if parts.username or parts.password or parts.query or parts.fragment:
        raise SettingError(
            "base_url",
            f"{origin}is recorded with the results, so it may hold no password and no query. "
            "Put the key in a variable, and name that in api_key_env.",
        )
    return url.rstrip("/")
