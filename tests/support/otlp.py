"""Spans in OTLP's JSON form, and the samples that real instrumentations sent."""

import gzip
import json

from . import PROJECT

SAMPLES = PROJECT / "tests" / "otel" / "samples"
PLAIN_SECRET = "open-sesame"
"""Too short and too plain for any rule to know as a secret."""
COMMAND_LINES = {
    "process.command_args": ["agent", "-k", PLAIN_SECRET],
    "process.command_line": f"agent -k {PLAIN_SECRET}",
    "process.title": f"agent -k {PLAIN_SECRET}",
    "process.environment_variable.DOOR": PLAIN_SECRET,
    "container.command_args": ["-k", PLAIN_SECRET],
}
HEADERS = {
    "ai.request.headers.x-portkey-virtual-key": PLAIN_SECRET,
    "llm.invocation_parameters": json.dumps({"extra_headers": {"x-api-key": PLAIN_SECRET}}),
    "input.value": json.dumps({"model": "m", "extra_headers": {"Authorization": PLAIN_SECRET}}),
}
START = 1_750_000_000


def value(given):
    if isinstance(given, list):
        return {"arrayValue": {"values": list(map(value, given))}}
    if isinstance(given, dict):
        return {"kvlistValue": {"values": attributes(given)}}
    kind = {bool: "boolValue", int: "intValue", float: "doubleValue", str: "stringValue"}[type(given)]
    return {kind: str(given) if kind == "intValue" else given}


def attributes(given):
    return [{"key": name, "value": value(item)} for name, item in given.items() if item is not None]


def span(number, parent=None, given=(), *, trace=1, name="step", **fields):
    """It starts `number` seconds into its trace."""
    start = (START + 100 * trace + number) * 10**9
    ids = {"traceId": f"{trace:032x}", "spanId": f"{number:016x}", "parentSpanId": f"{parent:016x}" if parent else ""}
    times = {"startTimeUnixNano": str(start), "endTimeUnixNano": str(start + 5 * 10**8)}
    return ids | times | {"name": name, "attributes": attributes(dict(given))} | fields


def said(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def chat(*texts, model="m", tokens=(10, 2)):
    """The attributes of a call. The texts are the user's and the model's in turn, and the last is the reply."""
    messages = [said(("user", "assistant")[at % 2], text) for at, text in enumerate(texts)]
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": model,
        "gen_ai.input.messages": json.dumps(messages[:-1]) if texts else None,
        "gen_ai.output.messages": json.dumps(messages[-1:]) if texts else None,
        "gen_ai.usage.input_tokens": tokens and tokens[0],
        "gen_ai.usage.output_tokens": tokens and tokens[1],
    }


def episode(trace=1, task="t", reward=1.0, model="m"):
    """The spans of two calls, and last their root."""
    return [
        span(2, 1, chat(task, "a", model=model), trace=trace),
        span(3, 1, chat(task, "a", "b", "c", model=model), trace=trace),
        span(1, None, {"runreg.task": task, "runreg.reward": reward}, trace=trace),
    ]


def request(spans, resource=()):
    described = {"attributes": attributes({"service.name": "agent"} | dict(resource))}
    return {"resourceSpans": [{"resource": described, "scopeSpans": [{"spans": list(spans)}]}]}


def with_unknown_fields(given):
    """Put a field of some later version of OTLP first in every object."""
    if isinstance(given, dict):
        return {"future": {"a": [1]}} | {name: with_unknown_fields(item) for name, item in given.items()}
    return list(map(with_unknown_fields, given)) if isinstance(given, list) else given


def write_lines(path, *requests):
    path.write_text("".join(f"{json.dumps(each, ensure_ascii=False)}\n" for each in requests))
    return path


def sent_by(name):
    """The protobuf requests of a sample, in the order of their sending."""
    data, requests = gzip.decompress((SAMPLES / f"{name}.pb.gz").read_bytes()), []
    while data:
        size = int.from_bytes(data[:4])
        requests.append(data[4 : 4 + size])
        data = data[4 + size :]
    return requests
