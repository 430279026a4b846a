"""Carries MCP messages between its standard streams and a server, by either HTTP transport.

The first line of its input says which, and where. Each later line is a message.
"""

from __future__ import annotations

import json
import os
import sys
import threading
from http.client import HTTPException, HTTPResponse
from typing import Any, Iterator
from urllib.error import HTTPError
from urllib.parse import urljoin
from urllib.request import Request, urlopen

_printing = threading.Lock()


def say(message: Any) -> None:
    with _printing:
        print(json.dumps(message), flush=True)


def events(reply: HTTPResponse) -> Iterator[tuple[str, str]]:
    fields: dict[str, list[str]] = {}
    for raw in reply:
        if line := raw.decode(errors="replace").rstrip("\r\n"):
            name, _, value = line.partition(":")
            fields.setdefault(name, []).append(value[1:] if value.startswith(" ") else value)
        elif data := "\n".join(fields.pop("data", ())):
            yield fields.pop("event", ["message"])[-1], data


class Server:
    def __init__(self, transport: str, url: str, headers: dict[str, str]) -> None:
        self._url = url
        self._headers = {"Accept": "application/json, text/event-stream", **headers}
        if transport == "sse":  # All its answers come on one stream, which first says where to ask.
            stream = events(urlopen(Request(url, headers=self._headers)))
            self._url = urljoin(url, next(data for kind, data in stream if kind == "endpoint"))
            threading.Thread(target=self._listen, args=(stream,), daemon=True).start()

    def _listen(self, stream: Iterator[tuple[str, str]]) -> None:
        try:
            self._pass_on(stream)
        finally:
            os._exit(1)

    def _pass_on(self, stream: Iterator[tuple[str, str]]) -> None:
        for kind, data in stream:
            if kind == "message":
                self._hear(json.loads(data))

    def _hear(self, message: Any) -> None:
        if version := (message.get("result") or {}).get("protocolVersion"):
            self._headers["MCP-Protocol-Version"] = version
        say(message)

    def send(self, message: Any) -> None:
        try:
            with self._post(self._url, json.dumps(message).encode()) as reply:
                if session := reply.headers.get("Mcp-Session-Id"):
                    self._headers["Mcp-Session-Id"] = session
                kind = reply.headers.get_content_type()
                if kind == "text/event-stream":
                    self._pass_on(events(reply))
                    raise OSError("it hung up")  # Of two answers to a request, the first counts.
                if kind == "application/json" and reply.status == 200:
                    self._hear(json.load(reply))
        except (OSError, ValueError, HTTPException) as error:
            say({"id": message.get("id"), "error": str(error)})

    def _post(self, url: str, body: bytes) -> Any:
        headers = {**self._headers, "Content-Type": "application/json"}
        try:
            return urlopen(Request(url, body, headers))
        except HTTPError as error:
            if error.code not in (307, 308):  # Many servers send /mcp on to /mcp/.
                raise
            return urlopen(Request(urljoin(url, error.headers["Location"]), body, headers))


def main() -> None:
    wanted = json.loads(sys.stdin.buffer.readline())
    server = Server(wanted["transport"], wanted["url"], wanted["headers"])
    for message in map(json.loads, sys.stdin.buffer):
        if "id" in message:
            threading.Thread(target=server.send, args=(message,), daemon=True).start()
        else:
            server.send(message)  # A notification must arrive before what follows it.


if __name__ == "__main__":
    main()
