"""How the gateway gets in at a model's server: a key, headers and a proxy. All may be secret."""

import asyncio
import base64
import os
import re
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from worktrial.core.agent import ModelSettings
from worktrial.core.errors import SettingError
from worktrial.core.text import shorten

if TYPE_CHECKING:
    from worktrial.gateway.bedrock import Signer

SHORTEST_KEY = 8  # A shorter one is a placeholder, and may be any common word.
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_SECRET_HEADER = re.compile(r"auth|key|token|secret|password|cookie|credential", re.IGNORECASE)
_OWN_HEADERS = ("host", "content-length", "content-type", "transfer-encoding")
Fetch = Callable[[], tuple[str, float]]  # A token, and the time until which it is good.

_COMMAND_LIFETIME = 300.0  # A command does not say how long its token lasts.
_COMMAND_TIMEOUT = 60.0
_EARLY = 60.0  # Seconds before a token expires, at which it is renewed.


class NoCredentials(Exception):
    pass


class Token:
    """A key that expires: from a command of the user's, or from a cloud's own library."""

    def __init__(self, origin: str, fetch: Fetch) -> None:
        self.origin = origin
        self.issued: list[str] = []  # A server could quote any of them.
        self._fetch = fetch
        self._good_until = 0.0
        self._turn = asyncio.Lock()

    async def current(self) -> str:
        async with self._turn:
            if time.time() >= self._good_until:
                token, expires = await in_thread(self.origin, self._fetch)
                if not (token and token.isascii() and token.isprintable()):
                    raise NoCredentials(f"{self.origin} should give one token, on one line")
                self._good_until = expires - _EARLY
                self.issued = [*self.issued[-9:], token]
        return self.issued[-1]

    def expire(self, token: str) -> None:
        """The server has refused it. Another call may have renewed it already."""
        if self.issued[-1:] == [token]:
            self._good_until = 0.0


async def in_thread(origin: str, call: Callable[[], Any]) -> Any:
    try:
        return await asyncio.to_thread(call)
    except Exception as error:  # noqa: BLE001 - each library has errors of its own
        why = shorten(str(error).strip().partition("\n")[0], 200).rstrip(".")
        raise NoCredentials(f"{origin} gave no token: {why}") from None


def from_command(command: str) -> Token:
    def fetch() -> tuple[str, float]:
        # What it prints may hold the token, so none of that is ever shown.
        ended = subprocess.run(
            command,
            shell=True,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_COMMAND_TIMEOUT,
            check=False,
        )
        if ended.returncode:
            raise NoCredentials(f"it exited with {ended.returncode}. Run it yourself to see why")
        return ended.stdout.decode(errors="replace").strip(), time.time() + _COMMAND_LIFETIME

    return Token("api_key_command", fetch)


def from_azure() -> Token:
    def fetch() -> tuple[str, float]:
        from azure.identity import DefaultAzureCredential

        with DefaultAzureCredential() as credential:
            token = credential.get_token("https://cognitiveservices.azure.com/.default")
        return token.token, token.expires_on

    return Token("your Azure sign-in", fetch)


def from_google() -> Token:
    def fetch() -> tuple[str, float]:
        import google.auth
        from google.auth.transport.requests import Request

        found: Any = google.auth.default(["https://www.googleapis.com/auth/cloud-platform"])[0]
        found.refresh(Request())
        lasts = found.expiry and found.expiry.replace(tzinfo=UTC).timestamp()
        return found.token, lasts or time.time() + _COMMAND_LIFETIME

    return Token("your Google Cloud sign-in", fetch)


@dataclass(frozen=True, repr=False)
class Proxy:
    url: str  # Without the user and the password, so that no error can quote them.
    user: str = ""
    password: str = ""

    @property
    def login(self) -> str:
        """As it is sent."""
        return base64.b64encode(f"{self.user}:{self.password}".encode()).decode()


@dataclass(frozen=True, repr=False)
class Access:
    key_header: str | None = None  # If it is not the API's usual one.
    token: Token | None = None  # In place of a fixed key.
    signer: "Signer | None" = None
    headers: dict[str, str] = field(default_factory=dict)
    proxy: Proxy | None = None
    hidden: frozenset[str] = frozenset()  # What the headers and the proxy took from variables.

    def keys(self) -> Iterator[str]:
        yield from self.token.issued if self.token else ()
        yield from self.signer.secrets if self.signer else ()


def secret_variables(model: ModelSettings) -> set[str]:
    """The names of those that the settings take a secret from."""
    texts = [value for name, value in model.headers.items() if _SECRET_HEADER.search(name)]
    return {model.api_key_env or "", *_VARIABLE.findall(" ".join(texts))}


def headers_of(model: ModelSettings) -> tuple[dict[str, str], set[str]]:
    """With their variables filled in, and the values of those."""
    headers, taken = {}, set()
    for name, value in model.headers.items():
        if name.lower() in _OWN_HEADERS:
            raise SettingError("headers", f"worktrial sets {name} itself. Delete it.")
        if _SECRET_HEADER.search(name) and not _VARIABLE.search(value):
            raise SettingError(
                "headers",
                f"{name} looks secret, and the experiment is recorded with the results. "
                'Put its value in a variable, and write "${NAME}".',
            )
        headers[name.lower()] = filled = with_variables("headers", value)
        if not (filled.isascii() and filled.isprintable()):
            raise SettingError("headers", f"{name} holds a character that no header may have.")
        values = (os.environ[variable].strip() for variable in _VARIABLE.findall(value))
        taken |= {v for v in values if len(v) >= SHORTEST_KEY or _SECRET_HEADER.search(name)}
    return headers, taken


def proxy_for(url: str, given: str | None) -> Proxy | None:
    """The experiment's, or else the one that the usual variables name for that address."""
    target = urlsplit(url)
    if given:
        if _VARIABLE.sub("", given).rpartition("@")[0].split("://")[-1].partition(":")[2]:
            raise SettingError(
                "proxy",
                "is recorded with the results, so put its password in a variable, and write "
                "${NAME} in its place.",
            )
        address, origin = with_variables("proxy", given), ""
    elif (
        target.hostname in ("127.0.0.1", "localhost", "::1")
        or urllib.request.proxy_bypass(target.netloc)
        or not (address := urllib.request.getproxies().get(target.scheme, ""))
    ):
        return None
    else:
        origin = f"${target.scheme.upper()}_PROXY "
    scheme, _, rest = address.partition("://") if "://" in address else ("http", "", address)
    login, _, place = rest.rpartition("@")
    if scheme not in ("http", "https") or not re.fullmatch(r"[\w.\[\]:-]+/?", place):
        raise SettingError("proxy", f"{origin}should look like http://proxy.example:3128.")
    user, _, password = login.partition(":")
    return Proxy(f"{scheme}://{place}", unquote(user), unquote(password))


def with_variables(key: str, text: str) -> str:
    for name in _VARIABLE.findall(text):
        if not os.environ.get(name, "").strip():
            raise SettingError(key, f"${name} is not set. Set it: export {name}=...")
    return _VARIABLE.sub(lambda match: os.environ[match[1]].strip(), text)
