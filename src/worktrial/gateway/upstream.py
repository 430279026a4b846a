"""Where a system's model is served, with which key, and at what price."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from urllib.parse import urlsplit

from worktrial.core.agent import Api, ModelSettings, Price
from worktrial.core.errors import SettingError, suggest
from worktrial.core.records import Usage

SCRIPTED = "scripted"
SHORTEST_KEY = 8  # A shorter one is a placeholder, and may be any common word.


class _Vendor(NamedTuple):
    apis: tuple[Api, ...]  # The best first.
    base_url: str = ""
    url_variable: str = ""
    key_variables: tuple[str, ...] = ()
    version: str = ""  # Its libraries take a base URL without this. Both forms are accepted.


_VENDORS = {
    "anthropic": _Vendor(
        ("messages",),
        "https://api.anthropic.com",
        "ANTHROPIC_BASE_URL",
        ("ANTHROPIC_API_KEY",),
        "/v1",
    ),
    "openai": _Vendor(
        ("responses", "chat"), "https://api.openai.com/v1", "OPENAI_BASE_URL", ("OPENAI_API_KEY",)
    ),
    "google": _Vendor(
        ("gemini",),
        "https://generativelanguage.googleapis.com",
        "GOOGLE_GEMINI_BASE_URL",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "/v1beta",
    ),
    "openrouter": _Vendor(
        ("chat", "messages", "responses"),
        "https://openrouter.ai/api/v1",
        key_variables=("OPENROUTER_API_KEY",),
    ),
    SCRIPTED: _Vendor(("chat", "messages", "responses", "gemini")),
}


@dataclass(frozen=True)
class Upstream:
    vendor: str
    model: str
    apis: tuple[Api, ...]
    base_url: str  # What comes before a route's path.
    key_variable: str = ""
    key: str = field(default="", repr=False)
    needs_key: bool = False
    price: Price | None = None
    side_models: tuple[str, ...] = ()
    maps_other_models: bool = False  # For a CLI, whose side calls name models of its own choice.

    def model_for(self, asked: object) -> str | None:
        """The model that answers a request for `asked`. None if the request is refused."""
        for model in (self.model, *self.side_models):
            if asked in (model, f"{self.vendor}/{model}"):
                return model
        return self.model if self.maps_other_models else None

    def unpriced(self) -> list[str]:
        return [m for m in (self.model, *self.side_models) if self.cost(Usage(), m) is None]

    def cost(self, usage: Usage, model: str | None = None) -> float | None:
        """In dollars. None for a model with no known price: unpriced is not free."""
        if self.price is None or model not in (None, self.model):
            listed = self._listed_cost(usage, model or self.model)
            if listed is not None or self.price is None:
                return listed
        price = self.price
        rates = (
            (usage.input - usage.cache_read - usage.cache_write, price.input),
            (usage.cache_read, price.input if price.cache_read is None else price.cache_read),
            (usage.cache_write, price.input if price.cache_write is None else price.cache_write),
            (usage.output, price.output),
        )
        return sum(tokens * rate for tokens, rate in rates) / 1e6

    def _listed_cost(self, usage: Usage, model: str) -> float | None:
        import genai_prices  # Slow to import, and many runs need no price.

        counts = genai_prices.Usage(
            input_tokens=usage.input,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
            cache_write_1h_tokens=usage.cache_write_1h,
        )
        try:
            priced = genai_prices.calc_price(counts, model, provider_id=self.vendor)
        except LookupError:
            return None
        return float(priced.total_price)


def key_variables() -> list[str]:
    return [variable for vendor in _VENDORS.values() for variable in vendor.key_variables]


def resolve_upstream(agent: ModelSettings, side_models: Sequence[str] = ()) -> Upstream:
    assert agent.model is not None
    name, _, model = agent.model.partition("/")
    if not model:
        likely = {"claude": "anthropic", "gemini": "google"}.get(name[:6], "openai")
        raise SettingError("model", f"name the provider too, as in '{likely}/{name}'.")
    if name not in _VENDORS:
        likely = "Did you mean 'google'?" if name == "gemini" else suggest(name, _VENDORS)
        raise SettingError(
            "model",
            f"there is no provider named '{name}'. {likely} For a compatible server, give its "
            "base_url, and write 'openai/' before the name that the server has for the model.",
        )
    if name == "openrouter" and "/" not in model and not agent.base_url:
        raise SettingError("model", f"name its maker too, as in 'openrouter/openai/{model}'.")
    if (name == SCRIPTED) != (agent.script is not None):
        raise SettingError(
            "script",
            f"in an experiment file, a `script` and a model named {SCRIPTED}/... go together.",
        )
    vendor = _VENDORS[name]
    sides = tuple(side.removeprefix(f"{name}/") for side in side_models)
    upstream = Upstream(name, model, vendor.apis, "", price=agent.price, side_models=sides)
    if name != SCRIPTED:
        upstream = _with_address(upstream, vendor, agent)
    elif agent.base_url or agent.api_key_env:
        key = "base_url" if agent.base_url else "api_key_env"
        raise SettingError(key, "worktrial serves a scripted model itself. Delete this.")
    if agent.api is not None and agent.api not in vendor.apis:
        raise SettingError("api", f"{name} does not serve it. {suggest('', vendor.apis)}")
    return replace(upstream, apis=(agent.api,)) if agent.api else upstream


def _with_address(upstream: Upstream, vendor: _Vendor, agent: ModelSettings) -> Upstream:
    given = agent.base_url or os.environ.get(vendor.url_variable) or vendor.base_url
    base_url = _checked_url(given, "" if agent.base_url else f"${vendor.url_variable} ")
    base_url = base_url.removesuffix(vendor.version)
    own_server = base_url != vendor.base_url
    usual = next(filter(os.environ.get, vendor.key_variables), vendor.key_variables[0])
    variable = agent.api_key_env or usual
    if not variable.isidentifier() or len(variable) > 64 or variable.startswith("AIza"):
        raise SettingError(
            "api_key_env", "give a variable's name with no $, and not the key itself."
        )
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise SettingError("api_key_env", f"${variable} holds a character that no key has.")
    return replace(
        upstream,
        # Every compatible server has Chat Completions, and only some have Responses.
        apis=tuple(sorted(vendor.apis, key=lambda api: own_server and api != "chat")),
        base_url=base_url + vendor.version,
        key_variable=variable,
        key=key,
        needs_key=not own_server or agent.api_key_env is not None,
    )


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
    if endpoint := re.search(r"/(chat/completions|messages|responses)/?$", url):
        raise SettingError("base_url", f"{origin}should stop before {endpoint[0]}.")
    return url.rstrip("/")
