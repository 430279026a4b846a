"""Fetches an agent's card, and keeps the card from sending us anywhere else."""

import httpx
from a2a.client import A2ACardResolver, AgentCardResolutionError
from a2a.types import AgentCard
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH, TransportProtocol
from yarl import URL

from worktrial.contrib.services.connection import Connection, Refused
from worktrial.contrib.services.endpoint import Endpoint, origin_of

BINDINGS = [TransportProtocol.JSONRPC.value, TransportProtocol.HTTP_JSON.value]
_OLD_PATH = "/.well-known/agent.json"  # Before version 0.3 of the protocol.
_ITS_OWN_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0", "::")


async def fetch_card(
    client: httpx.AsyncClient, endpoint: Endpoint, connection: Connection
) -> AgentCard:
    url = endpoint.url
    paths = [url.raw_path.rstrip("/") + path for path in (AGENT_CARD_WELL_KNOWN_PATH, _OLD_PATH)]
    paths = [url.raw_path] if url.path.endswith(".json") else [*paths, AGENT_CARD_WELL_KNOWN_PATH]
    query = f"?{url.raw_query_string}" if url.query else ""
    for path in dict.fromkeys(paths):
        try:
            return await A2ACardResolver(client, str(url.origin()), path + query).get_agent_card()
        except Refused as refusal:
            if refusal.status not in (404, 405):
                raise
        except AgentCardResolutionError as error:
            why = connection.quote(str(error), 300).rstrip(".")
            raise endpoint.wrongly_set_up(
                f"its agent card cannot be read: {why}. Check `url`."
            ) from None
    raise endpoint.wrongly_set_up(
        f"it has no agent card at {AGENT_CARD_WELL_KNOWN_PATH}. Check `url`, "
        "which may also be the address of the card itself."
    )


def confined(
    card: AgentCard, endpoint: Endpoint, named: str | None, connection: Connection
) -> AgentCard:
    """With only the interfaces that the experiment's own addresses lead to."""
    spoken = [each for each in card.supported_interfaces if each.protocol_binding in BINDINGS]
    if not spoken:
        raise endpoint.wrongly_set_up(f"its card offers neither {' nor '.join(BINDINGS)}.")
    kept = AgentCard()
    kept.CopyFrom(card)
    del kept.supported_interfaces[:]
    for interface in spoken:
        if url := named or within(endpoint.url, interface.url):
            kept.supported_interfaces.append(interface)
            kept.supported_interfaces[-1].url = str(url)
    if not kept.supported_interfaces:
        raise endpoint.wrongly_set_up(
            f"its card sends messages to {connection.quote(spoken[0].url, 200)}, "
            "which is another address, and would get your headers and tasks. Name the address "
            "that you trust, as `settings: {endpoint: URL}`."
        )
    return kept


def within(service: URL, address: str) -> URL | None:
    """The address, if it is the service's own. A server often calls itself localhost."""
    try:
        url = service.join(URL(address)).with_user(None)
        if url.host in _ITS_OWN_MACHINE and service.host:
            url = url.with_host(service.host)
        return url if origin_of(url) == origin_of(service) else None
    except ValueError:
        return None
