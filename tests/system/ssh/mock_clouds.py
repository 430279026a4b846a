"""Takes one machine through a preset, with the cloud's real CLI and a stand-in for its API.

    python mock_clouds.py SETTINGS_AS_JSON

Run it in a network namespace of its own. It prints what the fleet learnt, and each request.
"""

import asyncio
import base64
import contextlib
import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from worktrial.contrib.ssh.provider import SshSettings
from worktrial.core.sandbox import Machine, MachineSpec, RunContext
from worktrial.sandbox.fleet.fleet import Fleet

HOST_KEY = "ssh-ed25519 " + base64.b64encode(b"\0\0\0\x0bssh-ed25519\0\0\0 " + bytes(32)).decode()
PUBLIC, PRIVATE = "192.0.2.7", "10.0.0.7"  # Never connected to.
CONSOLE = (
    f"ci-info: a login key, ssh-ed25519 {'B' * 68}\r\n-----BEGIN SSH HOST KEY KEYS-----\r\n"
    f"{HOST_KEY} root@ip-10-0-0-7\r\n-----END SSH HOST KEY KEYS-----\r\n"
)
requests, names = [], []


def ec2(form):
    action = form["Action"]
    if action == "RunInstances":
        names.append(form["TagSpecification.1.Tag.1.Value"])
    elif action == "TerminateInstances":
        names.clear()
    instances = "".join(
        f"<item><instanceId>i-0123</instanceId><ipAddress>{PUBLIC}</ipAddress>"
        f"<privateIpAddress>{PRIVATE}</privateIpAddress>"
        "<instanceState><name>running</name></instanceState>"
        f"<tagSet><item><key>Name</key><value>{name}</value></item></tagSet></item>"
        for name in names
    )
    body = f"<instancesSet>{instances}</instancesSet>"
    if action == "DescribeInstances":
        body = f"<reservationSet><item>{body}</item></reservationSet>" if names else ""
    elif action == "GetConsoleOutput":
        body = f"<output>{base64.b64encode(CONSOLE.encode()).decode()}</output>"
    return f"<{action}Response>{body}</{action}Response>"


def compute_engine(method, path, body):
    zone = os.environ["CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE"] + "projects/lab/zones/us-east1-b"
    if method == "POST" and path.endswith("/instances"):
        names.append(body["name"])
    interfaces = [{"networkIP": PRIVATE, "accessConfigs": [{"natIP": PUBLIC}]}]
    instances = [
        {"name": name, "zone": zone, "networkInterfaces": interfaces, "status": "RUNNING"}
        for name in names
    ]
    if method in ("POST", "DELETE"):
        operation = {"name": "op", "status": "DONE", "zone": zone, "operationType": "insert"}
        operation |= {"selfLink": f"{zone}/operations/op", "targetLink": f"{zone}/instances/x"}
        if method == "DELETE":
            names.clear()
        return operation | {"operationType": "insert" if names else "delete"}
    if path.endswith("/getGuestAttributes"):
        kind, key = HOST_KEY.split()
        return {"queryValue": {"items": [{"namespace": "hostkeys", "key": kind, "value": key}]}}
    if path.endswith("/instances"):
        return {"items": instances}
    return instances[0] if "/instances/" in path else {"name": path.rpartition("/")[2]}


class Api(BaseHTTPRequestHandler):
    def answer(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        path = urlsplit(self.path).path
        if path == "/":
            requests.append(dict(parse_qsl(sent)))
            reply = ec2(requests[-1])
        else:
            body = json.loads(sent or "{}")
            requests.append({"Action": f"{self.command} {path}", **body})
            reply = json.dumps(compute_engine(self.command, path, body))
        self.send_response(200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply.encode())

    do_GET = do_POST = do_DELETE = answer


async def borrow_one(settings):
    fleet, learnt = Fleet(SshSettings(**settings), RunContext(run="pilot", notify=sys.exit)), {}

    @contextlib.asynccontextmanager
    async def connect(loan):
        learnt.update(name=loan.name, address=str(loan.address), host_keys=loan.host_keys)
        yield Machine(None, None, None, "", {}, {})

    async with fleet.boot(MachineSpec(), connect):
        learnt["listed"] = await fleet._factory.names()
    return learnt | {"left": names, "requests": requests}


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Api)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/"
    os.environ.update(
        AWS_ENDPOINT_URL=url,
        AWS_ACCESS_KEY_ID="made-up",
        AWS_SECRET_ACCESS_KEY="made-up",
        AWS_EC2_METADATA_DISABLED="true",
        CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE=f"{url}compute/v1/",
        CLOUDSDK_AUTH_DISABLE_CREDENTIALS="true",
        CLOUDSDK_CORE_CHECK_GCE_METADATA="false",
        CLOUDSDK_CORE_DISABLE_USAGE_REPORTING="true",
        CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK="true",
    )
    print(json.dumps(asyncio.run(borrow_one(json.loads(sys.argv[1])))))
