"""What each vendor refuses of the images in a request's messages."""

import base64
import io
import re
from collections.abc import Iterator

from worktrial.core.agent import Api
from worktrial.gateway.gemini import field, one_or_many
from worktrial.gateway.wire import Json, as_object, as_text, objects

_KINDS = {"messages": "image", "chat": "image_url", "responses": "input_image"}
_DATA_URL = re.compile(r"data:(.*?);base64,(.*)", re.DOTALL)


def image_flaws(api: Api, request: Json) -> Iterator[str]:
    if api == "gemini":
        parts = (
            p for t in one_or_many(request.get("contents")) for p in one_or_many(t.get("parts"))
        )
        for blob in (as_object(blob) for part in parts if (blob := field(part, "inlineData"))):
            if not (field(blob, "mimeType") and blob.get("data")):
                yield "inlineData needs its mimeType and its data"
        return
    turns = objects(request.get("input" if api == "responses" else "messages"))
    images = [
        p for t in turns for p in objects(t.get("content")) if p.get("type") in _KINDS.values()
    ]
    for part in images:
        url = (
            as_object(part.get("image_url")).get("url") if api == "chat" else part.get("image_url")
        )
        source = as_object(part.get("source"))
        if part["type"] != _KINDS[api] or not (source or as_text(url) or part.get("file_id")):
            yield "Invalid value: that is another API's form of an image"
        elif source.get("type") == "base64":
            kind, data = as_text(source.get("media_type")), as_text(source.get("data"))
            if len(images) > 100 or len(data) > 5 * 2**20:
                yield "too many images, or an image exceeds 5 MB"
            yield from _pixel_flaws(data, kind, 2000 if len(images) > 20 else 8000)
        elif inline := _DATA_URL.fullmatch(as_text(url)):
            yield from _pixel_flaws(inline[2], None, None)


def _pixel_flaws(data: str, kind: str | None, max_side: int | None) -> Iterator[str]:
    from PIL import Image

    try:
        file = io.BytesIO(base64.b64decode(data, validate=True))
        image = Image.open(file, formats=("PNG", "JPEG", "GIF", "WEBP"))
    except (ValueError, OSError, Image.DecompressionBombError):
        yield "Could not process image"
        return
    if kind not in (None, image.get_format_mimetype()):
        yield "the image does not match its media_type"
    if max_side and max(image.size) > max_side:
        yield f"an image's dimensions exceed {max_side} pixels"
