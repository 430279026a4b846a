"""Where a service is and how to get in: its address, headers and proxy. All may hold secrets."""

import base64
import json
import re
from collections.abc import Iterable
from urllib.parse import parse_qsl, quote

from yarl import URL

from worktrial.contrib.services.template import FOR_TRACES, SLOT, Template, Values
from worktrial.plugins import AgentSettings, Fault, SettingError
from worktrial.plugins.agents import SHORTEST_KEY, headers_of, proxy_for

_SECRET_NAME = re.compile(
    r"(api|access|auth|secret)[_-]?(key|token)|(client[_-]?)?secret|token|password|authorization",
    re.IGNORECASE,
)
_ADDRESS = re.compile(r"(?P<scheme>\w+://)?(?P<login>[^/?#]*@)?(?P<place>[^?]*)(?P<query>.*)", re.S)
_IN_A_VARIABLE = 'Put it in a variable, and write "${NAME}" in its place.'
Origin = tuple[str, str | None, int | None]


def origin_of(url: URL) -> Origin:
    return url.scheme, url.host, url.port


def refuse_literal_secret(key: str, name: str, value: object) -> None:
    if _SECRET_NAME.fullmatch(name) and isinstance(value, str) and value and not SLOT.search(value):
        raise SettingError(
            key, f"{name} looks secret, and is recorded with the results. {_IN_A_VARIABLE}"
        )


def secrets_among(values: Iterable[str]) -> set[str]:
    """In each form that a service could quote. A short value may be any common word."""
    long = [value for value in values if len(value) >= SHORTEST_KEY]
    return {form for v in long for form in (v, quote(v, safe=""), json.dumps(v)[1:-1])}


def checked_url(key: str, text: str) -> URL:
    try:
        url = URL(text)
        if (
            url.scheme in ("http", "https")
            and url.port
            and re.fullmatch(r"[\w.:%-]+", url.host or "")
        ):
            return url
    except ValueError:
        pass
    raise SettingError(key, "should look like http://127.0.0.1:8000/chat.")


class Endpoint:
    def __init__(self, agent: AgentSettings, in_url: tuple[str, ...] = ()) -> None:
        if not agent.url:
            raise SettingError("url", "give the service's address, as in http://127.0.0.1:8000.")
        self.shown = agent.url  # Its variables are not filled in.
        self._url = Template("url", agent.url, in_url)
        parts = _ADDRESS.fullmatch(agent.url.strip())
        assert parts is not None
        self._parts = parts.groupdict("")
        self._refuse_secrets_in_url()
        self.url = checked_url("url", self._address({"session": "a"}))
        if origin_of(self.url) != origin_of(checked_url("url", self._address({"session": "b"}))):
            raise SettingError("url", "{{session}} may stand only in the path or the query.")
        allowed = ("session", *(FOR_TRACES if agent.traces else ()))
        given = {name.lower(): value for name, value in agent.headers.items()}
        self._headers = Template("headers", given, allowed)
        self.names = self._url.names | self._headers.names
        self._login = self._take_login("authorization" in given)
        self.proxy = proxy_for(str(self.url), agent.proxy)
        self.given_proxy = agent.proxy
        hidden = [*self._url.variables.values(), *self._headers.variables.values()]
        hidden += [self.url.password or "", self._login]
        if self.proxy and self.proxy.password:
            hidden += [self.proxy.password, self.proxy.login]
        self.secrets = frozenset(secrets_among(hidden) | _secrets_in_headers(agent))
        self.url = self.url.with_user(None)

    def url_for(self, values: Values) -> URL:
        return URL(self._address(values)).with_user(None) if self._url.names else self.url

    def headers_for(self, values: Values) -> dict[str, str]:
        headers: dict[str, str] = self._headers.fill(values)
        return headers | ({"authorization": f"Basic {self._login}"} if self._login else {})

    def wrongly_set_up(self, why: str) -> Fault:
        return Fault("service", f"{self.shown}: {why}", lasting=True)

    def _address(self, values: Values) -> str:
        """A variable before the query may be a whole address, so only the others are escaped."""
        return "".join(
            self._url.fill_text(text, values, lambda value: quote(value, safe=""))
            if name in ("login", "query")
            else self._url.fill_text(text, {"session": quote(values["session"], safe="")})
            for name, text in self._parts.items()
        )

    def _refuse_secrets_in_url(self) -> None:
        user, colon, password = self._parts["login"].removesuffix("@").partition(":")
        if SLOT.sub("", password if colon else user):  # A user alone is a token.
            raise SettingError(
                "url", f"holds a password, and is recorded with the results. {_IN_A_VARIABLE}"
            )
        for name, value in parse_qsl(self._parts["query"][1:]):
            refuse_literal_secret("url", "api_key" if name == "key" else name, value)

    def _take_login(self, has_header: bool) -> str:
        if self.url.user is None and self.url.password is None:
            return ""
        if has_header:
            raise SettingError("url", "give a login here or an Authorization header, not both.")
        pair = f"{self.url.user or ''}:{self.url.password or ''}"
        return base64.b64encode(pair.encode()).decode()


def _secrets_in_headers(agent: AgentSettings) -> set[str]:
    """By the rules for a model's headers, but for those that hold nothing to hide."""

    def is_plain(name: str, value: str) -> bool:
        is_json = name.lower() == "content-type" and "json" in value and value.isprintable()
        return is_json or bool((alone := SLOT.fullmatch(value)) and alone["name"])

    checked = {name: value for name, value in agent.headers.items() if not is_plain(name, value)}
    return headers_of(agent.model_copy(update={"headers": checked}))[1]
