"""Where a system's model is served, with which key, and at what price."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import quote, urlsplit

from worktrial.core.agent import Api, ModelSettings, Price
from worktrial.core.errors import SettingError, suggest
from worktrial.core.pricing import Pricing
from worktrial.core.records import Usage
from worktrial.gateway.access import SHORTEST_KEY, Access, from_command, headers_of, proxy_for
from worktrial.gateway.vendors import SCRIPTED, VENDORS, Vendor, apis_of, cloud_sign_in, cloud_url

BEARER_VARIABLE = "ANTHROPIC_AUTH_TOKEN"  # As Anthropic's libraries read it, for a proxy.
_SHORTEST_PASSWORD = 4
_QUERY = re.compile(r"(api-version=[\w.-]+)?")
ACCESS_KEYS = ("base_url", "api_key_env", "api_key_command", "api_key_header", "headers", "proxy")
_CLOUD_KEY_HEADERS = {"azure": "api-key", "bedrock": "authorization", "vertex": "authorization"}


@dataclass(frozen=True)
class Upstream:
    vendor: str
    model: str
    apis: tuple[Api, ...]
    base_url: str  # What comes before a route's path. It may end in ?api-version=...
    key_variable: str = ""
    key: str = field(default="", repr=False)
    needs_key: bool = False
    access: Access = field(default_factory=Access, repr=False)
    price: Price | None = None
    side_models: tuple[str, ...] = ()
    maps_other_models: bool = False  # For a CLI, whose side calls name models of its own choice.
    allow_features: frozenset[str] = frozenset()

    @property
    def pricing(self) -> Pricing:
        return Pricing(self.vendor, self.model, self.base_url, self.price)

    @property
    def key_in_words(self) -> str:
        if source := self.access.token or self.access.signer:
            return f"the key from {source.origin}"
        if not self.key_variable:
            return "the key in its headers"
        return f"the key in ${self.key_variable}"

    def model_for(self, asked: object) -> str | None:
        """The model that answers a request for `asked`. None if the request is refused."""
        for model in (self.model, *self.side_models):
            if asked in (model, f"{self.vendor}/{model}"):
                return model
        return self.model if self.maps_other_models else None

    def unpriced(self) -> list[str]:
        return [m for m in (self.model, *self.side_models) if self.cost(Usage(), m) is None]

    def cost(self, usage: Usage, model: str | None = None) -> float | None:
        """In dollars, at the standard tier. None for a model with no known price."""
        cost = self.pricing.cost(usage, model or self.model)
        return cost.usd if cost else None

    def redacted(self, data: bytes, *, is_error: bool) -> bytes:
        """A server may quote what it was sent. A header's value may be a word that models use."""
        secrets = [key for key in (self.key, *self.access.keys()) if len(key) >= SHORTEST_KEY]
        secrets += [s for s in self.access.hidden if is_error and len(s) >= _SHORTEST_PASSWORD]
        for secret in secrets:
            in_json = json.dumps(secret)[1:-1]
            for form in {secret, in_json, in_json.replace("/", "\\/"), quote(secret, safe="")}:
                data = data.replace(form.encode(), b"[key removed]")
        return data


def key_variables() -> list[str]:
    return [variable for vendor in VENDORS.values() for variable in vendor.key_variables]


def resolve_upstream(agent: ModelSettings, side_models: Sequence[str] = ()) -> Upstream:
    assert agent.model is not None
    name, _, model = agent.model.partition("/")
    if not model:
        likely = {"claude": "anthropic", "gemini": "google"}.get(name[:6], "openai")
        raise SettingError("model", f"name the provider too, as in '{likely}/{name}'.")
    if name not in VENDORS:
        likely = "Did you mean 'google'?" if name == "gemini" else suggest(name, VENDORS)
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
    apis = apis_of(name, model)
    sides = tuple(side.removeprefix(f"{name}/") for side in side_models)
    upstream = Upstream(name, model, apis, "", price=agent.price, side_models=sides)
    if name != SCRIPTED:
        upstream = _with_access(_with_address(upstream, VENDORS[name], agent), agent)
    elif key := next((key for key in ACCESS_KEYS if getattr(agent, key)), None):
        raise SettingError(key, "worktrial serves a scripted model itself. Delete this.")
    if agent.api is not None and agent.api not in apis:
        raise SettingError("api", f"{name} does not serve it. {suggest('', apis)}")
    return replace(upstream, apis=(agent.api,)) if agent.api else upstream


def _with_address(upstream: Upstream, vendor: Vendor, agent: ModelSettings) -> Upstream:
    given = agent.base_url or os.environ.get(vendor.url_variable) or vendor.base_url
    url = given and _checked_url(given, "" if agent.base_url else f"${vendor.url_variable} ")
    if vendor.library:
        url = cloud_url(upstream.vendor, upstream.model, url)
        # Only Azure's newer, dated APIs have Responses.
        return replace(upstream, base_url=url, apis=_chat_first(upstream.apis, "?" in url))
    address, mark, query = url.partition("?")
    host = urlsplit(url).hostname or ""
    is_vendors = f".{host}".endswith(f".{urlsplit(vendor.base_url).hostname}")
    return replace(
        upstream,
        # Every compatible server has Chat Completions, and only some have Responses.
        apis=_chat_first(vendor.apis, not is_vendors),
        base_url=address.removesuffix(vendor.version) + vendor.version + mark + query,
        needs_key=is_vendors,
    )


def _chat_first(apis: tuple[Api, ...], is_wanted: bool) -> tuple[Api, ...]:
    return tuple(sorted(apis, key=lambda api: is_wanted and api != "chat"))


def _with_access(upstream: Upstream, agent: ModelSettings) -> Upstream:
    vendor = VENDORS[upstream.vendor]
    if agent.api_key_env and agent.api_key_command:
        raise SettingError("api_key_command", "give this or api_key_env, and not both.")
    headers, hidden = headers_of(agent)
    header = agent.api_key_header or _CLOUD_KEY_HEADERS.get(upstream.vendor)
    # OpenRouter takes its key in one way, whichever API is spoken.
    access = Access(header or ("authorization" if upstream.vendor == "openrouter" else None))
    usual = next(filter(os.environ.get, vendor.key_variables), "")
    variable = agent.api_key_env or usual or next(iter(vendor.key_variables), "")
    if agent.api_key_command:
        # What a command gives for Azure is an Entra token, and not one of its API keys.
        header = (
            access.key_header if agent.api_key_header or not vendor.library else "authorization"
        )
        access, variable = Access(header, from_command(agent.api_key_command)), ""
    elif agent.api_key_env:
        if not variable.isidentifier() or len(variable) > 64 or variable.startswith("AIza"):
            raise SettingError(
                "api_key_env", "give a variable's name with no $, and not the key itself."
            )
    elif headers.keys() & {"authorization", "x-api-key", "api-key", "x-goog-api-key"}:
        variable = ""  # A company's proxy must not be sent the vendor's key as well.
    elif vendor.library and not usual:
        access, variable = cloud_sign_in(upstream.vendor, upstream.base_url), ""
    elif upstream.vendor == "anthropic" and not usual and os.environ.get(BEARER_VARIABLE):
        access, variable = Access("authorization"), BEARER_VARIABLE
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise SettingError("api_key_env", f"${variable} holds a character that no key has.")
    if proxy := proxy_for(upstream.base_url, agent.proxy):
        hidden |= {proxy.password, proxy.login} if proxy.password else set()
    return replace(
        upstream,
        key_variable=variable,
        key=key,
        needs_key=bool(variable) and (upstream.needs_key or agent.api_key_env is not None),
        access=replace(access, headers=headers, proxy=proxy, hidden=frozenset(hidden)),
    )


def _checked_url(url: str, origin: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise SettingError("base_url", f"{origin}should look like http://127.0.0.1:8080/v1.")
    if parts.username or parts.password or parts.fragment or not _QUERY.fullmatch(parts.query):
        raise SettingError(
            "base_url",
            f"{origin}is recorded with the results, so it may hold no password, and no query "
            "but api-version. Put the key in a variable, and name that in api_key_env.",
        )
    address = url.partition("?")[0].rstrip("/")
    if endpoint := re.search(r"/(chat/completions|messages|responses)$", address):
        raise SettingError("base_url", f"{origin}should stop before {endpoint[0]}.")
    return f"{address}?{parts.query}" if parts.query else address
