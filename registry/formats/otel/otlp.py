"""Decode one OTLP export request, of traces or of logs, in protobuf or in JSON."""

import base64
import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from ....layout import codec
from ....layout.values import MAX_DEPTH, as_dict, as_list
from ...errors import InputError
from ...wires import Json
from .spans import Span

Signal = Literal["traces", "logs"]
_HEX = re.compile(r"[0-9a-fA-F]*")
_SIGNALS = {"resourceSpans", "resourceLogs", "resourceMetrics", "resourceProfiles"}
_VALUES = {"stringValue", "boolValue", "intValue", "doubleValue", "bytesValue", "arrayValue", "kvlistValue"}


class Decoded(NamedTuple):
    spans: list[Span]
    """With the log records that are GenAI events of some span. Other log records are left out."""
    faults: list[str]
    """Why each of the spans that are left out could not be read."""


def decode(data: bytes, protobuf: Signal | None = None) -> Decoded:
    """Read JSON, which says what it holds, or the protobuf of a signal. Raise InputError if it is neither."""
    try:
        return read_document(_from_protobuf(data, protobuf) if protobuf else json.loads(data), is_request=True)
    except (ValueError, RecursionError) as error:
        raise InputError(f"It is not OTLP in JSON: {error}.") from error


def _from_protobuf(data: bytes, signal: Signal) -> Json:
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    try:  # these have the same bytes as the export requests
        return MessageToDict((TracesData if signal == "traces" else LogsData).FromString(data))
    except DecodeError as error:
        raise InputError(f"It is not OTLP {signal} in protobuf: {error}.") from error


def encode_answer(signal: Signal, faults: list[str], *, protobuf: bool) -> bytes:
    """Encode the answer to an export request."""
    from google.protobuf.json_format import MessageToJson, ParseDict
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    answer = ExportTraceServiceResponse() if signal == "traces" else ExportLogsServiceResponse()
    if faults:
        count = "rejectedSpans" if signal == "traces" else "rejectedLogRecords"
        ParseDict({"partialSuccess": {count: len(faults), "errorMessage": ascii(faults[0])[1:-1]}}, answer)
    return answer.SerializeToString() if protobuf else MessageToJson(answer, indent=None).encode()


def encode_status(message: str) -> bytes:
    """Encode an error as a `google.rpc.Status`. OTLP lets a server leave out the status's code."""
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTracePartialSuccess

    # Both types have their message as field 2, so the bytes are the same, and the install needs no further package.
    return ExportTracePartialSuccess(error_message=message.encode(errors="replace").decode()).SerializeToString()


def _from_tempo(document: Json) -> Json:
    """Give Grafana Tempo's export OTLP's names. The second version of Tempo's API nests the export under `trace`."""
    if not _SIGNALS.isdisjoint(document):
        return document
    trace = as_dict(document.get("trace")) or document
    name = next((name for name in ("resourceSpans", "batches") if name in trace), None)
    return {"resourceSpans": trace[name]} if name else document


def read_document(given: Any, *, is_request: bool = False) -> Decoded:
    """Read a request in its JSON form. OTLP has a receiver ignore unknown fields, even in a request with no others."""
    document = _from_tempo(as_dict(given))
    if given != {} and _SIGNALS.isdisjoint(document):
        is_misspelt = not {"resource_spans", "resource_logs"}.isdisjoint(document)
        if is_misspelt or not (is_request and document):
            raise InputError("It is not OTLP: it has no `resourceSpans`.").at("resourceSpans")
    decoded, seen = Decoded([], []), Counter[str]()
    for names in (("resourceSpans", "scopeSpans", "spans"), ("resourceLogs", "scopeLogs", "logRecords")):
        for order, (resource, scope, fields) in enumerate(_entries(document, *names)):
            try:
                if span := _span(fields) if names[2] == "spans" else _log_record(fields, order, seen):
                    span.resource, span.scope = resource, scope
                    decoded.spans.append(span)
            except (ValueError, TypeError, OverflowError) as error:
                decoded.faults.append(f"The span {str(fields.get('name', ''))[:80]!r} was left out: {error}.")
    return decoded


def _entries(document: Json, resources: str, scopes: str, entries: str) -> Iterator[tuple[Json, str, Json]]:
    for holder in _objects(document, resources):
        try:
            resource = _attributes(as_dict(holder.get("resource")).get("attributes"))
        except (ValueError, TypeError, OverflowError) as error:
            raise InputError(f"A resource's attributes cannot be read: {error}.").at(resources) from error
        # Grafana's download of a trace has the names that OTLP had before its scopes.
        for scoped in _objects(holder, scopes) or _objects(holder, scopes.replace("scope", "instrumentationLibrary")):
            scope = str(as_dict(scoped.get("scope") or scoped.get("instrumentationLibrary")).get("name", ""))
            yield from ((resource, scope, fields) for fields in _objects(scoped, entries))


def _objects(holder: Json, name: str) -> list[Json]:
    given = holder.get(name)
    if given is not None and not (isinstance(given, list) and all(isinstance(item, dict) for item in as_list(given))):  # pyright: ignore[reportUnknownArgumentType]
        raise InputError(f"It is not OTLP: `{name}` is not a list of objects.").at(name)
    return as_list(given)  # pyright: ignore[reportUnknownArgumentType]


def _id(fields: Json, name: str, size: int) -> str | None:
    """OTLP's JSON has ids in hex, and protobuf's own has them in base64. All zeros is none."""
    given = str(fields.get(name) or "")
    if not (len(given) == 2 * size and _HEX.fullmatch(given)):
        with suppress(ValueError):
            given = base64.b64decode(given, validate=True).hex()
    if len(given) not in (0, 2 * size) or not _HEX.fullmatch(given):
        raise ValueError(f"its {name} is not {2 * size} hex digits")
    return given.lower() if given.strip("0") else None


def _time(fields: Json, name: str) -> int:
    if not 0 <= (nanoseconds := int(fields.get(name) or 0)) < 2**64:
        raise ValueError(f"its {name} is out of range")
    return nanoseconds


def _span(fields: Json) -> Span:
    trace_id, span_id = _id(fields, "traceId", 16), _id(fields, "spanId", 8)
    if not (trace_id and span_id):
        raise ValueError("it needs a traceId and a spanId")
    status = as_dict(fields.get("status"))
    return Span(
        trace_id,
        span_id,
        key=span_id,
        parent_id=_id(fields, "parentSpanId", 8),
        name=str(fields.get("name") or ""),
        start=_time(fields, "startTimeUnixNano"),
        end=_time(fields, "endTimeUnixNano"),
        error=str(status.get("message") or "") if status.get("code") in (2, "STATUS_CODE_ERROR") else None,
        attributes=_attributes(fields.get("attributes")),
        dropped_attributes=int(fields.get("droppedAttributesCount") or 0),
        events=[_event(event, event.get("name")) for event in _objects(fields, "events")],
        links=[
            {"trace_id": _id(link, "traceId", 16), "span_id": _id(link, "spanId", 8)}
            for link in _objects(fields, "links")
        ],
    )


def _event(fields: Json, name: Any) -> Json:
    attributes = _attributes(fields.get("attributes"))
    time = _time(fields, "timeUnixNano") or _time(fields, "observedTimeUnixNano")
    return {"name": str(name or attributes.get("event.name") or ""), "time": time, "attributes": attributes}


def _log_record(fields: Json, order: int, seen: Counter[str]) -> Span | None:
    event = _event(fields, fields.get("eventName"))
    if not event["name"].startswith("gen_ai."):
        return None
    if not ((trace_id := _id(fields, "traceId", 16)) and (span_id := _id(fields, "spanId", 8))):
        return None
    event["body"] = _value(fields.get("body"), 0)
    # A record has no id, and a coarse clock gives all the messages of a prompt one time.
    seen[digest := hashlib.sha256(codec.dumps([span_id, event])).hexdigest()[:16]] += 1
    return Span(trace_id, span_id, f"{span_id}-{digest}-{seen[digest]}", events=[event | {"order": order}])


def _attributes(pairs: Any, depth: int = 0) -> Json:
    return {str(pair.get("key", "")): _value(pair.get("value"), depth) for pair in map(as_dict, as_list(pairs))}


def _value(given: Any, depth: int) -> Any:
    if depth > MAX_DEPTH // 2:
        raise ValueError("a value is nested too deeply")
    fields = as_dict(given)
    match next((item for item in fields.items() if item[0] in _VALUES and item[1] is not None), None):
        case ("stringValue", str() as value) | ("boolValue", bool() as value):
            return value
        case ("intValue", int() | str() as value):
            return int(value)
        case ("doubleValue" | "intValue", value):
            return float(value)
        case ("bytesValue", value):
            return base64.b64decode(value)
        case ("arrayValue", value):
            return [_value(item, depth + 1) for item in as_list(as_dict(value).get("values"))]
        case ("kvlistValue", value):
            return _attributes(as_dict(value).get("values"), depth + 1)
        case None if given in (None, fields):
            return None
        case _:
            raise ValueError(f"{str(given)[:60]} is not an OTLP value")
