"""Sends an admitted request to the model's server, in the form that this service takes."""

import contextlib
import json
import re
from collections.abc import AsyncIterator, Mapping
from urllib.parse import quote

import aiohttp
from yarl import URL

from worktrial.gateway.admission import Admitted
from worktrial.gateway.upstream import Upstream
from worktrial.gateway.vendors import is_mantle

ANTHROPIC_VERSION = "2023-06-01"
# The last are those by which OpenAI knows Codex, and keeps a session on one cache.
_PASSED_UP = re.compile(
    r"accept|user-agent|anthropic-(beta|version)|openai-beta|x-app|originator|version"
    r"|(session|thread)[-_]id|x-client-request-id|x-codex-[\w-]+|x-openai-(subagent|internal-.+)",
    re.IGNORECASE,
)


@contextlib.asynccontextmanager
async def send(
    client: aiohttp.ClientSession,
    upstream: Upstream,
    admitted: Admitted,
    agents_headers: Mapping[str, str],
    is_beta: bool,
) -> AsyncIterator[aiohttp.ClientResponse]:
    """A token that is refused is renewed, once. Raises `NoCredentials` if none can be had."""
    access = upstream.access
    headers = {k.lower(): v for k, v in agents_headers.items() if _PASSED_UP.fullmatch(k)}
    if admitted.wire.name == "messages":
        headers.setdefault("anthropic-version", ANTHROPIC_VERSION)
    headers |= {"content-type": "application/json", **access.headers}
    url, body = _addressed(upstream, admitted, headers, is_beta)
    proxy, login = access.proxy, {}
    if proxy and proxy.user:
        login["proxy-authorization"] = f"Basic {proxy.login}"
    for is_last in (access.token is None, True):
        if key := await access.token.current() if access.token else upstream.key:
            name = (access.key_header or admitted.wire.key_header).lower()
            headers[name] = f"Bearer {key}" if name == "authorization" else key
        sent = await access.signer.signed(url, headers, body) if access.signer else headers
        async with client.post(
            URL(url, encoded=access.signer is not None),  # A signed address may not be respelled.
            data=body,
            headers=sent | (login if url.startswith("http:") else {}),
            allow_redirects=False,  # A redirect would carry the key elsewhere.
            proxy=proxy.url if proxy else None,
            proxy_headers=login or None,
        ) as reply:
            if is_last or reply.status not in (401, 403):
                yield reply
                return
        assert access.token is not None
        access.token.expire(key)


def _addressed(
    upstream: Upstream, admitted: Admitted, headers: dict[str, str], is_beta: bool
) -> tuple[str, bytes]:
    base, _, query = upstream.base_url.partition("?")
    path, _, own_query = admitted.route.path.format(model=quote(admitted.model)).partition("?")
    body, is_claude = admitted.body, admitted.wire.name == "messages"
    if upstream.vendor == "azure" and "/openai/" not in base:
        base = base.removesuffix("/openai") + "/openai"
        if not query:
            base += "/v1"
        elif admitted.wire.name == "chat":
            base += f"/deployments/{quote(admitted.model, safe='')}"
    elif upstream.vendor == "bedrock" and (is_mantle(base) or not is_claude):
        base += "" if base.endswith("/v1") else "/anthropic/v1" if is_claude else "/openai/v1"
    elif upstream.vendor in ("bedrock", "vertex") and is_claude:
        path, body = _claude_in_a_cloud(upstream.vendor, admitted, headers)
        is_beta = False
    elif upstream.vendor == "vertex":
        base += "/publishers/google"
    queries = "&".join(filter(None, (query, own_query, "beta=true" * is_beta)))
    return base + path + (queries and f"?{queries}"), body


def _claude_in_a_cloud(
    vendor: str, admitted: Admitted, headers: dict[str, str]
) -> tuple[str, bytes]:
    """The model moves to the path, and the version to the body."""
    request = dict(admitted.sent)
    del headers["anthropic-version"]  # Each cloud's own first version is served for every model.
    if vendor == "vertex":
        request["anthropic_version"] = "vertex-2023-10-16"
        name = "count-tokens" if admitted.route.free else quote(request.pop("model"), safe="@")
        verb = "streamRawPredict" if request.get("stream") else "rawPredict"
        return f"/publishers/anthropic/models/{name}:{verb}", json.dumps(request).encode()
    request["anthropic_version"] = "bedrock-2023-05-31"
    if betas := headers.pop("anthropic-beta", ""):
        request["anthropic_beta"] = [beta.strip() for beta in betas.split(",")]
    verb = "invoke-with-response-stream" if request.pop("stream", False) else "invoke"
    return f"/model/{quote(request.pop('model'), safe=':')}/{verb}", json.dumps(request).encode()
