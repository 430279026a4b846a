"""Keys that expire: from a command of the user's, or from a cloud's own library."""

import asyncio
import subprocess
import time
from collections.abc import Callable
from datetime import UTC
from typing import Any

from worktrial.core.text import shorten

Fetch = Callable[[], tuple[str, float]]  # A token, and the time until which it is good.

_COMMAND_LIFETIME = 300.0  # A command does not say how long its token lasts.
_COMMAND_TIMEOUT = 60.0
_EARLY = 60.0  # Seconds before a token expires, at which it is renewed.


class NoCredentials(Exception):
    pass


class Token:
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
