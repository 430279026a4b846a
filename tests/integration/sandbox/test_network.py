"""A task's network policy, against servers in namespaces that lead nowhere else."""

import asyncio
from base64 import b64encode

import pytest

from worktrial.core.environment import Network
from worktrial.sandbox.proxy import may_reach, open_proxy


@pytest.mark.parametrize("address", ["127.8.9.1", "::1", "::ffff:127.0.0.1", "::", "169.254.7.7"])
def test_some_addresses_are_out_of_reach_even_if_listed(address):
    assert not may_reach(address, listed=True)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("line", "knows_password", "status"),
    [
        ("GET http://localhost/ HTTP/1.1", False, b"407"),
        ("GET http://localhost/ HTTP/1.1", True, b"403"),
        ("GET / HTTP/1.1", True, b"400"),
        ("GET ftp://localhost/ HTTP/1.1", True, b"400"),
        ("CONNECT localhost:99999 HTTP/1.1", True, b"400"),
        ("CONNECT [:443 HTTP/1.1", True, b"400"),
        ("é", True, b"400"),
    ],
)
async def test_what_the_proxy_turns_down(line, knows_password, status):
    async with open_proxy(Network(hosts=("listed.test",))) as proxy:
        login = proxy.variables(0)["http_proxy"].removeprefix("http://").partition("@")[0]
        token = b64encode(login.encode() if knows_password else b"trial:guess").decode()
        reader, writer = await asyncio.open_connection("127.0.0.1", proxy.port)
        writer.write(f"{line}\r\nProxy-Authorization: Basic {token}\r\n\r\n".encode())
        assert (await reader.read()).split()[1] == status
        writer.close()
