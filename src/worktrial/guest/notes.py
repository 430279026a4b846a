"""JSON, by the C half of the `json` module. Its Python half is slow to import."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Defaults:
    strict = True
    object_hook = object_pairs_hook = None
    parse_float = parse_constant = float
    parse_int = int


try:
    _json: Any = __import__("_json")
    _scan = _json.make_scanner(_Defaults)
    _encode = _json.make_encoder(
        None, None, _json.encode_basestring_ascii, None, ":", ",", False, False, True
    )
except (ImportError, AttributeError, TypeError):  # That half is private, and may change.
    import json

    _scan = json.JSONDecoder().raw_decode

    def _encode(value: object, _: int) -> list[str]:
        return [json.dumps(value)]


def decode(payload: bytes) -> Any:
    return _scan(payload.decode(), 0)[0]


def encode(value: object) -> bytes:
    return "".join(_encode(value, 0)).encode()
