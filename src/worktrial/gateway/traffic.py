"""The raw log of a try's model calls.

Each request repeats the whole conversation. So that the log grows with the conversation and not
with its square, each message and tool list is written once, and requests name it by digest.
Images are written once too, as files.
"""

import base64
import binascii
import hashlib
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from worktrial.core.appending import append_lines
from worktrial.core.tree import digest_of
from worktrial.core.units import GB, MB
from worktrial.gateway.wire import Json, as_count, as_text, parse_object

MAX_BYTES = 64 * MB  # Past this, calls are still metered but their content is not kept.
MAX_IMAGE_BYTES = 1 * GB
_WHOLE = ("system", "instructions", "systemInstruction", "tools")
_LISTS = ("messages", "input", "contents")
# How each kind of image starts in base64. None of them can hold a script.
_IMAGE_STARTS = {
    "iVBORw0KGgo": "png",
    "/9j/": "jpg",
    "_9j_": "jpg",
    "R0lGOD": "gif",
    "UklGR": "webp",
}
_DATA_URL = re.compile(r"data:image/[a-z]+;base64,")


class ImageStore:
    def __init__(self, try_folder: Path) -> None:
        self._folder = try_folder
        self._size = 0

    def without_images(self, value: Any) -> Any:
        """The JSON value, with each image in it saved and replaced by its file's name."""
        if isinstance(value, dict):
            return {key: self.without_images(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.without_images(item) for item in value]
        return (self._save(value) or value) if isinstance(value, str) and len(value) > 60 else value

    def _save(self, text: str) -> str | None:
        if prefix := _DATA_URL.match(text):
            text = text[prefix.end() :]
        suffix = next((s for start, s in _IMAGE_STARTS.items() if text.startswith(start)), None)
        if suffix is None:
            return None
        try:
            data = base64.b64decode(text.replace("-", "+").replace("_", "/"), validate=True)
        except (binascii.Error, ValueError):
            return None
        name = f"images/{hashlib.sha256(data).hexdigest()[:16]}.{suffix}"
        if not (self._folder / name).exists():
            self._size += max(len(data), 4096)
            if self._size > MAX_IMAGE_BYTES:
                return "[an image that was not kept]"
            (self._folder / "images").mkdir(exist_ok=True)
            (self._folder / name).write_bytes(data)
        return f"[image: {name}]"


class TrafficLog:
    def __init__(self, path: Path) -> None:
        self.images = ImageStore(path.parent)
        self._path = path
        self._known: set[str] = set()
        self._size = 0

    def add_request(self, call: int, request: Json) -> None:
        if self._size >= MAX_BYTES:
            return
        lines: list[Json] = []

        def name(piece: object) -> str:
            digest = digest_of(piece)[:20]
            if digest not in self._known:
                self._known.add(digest)
                lines.append({"piece": digest, "value": self.images.without_images(piece)})
            return digest

        short = _with_pieces_as(name, request)
        self._append([*lines, {"call": call, "request": short}])

    def add_reply(self, call: int, reply: Json) -> None:
        if self._size < MAX_BYTES:
            self._append([{"call": call, "reply": reply}])

    def _append(self, lines: list[Json]) -> None:
        data = "".join(json.dumps(line) + "\n" for line in lines).encode()
        append_lines(self._path, data)
        self._size += len(data)


def read_traffic(path: Path) -> Iterator[Json]:
    """Requests, made whole again, and replies, in the order in which they passed.

    A line that is torn or damaged is passed over.
    """
    if not path.exists():
        return
    pieces: dict[str, Any] = {}
    with path.open("rb") as file:
        for line in map(parse_object, file):
            call, request, reply = (
                as_count(line.get("call")),
                line.get("request"),
                line.get("reply"),
            )
            if "piece" in line:
                pieces[as_text(line["piece"])] = line.get("value")
            elif isinstance(request, dict):
                whole = _with_pieces_as(lambda name: pieces.get(as_text(name)), request)
                yield {"call": call, "request": whole}
            elif isinstance(reply, dict):
                yield {"call": call, "reply": reply}


def _with_pieces_as(swap: Callable[[Any], object], request: Json) -> Json:
    swapped = {key: swap(request[key]) for key in _WHOLE if key in request}
    lists = (key for key in _LISTS if isinstance(request.get(key), list))
    return request | swapped | {key: list(map(swap, request[key])) for key in lists}
