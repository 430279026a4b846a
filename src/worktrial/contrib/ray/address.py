"""Where the cluster is, and why it cannot be reached. This needs no Ray."""

import asyncio
import importlib.util
import os
import re

from worktrial.plugins import Fault
from worktrial.plugins.text import how_to_install, last_lines

_ADDRESS = re.compile(r"(?:ray://)?(?P<host>[\w.-]+|\[[0-9a-fA-F:.]+\]):(?P<port>\d{1,5})")
_FORMS = "HOST:6379 on one of its nodes, or ray://HOST:10001 from anywhere else"
_TIME_TO_ANSWER = 10


async def reachable_address(given: str | None) -> str:
    """Ray would start a cluster for no address or for `local`, and try a dead one for minutes."""
    if importlib.util.find_spec("ray") is None:
        raise _refusal(f"Ray is not installed. {how_to_install('ray')}")
    if not (address := given or os.environ.get("RAY_ADDRESS")):
        raise _refusal(
            "no Ray cluster is named. Give --ray-address, `ray_address:` or $RAY_ADDRESS. "
            f"Write {_FORMS}."
        )
    if address == "auto":
        return address
    if not (parts := _ADDRESS.fullmatch(address)) or not 0 < int(parts["port"]) < 65536:
        raise _refusal(f"{address!r} is no address of a Ray cluster. Write {_FORMS}.")
    try:
        async with asyncio.timeout(_TIME_TO_ANSWER):
            _, writer = await asyncio.open_connection(parts["host"].strip("[]"), int(parts["port"]))
    except (OSError, UnicodeError) as error:
        raise _refusal(
            f"no Ray cluster answers at {address} ({_reason(error)}). "
            "Check the address, or start one there with `ray start --head`."
        ) from None
    writer.close()
    return address


def _reason(error: Exception) -> str:
    if isinstance(error, OSError) and (error.errno or 0) > 0:
        return os.strerror(error.errno or 0)
    return getattr(error, "strerror", None) or str(error) or "it timed out"


def why_refused(address: str, error: Exception) -> str:
    """Ray's client wraps the server's errors in text, so only their words tell them apart."""
    words = f"{type(error).__name__}: {error}"
    if re.search("authenticat", words, re.IGNORECASE):
        return (
            f"the Ray cluster at {address} needs its token, and this one is missing or wrong. "
            "Put what `ray get-auth-token` prints on its head in $RAY_AUTH_TOKEN, and set "
            "$RAY_AUTH_MODE as it is there."
        )
    said = last_lines(str(error).encode(errors="replace"), 8) or words
    return f"cannot join the Ray cluster at {address}: {said}\nThe address should be {_FORMS}."


def _refusal(message: str) -> Fault:
    return Fault("sandbox", message, lasting=True)
