"""A task's network policy, against servers in namespaces that lead nowhere else."""

import json
import subprocess
import sys

import pytest
from support import by, command, rigs, write
from support.own_network import own_network

# The near end is the runner's host. These count as public addresses, and nothing routes to them.
NEAR, FAR, PRIVATE = "192.88.99.1", "192.88.99.2", "10.77.0.2"
HOSTS = f"""127.0.0.1 localhost turncoat.shop.test
{FAR} api.shop.test other.test
{PRIVATE} intranet.test
"""
SERVER = """
import http.server
class Hello(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers()
        self.wfile.write(b"leaked" if "Proxy-Authorization" in self.headers else b"hello")
    def log_message(*_): pass
server = http.server.ThreadingHTTPServer(("0.0.0.0", 8000), Hello)
print(flush=True); server.serve_forever()
"""
CLIENT = """
import base64, http.client, json, os, socket, sys, urllib.parse, urllib.request
os.environ.pop("no_proxy", ""), os.environ.pop("NO_PROXY", "")
def by_proxy(host):
    return urllib.request.urlopen(f"http://{host}:8000/", timeout=20).read()
def by_tunnel(host):  # As https goes.
    url = urllib.parse.urlsplit(os.environ["https_proxy"])
    token = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
    connection = http.client.HTTPConnection(url.hostname, url.port, timeout=20)
    connection.set_tunnel(host, 8000, {"Proxy-Authorization": "Basic " + token})
    connection.request("GET", "/")
    return connection.getresponse().read()
def directly(host):
    socket.create_connection((host, 8000), timeout=2)
    return b"hello"
def reaches(way, host):
    try:
        return way(host) == b"hello"
    except (OSError, KeyError):
        return False
ways = {by_proxy: sys.argv[1:], by_tunnel: sys.argv[1:], directly: sys.argv[1:4]}
print(json.dumps([[h for h in hosts if reaches(way, h)] for way, hosts in ways.items()]))
"""
TRIED = [FAR, NEAR, "127.0.0.1", "localhost", "0.0.0.0", "2130706433", "turncoat.shop.test"]
TRIED += ["api.shop.test", "other.test", "intranet.test"]


@pytest.fixture
def internet(tmp_path):
    write(tmp_path, {"hosts": HOSTS})
    with own_network() as near, own_network() as far:
        near.sh(f"""mount --bind {tmp_path}/hosts /etc/hosts
            ip link add out type veth peer name in netns {far.pid}; ip link set out up
            ip address add {NEAR}/24 dev out; ip address add 10.77.0.1/24 dev out""")
        far.sh(f"""ip link set in up
            ip address add {FAR}/24 dev in; ip address add {PRIVATE}/24 dev in""")
        for side in (near, far):
            server = side.start(sys.executable, "-c", SERVER, stdout=subprocess.PIPE)
            with server.stdout:
                assert server.stdout.readline()
        yield near


@pytest.mark.real
@rigs.on("local", "docker", "qemu")
def test_each_policy_reaches_what_it_says_and_never_the_host(rigged, internet):
    listed = ["*.shop.test", "intranet.test:8000", "other.test:9", "localhost", "127.0.0.1"]
    for name, network in {"closed": "none", "listed": listed, "open": "public"}.items():
        rigged.task(name, {"input/client.py": CLIENT}, network=network)
    rigged.prefix = internet.prefix
    rows = by("task", rigged.run(command(f"python3 input/client.py {' '.join(TRIED)}")))
    reached = {name: json.loads(rigged.stdout_of(row)) for name, row in rows.items()}
    allowed, public = ["api.shop.test", "intranet.test"], [FAR, "api.shop.test", "other.test"]
    assert reached == {
        "closed": [[], [], []],
        "listed": [allowed, allowed, []],
        "open": [public, public, []],
    }
    assert rows["open"]["network"] == "public"
