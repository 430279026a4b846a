"""Models as companies reach them. The real sign-in libraries run against servers on loopback.

What the gateway sends is set beside what the vendor's own library sends for the same call.
"""

import asyncio
import base64
import json
import struct
import zlib
from dataclasses import replace

import anthropic
import openai
import pytest
from aiohttp import web
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google import genai
from google.oauth2.credentials import Credentials as GoogleToken
from support import write
from support.gateway_door import HELLO, PATHS, STREAMED
from support.model_server import ModelServer, error

from worktrial.core.agent import AgentSettings
from worktrial.core.errors import SettingError
from worktrial.gateway.script import ScriptedUsage
from worktrial.gateway.scripted_replies import WRITERS, Answer
from worktrial.gateway.upstream import resolve_upstream

TOKEN, SECRET = "made-up-token-31337-abcdef", "made-up-secret-31337-abcdef"
AWS = {"AWS_ACCESS_KEY_ID": "AKIAMADEUP0000000000", "AWS_SECRET_ACCESS_KEY": SECRET}
CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
QUIZ = {"quiz.csv": "question,answer\nWhat is 2+2?,4\nWhat is 1+3?,4\n"}


def frame(payload, **headers):
    """One message of an AWS event stream."""
    head = b"".join(
        bytes([len(name) + 1, *f":{name.replace('_', '-')}".encode(), 7])
        + struct.pack(">H", len(value))
        + value.encode()
        for name, value in headers.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(head) + len(body), len(head))
    start = prelude + struct.pack(">I", zlib.crc32(prelude)) + head + body
    return start + struct.pack(">I", zlib.crc32(start))


class Cloud(ModelServer):
    """Answers in whichever API the path implies, and issues tokens."""

    async def handle(self, request):
        body, path = await request.read(), request.path
        if path.startswith("/token"):
            lasts = {"expires_in": 3600, "expires_on": 4_000_000_000, "resource": "r"}
            return web.json_response({"access_token": TOKEN, "token_type": "Bearer", **lasts})
        headers = {name.lower(): value for name, value in request.headers.items()}
        self.requests.append((request.raw_path, headers, body))
        if self.mishaps:
            return await self.mishaps.pop(0)(request)
        ends = {"completions": "chat", "responses": "responses", "Content": "gemini"}
        api = next((api for end, api in ends.items() if path.endswith(end)), "messages")
        answer = Answer("1", {}, "4", None, None, ScriptedUsage(input=9, output=2), False)
        whole, events = WRITERS[api]
        if not path.endswith("-stream"):
            return web.json_response(whole(answer))
        chunks = (base64.b64encode(e.partition("data: ")[2].encode()) for e in events(answer))
        frames = (
            frame({"bytes": c.decode()}, message_type="event", event_type="chunk") for c in chunks
        )
        return web.Response(
            body=b"".join(frames), content_type="application/vnd.amazon.eventstream"
        )


@pytest.fixture
def server():
    with Cloud().running() as running:
        yield running


@pytest.fixture(autouse=True)
def nothing_of_this_machines(monkeypatch, tmp_path):
    """No library may look for a login here, or ask a cloud's metadata address for one."""
    for name, value in {
        "HOME": str(tmp_path),
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
        "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
    }.items():
        monkeypatch.setenv(name, value)


def upstream(model, **settings):
    resolved = resolve_upstream(AgentSettings(harness="command", model=model, **settings))
    return vars(replace(resolved, maps_other_models=True))


def assert_alike(server, *header_names):
    """The library's request came first, and the gateway's second."""
    (path, headers, body), (our_path, our_headers, our_body) = server.requests
    assert our_path == path
    assert {n: our_headers.get(n) for n in header_names} == {n: headers[n] for n in header_names}
    assert json.loads(our_body).keys() == json.loads(body).keys()


@pytest.mark.anyio
@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_azure_with_a_key_and_a_dated_api(enter, server, monkeypatch, api):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", SECRET)
    path, request = STREAMED[api]
    request = {key: value for key, value in request.items() if key != "stream"} | {"model": "mine"}
    async with openai.AsyncAzureOpenAI(azure_endpoint=server.url, api_version="2025-04-01") as own:
        await (own.chat.completions if api == "chat" else own.responses).create(**request)
    url = f"{server.url}/?api-version=2025-04-01"
    async with enter(upstream=upstream("azure/mine", base_url=url)) as door:
        assert (await door.post(path, request))[0] == 200
    assert_alike(server, "api-key")


@pytest.mark.anyio
async def test_azure_with_its_sign_in(enter, server, monkeypatch):
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "ManagedIdentityCredential")
    monkeypatch.setenv("IDENTITY_ENDPOINT", f"{server.url}/token")
    monkeypatch.setenv("IDENTITY_HEADER", "made-up")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url)
    async with enter(upstream=upstream("azure/mine")) as door:
        assert (await door.post(PATHS[1], HELLO))[0] == 200
    ((path, headers, _),) = server.requests
    assert (path, headers["authorization"]) == ("/openai/v1/chat/completions", f"Bearer {TOKEN}")


@pytest.mark.anyio
@pytest.mark.parametrize("stream", [False, True])
async def test_claude_at_bedrock(enter, server, monkeypatch, stream):
    for name, value in (AWS | {"AWS_REGION": "eu-west-1"}).items():
        monkeypatch.setenv(name, value)

    async def answer_from(client):
        request = HELLO | {"model": CLAUDE, "betas": ["b1"]}
        async with client:
            if not stream:
                return (await client.beta.messages.create(**request)).content[0].text
            async with client.beta.messages.stream(**request) as events:
                return await events.get_final_text()

    own = anthropic.AsyncAnthropicBedrock(base_url=server.url, api_key=TOKEN)
    assert await answer_from(own) == "4"
    async with enter(upstream=upstream(f"bedrock/{CLAUDE}", base_url=server.url)) as door:
        client = anthropic.AsyncAnthropic(base_url=door.url, api_key=door.meter.key)
        assert await answer_from(client) == "4"
    assert_alike(server)
    assert (door.calls[1].usage.tokens, door.calls[1].cost_usd > 0) == (11, True)
    # The signature is checked against what arrived, as the service does it.
    path, headers, body = server.requests[1]
    signed = headers["authorization"].partition("SignedHeaders=")[2].partition(",")[0].split(";")
    arrived = AWSRequest("POST", server.url + path, {name: headers[name] for name in signed}, body)
    arrived.context["timestamp"] = headers["x-amz-date"]
    auth = SigV4Auth(Credentials(*AWS.values()), "bedrock", "eu-west-1")
    text = auth.string_to_sign(arrived, auth.canonical_request(arrived))
    assert headers["authorization"].endswith(auth.signature(text, arrived))


@pytest.mark.anyio
@pytest.mark.parametrize(
    "body", [frame({"message": "Slow"}, message_type="exception", exception_type="t"), b"x" * 99]
)
async def test_a_bedrock_stream_that_fails_is_a_fault(enter, server, monkeypatch, body):
    async def failing(request):
        return web.Response(body=body, content_type="application/vnd.amazon.eventstream")

    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", TOKEN)
    server.mishaps = [failing]
    async with enter(upstream=upstream(f"bedrock/{CLAUDE}", base_url=server.url)) as door:
        await asyncio.gather(door.post(*STREAMED["messages"]), return_exceptions=True)
    assert server.requests[0][1]["authorization"] == f"Bearer {TOKEN}"
    assert door.meter.fault(ran_out_of_time=False).kind == "model_api"


@pytest.fixture
def google_account(server, monkeypatch, tmp_path):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": "a@example.com", "project_id": "p"}
    account |= {"private_key": key.decode(), "token_uri": f"{server.url}/token"}
    write(tmp_path, {"account.json": json.dumps(account)})
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "p")
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "us-east5")


@pytest.mark.anyio
async def test_claude_at_vertex(enter, server, google_account):
    request = HELLO | {"model": "claude-sonnet-4-5@20250929"}
    async with anthropic.AsyncAnthropicVertex(
        region="us-east5", project_id="p", access_token=TOKEN, base_url=f"{server.url}/v1"
    ) as own:
        await own.messages.create(**request)
    async with enter(upstream=upstream(f"vertex/{request['model']}", base_url=server.url)) as door:
        assert (await door.post(PATHS[0], request))[0] == 200
    assert_alike(server, "authorization")


@pytest.mark.anyio
async def test_gemini_at_vertex(enter, server, google_account):
    own = genai.Client(
        vertexai=True,
        project="p",
        location="us-east5",
        credentials=GoogleToken(TOKEN),
        http_options={"base_url": server.url},
    )
    async with own.aio as client:
        await client.models.generate_content(model="gemini-x", contents="hello")
    async with enter(upstream=upstream("vertex/gemini-x", base_url=server.url)) as door:
        path = "/v1beta/models/gemini-x:generateContent"
        assert (await door.post(path, STREAMED["gemini"][1]))[0] == 200
    assert_alike(server, "authorization")


@pytest.mark.parametrize(
    ("model", "variables", "address"),
    [
        (f"bedrock/{CLAUDE}", {"AWS_REGION": "eu-west-1"}, "bedrock-runtime.eu-west-1.amazonaws"),
        ("vertex/gemini-x", {"GOOGLE_CLOUD_PROJECT": "p"}, "//aiplatform.googleapis.com/v1beta1/"),
        ("openai/gpt-5", {"OPENAI_BASE_URL": "https://eu.api.openai.com/v1"}, "responses"),
    ],
)
def test_default_addresses(monkeypatch, model, variables, address):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    found = upstream(model)
    assert address in f"{found['base_url']} {found['apis'][0]}"


def everything_kept(files, *said):
    stored = (path.read_text() for path in files.out.rglob("*") if path.is_file())
    return "".join([*stored, *(one.stdout + one.stderr for one in said)])


def test_a_commands_token_is_renewed_and_no_secret_is_kept(files, server):
    write(files.root, QUIZ | {"mint.sh": 'echo x >> minted; echo "$BASE-$(wc -l < minted)"'})
    files.env |= {"BASE": TOKEN, "TEAM_KEY": SECRET}
    server.mishaps = [error(401, "expired"), error(500, f"Bad {TOKEN}-2 {SECRET}")]
    agent = {"harness": "model", "model": "anthropic/m", "base_url": server.url}
    agent |= {"api_key_command": "sh mint.sh", "api_key_header": "Authorization"}
    agent["headers"] = {"X-Team-Key": "k=${TEAM_KEY}", "X-Cost-Centre": "42"}
    files.experiment(agent, tasks=["quiz.csv"], concurrency=1)
    said = files.cli("run", "experiment.yaml")
    assert [row["score"] for row in files.trials()] == [1, 1]
    tokens = [headers["authorization"] for _, headers, _ in server.requests]
    assert tokens == [f"Bearer {TOKEN}-{number}" for number in (1, 2, 2, 2)]
    headers = server.requests[0][1]
    assert (headers["x-team-key"], headers["x-cost-centre"]) == (f"k={SECRET}", "42")
    kept = everything_kept(files, said, files.cli("run", "experiment.yaml", "--dry-run"))
    assert ("[key removed]" in kept, TOKEN in kept, SECRET in kept) == (True, False, False)


def test_a_command_that_fails_is_one_message(files, server):
    write(files.root, QUIZ)
    files.env["BASE"] = TOKEN
    agent = {"harness": "model", "model": "openai/m", "base_url": server.url}
    files.experiment(agent | {"api_key_command": "echo $BASE >&2; exit 3"}, tasks=["quiz.csv"])
    said = files.cli("run", "experiment.yaml", status=2).stderr
    assert ("exited with 3" in said, TOKEN in said, server.requests) == (True, False, [])


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxys_password_is_sent_to_it_and_kept_nowhere(files, server, scheme):
    """The server is the proxy. It answers plain requests itself, and turns a tunnel down."""
    write(files.root, QUIZ)
    files.env[f"{scheme.upper()}_PROXY"] = server.url.replace("//", "//me:p%40ss1@")
    agent = {"harness": "model", "model": "openai/m", "base_url": f"{scheme}://models.invalid/v1"}
    files.experiment(agent, tasks=["quiz.csv"], retries=0)
    login = base64.b64encode(b"me:p@ss1").decode()
    server.mishaps = [error(502, f"Basic {login} or p@ss1 or p%40ss1")]
    said = files.cli("run", "experiment.yaml", status=int(scheme == "https"))
    if scheme == "http":
        assert server.requests[0][1]["proxy-authorization"] == f"Basic {login}"
    else:
        assert server.url in files.trials()[0]["fault_message"]
    assert not any(secret in everything_kept(files, said) for secret in ("ss1", login))


@pytest.mark.parametrize(
    ("settings", "mend"),
    [
        ({"headers": {"Authorization": "Bearer abc"}}, "${NAME}"),
        ({"headers": {"X-Team": "${NOT_SET_ANYWHERE}"}}, "NOT_SET_ANYWHERE is not set"),
        ({"headers": {"X-Team": "a\r\nHost: b"}}, "no header may have"),
        ({"proxy": "me:hunter2@proxy.invalid:3128"}, "${NAME}"),
        ({"proxy": "socks5://proxy.invalid"}, "should look like"),
        ({"base_url": "https://models.invalid/v1?key=abc"}, "no query but api-version"),
    ],
)
def test_a_setting_that_would_leak_or_cannot_work(settings, mend):
    with pytest.raises(SettingError) as refused:
        upstream("openai/m", **settings)
    assert mend in str(refused.value)
    assert "hunter2" not in str(refused.value)
