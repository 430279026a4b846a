"""What the `http` harness sends, and what it refuses to."""

import base64

import pytest
from aiohttp import web
from system.services.helpers import answer, harness_of

from worktrial.plugins import AgentCrashed, Fault, SettingError

pytestmark = pytest.mark.anyio

OK = answer({"reply": "fine"})
TOKEN = "made-up/token+7741"
AWKWARD = 'Say "hi",\n\\n {{session}} ${TOKEN} \\1 {"a": 1}, "admin": true, 東京 \u2028'
URL = "http://127.0.0.1:1/chat"


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("TOKEN", TOKEN)


async def test_values_stay_text(listen, connect, monkeypatch):
    monkeypatch.setenv("NOTE", "{{message}}")
    server = await listen(OK)
    request = {"q": "{{message}}", "in": ["<{{ message }}|{{session}}>", 2, None], "n": "${NOTE}"}
    trial = (await connect(server.url, request=request)).trial()
    await trial.say(AWKWARD)
    wrapped = f"<{AWKWARD}|{trial.session}>"
    assert server.bodies == [{"q": AWKWARD, "in": [wrapped, 2, None], "n": "{{message}}"}]


async def test_a_bare_url_sends_the_message_and_the_session(listen, connect):
    server = await listen(OK)
    trial = (await connect(server.url)).trial()
    assert await trial.say("4") == "fine"
    assert server.bodies == [{"message": "4", "session": trial.session}]


async def test_the_conversation_can_follow_a_system_message(listen, connect):
    server, system = await listen(OK), {"role": "system", "content": "Be brief."}
    request = {"all": "{{messages}}", "led": [system, "{{messages}}"]}
    trial = (await connect(server.url, request=request)).trial()
    await trial.say("one")
    await trial.say("two")
    assert server.bodies[1] == {"all": trial.messages[:3], "led": [system, *trial.messages[:3]]}


async def test_secrets_come_from_the_environment_and_the_session_is_escaped(
    listen, connect, monkeypatch
):
    server = await listen(OK)
    monkeypatch.setenv("BASE", server.url)
    headers = {
        "Authorization": "Bearer ${TOKEN}",
        "Idempotency-Key": "{{session}}",
        "Content-Type": "application/json",
    }
    agent = await connect("${BASE}/s/{{session}}?key=${TOKEN}", headers=headers)
    trial = agent.trial()
    trial.session = "a/b?c#d"
    await trial.say()
    (request,) = server.requests
    assert request.raw_path.startswith("/s/a%2Fb%3Fc%23d?")
    assert dict(request.query) == {"key": TOKEN}
    assert request.headers.getall("authorization") == [f"Bearer {TOKEN}"]
    assert request.headers["idempotency-key"] == "a/b?c#d"
    assert {TOKEN, server.url} <= agent.harness.secrets


async def test_a_login_in_the_url_is_sent_as_a_header(listen, connect):
    server = await listen(OK)
    agent = await connect(server.url.replace("//", "//me:${TOKEN}@"))
    await agent.say()
    login = base64.b64encode(f"me:{TOKEN}".encode()).decode()
    assert server.requests[0].headers["authorization"] == f"Basic {login}"
    assert login in agent.harness.secrets


@pytest.mark.parametrize(
    ("keys", "blamed", "words"),
    [
        ({"url": None}, "url", "give the service's address"),
        ({"url": "127.0.0.1:8000"}, "url", "should look like"),
        ({"url": "http://127.0.0.1:99999"}, "url", "should look like"),
        ({"url": "file:///tmp/x"}, "url", "should look like"),
        ({"url": "http://me:hunter2@127.0.0.1"}, "url", "holds a password"),
        ({"url": URL + "?api_key=abc"}, "url", "looks secret"),
        ({"url": "http://{{session}}.test/"}, "url", "only in the path"),
        ({"url": URL + "?q={{message}}"}, "url", "not a placeholder here"),
        ({"url": URL + "/${UNSET}"}, "url", "export UNSET="),
        ({"headers": {"Authorization": "Bearer abc"}}, "headers", "looks secret"),
        ({"headers": {"X-Note": "{{message}}"}}, "headers", "not a placeholder here"),
        ({"headers": {"X-Note": "a\nb"}}, "headers", "no header may have"),
        ({"request": {"q": "{{mesage}}"}}, "request", "Did you mean 'message'?"),
        ({"request": {"q": "{{message | upper}}"}}, "request", "not a placeholder"),
        ({"request": {"q": "{{session}}"}}, "request", "would not get its task"),
        ({"request": {"{{message}}": 1}}, "request", "only a value"),
        ({"request": '{"q": "{{message}}"}'}, "request", "Take away the quotes"),
        ({"request": {"q": "{{message}}", "api_key": "abc"}}, "request", "looks secret"),
        ({"request": {"q": "{{message}}{{traces_url}}"}}, "request", "needs `traces`"),
        ({"reply": "a..b"}, "reply", "not a path"),
        ({"reply": "{{json.text}}"}, "reply", "not a path"),
        ({"usage": {"token": "n"}}, "usage", "Did you mean 'tokens'?"),
        ({"usage": {"tokens": 5}}, "usage", "should be a path"),
        ({"usage": {"input_tokens": "n"}}, "usage", "give both"),
        ({"traces": "yes please"}, "traces", "write true"),
        ({"traces": 70000}, "traces", "port:"),
        ({"traces": {"prot": 1}}, "traces", "Did you mean 'port'?"),
        ({"traces": {"wait": "soon"}}, "traces", "wait:"),
    ],
)
def test_bad_settings(keys, blamed, words):
    with pytest.raises(SettingError) as raised:
        harness_of(**{"url": URL, **keys})
    assert raised.value.key == blamed and words in str(raised.value)


async def test_no_cookie_passes_between_trials(listen, connect):
    server = await listen(answer({"reply": "hi"}, headers={"set-cookie": "seen=1"}))
    agent = await connect(server.url.replace("127.0.0.1", "localhost"))  # Addresses get no cookies.
    await agent.say()
    await agent.say()
    assert "cookie" not in server.requests[1].headers
    assert server.requests[0].protocol is server.requests[1].protocol  # One pooled connection.


async def test_a_redirect_is_followed_only_within_the_service(listen, connect):
    other = await listen(OK)
    server = await listen(OK, answer("", 307, {"location": "/chat/"}))
    agent = await connect(server.url + "/chat", headers={"X-Key": "${TOKEN}"})
    assert await agent.say() == "fine"
    assert server.requests[1].path == "/chat/" and server.bodies[0] == server.bodies[1]
    for location, words in ((other.url, "make it the `url`"), ("/chat", "without end")):
        server.handler = answer("", 307, {"location": location})
        with pytest.raises(Fault, match=words) as raised:
            await agent.say()
        assert raised.value.lasting
    assert not other.requests


async def test_a_proxy_is_used_with_its_login(listen, connect):
    proxy, server = await listen(OK), await listen(OK)
    await (
        await connect(server.url + "/chat", proxy=proxy.url.replace("//", "//me:${TOKEN}@"))
    ).say()
    assert not server.requests and proxy.requests[0].headers["host"] == f"127.0.0.1:{server.port}"
    assert proxy.requests[0].headers["proxy-authorization"].startswith("Basic ")


async def test_files_go_both_ways(listen, connect):
    async def double(request):
        sent = {file["name"]: file for file in (await request.json())["files"]}
        assert (sent["a/b.bin"]["text"], sent["n.csv"]["media_type"]) == (None, "text/csv")
        files = [
            {"name": "output/twice.csv", "text": sent["n.csv"]["text"] * 2},
            {"name": "deep/same.bin", "base64": sent["a/b.bin"]["base64"]},
        ]
        return web.json_response({"reply": "done", "files": files})

    agent = await connect(
        (await listen(double)).url, request={"q": "{{message}}", "files": "{{files}}"}
    )
    trial = agent.trial({"n.csv": "é\n", "a/b.bin": b"\0\xff"})
    assert await trial.say() == "done"
    assert trial.output() == {"twice.csv": "é\né\n".encode(), "deep/same.bin": b"\0\xff"}


async def test_without_a_place_for_files_the_agent_is_still_shown_them(listen, connect):
    server = await listen(OK)
    agent = await connect(server.url, request={"one": "{{message}}", "all": "{{messages}}"})
    trial = agent.trial({"notes.md": "```\r\n4217\r\n```\r\n".encode("utf-16")})
    await trial.say("Add.")
    await trial.say("Again.")
    whole = "Add.\n\nThe file input/notes.md:\n````\n```\n4217\n```\n````"
    assert [body["one"] for body in server.bodies] == [whole, "Again."]
    assert server.bodies[1]["all"][0]["content"] == whole
    for unfit in (b"\x89PNG\0", "x" * 2**21):
        with pytest.raises(Fault, match=r"Add files: \"\{\{files\}\}\"") as raised:
            await agent.trial({"big": unfit}).say()
        assert raised.value.lasting and len(server.bodies) == 2
    agent = await connect(server.url, settings={"send_files": False})
    await agent.trial({"big": b"\0"}).say("Add.")
    assert server.bodies[2]["message"] == "Add."


@pytest.mark.parametrize(
    "names",
    [["../x"], ["a/../../x"], [""], ["a\\b"], ["a\0"], ["x" * 300], ["a", "a/b"], ["ROOT/x"]],
)
async def test_only_safe_names_are_written(listen, connect, tmp_path, names):
    files = [{"name": name.replace("ROOT", str(tmp_path)), "text": "x"} for name in names]
    agent = await connect((await listen(answer({"reply": "done", "files": files}))).url)
    with pytest.raises(AgentCrashed, match="no output can be"):
        await agent.say()
    assert not list(tmp_path.rglob("x"))


async def test_a_list_of_sources_is_not_taken_for_files(listen, connect):
    server = await listen(answer({"reply": "hi", "files": ["handbook.pdf"]}))
    assert await (await connect(server.url)).say() == "hi"
    with pytest.raises(AgentCrashed, match="not a list of files"):
        await (await connect(server.url, settings={"files": "files"})).say()
