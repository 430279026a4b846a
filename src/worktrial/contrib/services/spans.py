"""Reads the spans in an OTLP export, which is protobuf or JSON and may be compressed."""

import base64
import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from worktrial.plugins.text import MB, format_size

MAX_EXPORT = 32 * MB  # Once it is unpacked.
_REMOTE_PARENT = 0x300  # Two flags: that it is known whether the parent is remote, and that it is.
_IDS = ("traceId", "spanId", "parentSpanId", "trace_id", "span_id", "parent_span_id")
_OF_WORK = tuple(
    f"gen_ai.{name}." for name in ("operation", "request", "response", "usage", "tool")
)
_DETAILS = "gen_ai.client.inference.operation.details"  # An event that may hold a call's messages.


@dataclass(frozen=True)
class Span:
    trace: str
    id: str
    parent: str  # Empty if it has none.
    is_entry: bool  # Its parent is in another program.
    name: str
    start: float  # Seconds since 1970, by the service's clock.
    end: float
    attributes: dict[str, Any]  # Those of the GenAI conventions. Empty for any other span.
    error: str | None
    size: int


def read_export(body: bytes, *, is_json: bool, encoding: str) -> list[Span]:
    """Raises a `ValueError` for what is not one."""
    export = ExportTraceServiceRequest()
    try:
        body = _unpacked(body, encoding)
        if is_json:
            parsed = json.loads(body, object_hook=_ids_as_base64)
            json_format.ParseDict(parsed, export, ignore_unknown_fields=True)
        else:
            export.ParseFromString(body)
    except (DecodeError, json_format.Error, zlib.error, RecursionError, TypeError) as error:
        raise ValueError(str(error)) from None
    scopes = (scope for resource in export.resource_spans for scope in resource.scope_spans)
    return [_span_of(span) for scope in scopes for span in scope.spans]


def _unpacked(body: bytes, encoding: str) -> bytes:
    if encoding in ("", "identity"):
        return body
    if encoding not in ("gzip", "deflate"):
        raise ValueError("only gzip and deflate can be unpacked")
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)  # It tells the two apart.
    unpacked = unpacker.decompress(body, MAX_EXPORT)
    if not unpacker.eof:
        raise ValueError(f"it is cut short, or holds more than {format_size(MAX_EXPORT)}")
    return unpacked


def _ids_as_base64(fields: dict[str, Any]) -> dict[str, Any]:
    """OTLP writes ids in hex, where protobuf's own JSON has base64. Some exporters send that."""
    for name in _IDS:
        if isinstance(text := fields.get(name), str) and len(text) in (16, 32):
            fields[name] = base64.b64encode(bytes.fromhex(text)).decode()
    return fields


def _span_of(span: trace_pb2.Span) -> Span:
    details = [pair for event in span.events if event.name == _DETAILS for pair in event.attributes]
    kept = [pair for pair in (*details, *span.attributes) if pair.key.startswith("gen_ai.")]
    if not any(pair.key.startswith(_OF_WORK) for pair in kept):
        kept = []  # A server's span may have only the conversation's id.
    has_failed = span.status.code == trace_pb2.Status.STATUS_CODE_ERROR
    is_served = span.kind == trace_pb2.Span.SPAN_KIND_SERVER
    return Span(
        trace=span.trace_id[:16].hex(),
        id=span.span_id[:8].hex(),
        parent=span.parent_span_id[:8].hex() if any(span.parent_span_id) else "",
        is_entry=is_served or span.flags & _REMOTE_PARENT == _REMOTE_PARENT,
        name=span.name[:200],
        start=span.start_time_unix_nano / 1e9,
        end=span.end_time_unix_nano / 1e9,
        attributes=_mapping(kept),
        error=(span.status.message[:2000] or "it failed") if has_failed else None,
        size=sum(pair.ByteSize() for pair in kept),
    )


def _mapping(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    match kind := value.WhichOneof("value"):
        case "array_value":
            return [_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _mapping(value.kvlist_value.values)
        case "bytes_value" | None:
            return None
    return getattr(value, kind)
