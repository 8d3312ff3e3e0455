"""Read the response that another program got, as far as it read it."""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ...layout.values import as_dict, as_list
from ..records import Message, Usage
from .endpoints import Endpoint, response_in_api
from .errors import ModelError, bad_response
from .events import event_data_in, event_of
from .requests import with_other_items
from .wire import Json, Stream, Wire, dicts, parsed_object, text_or_none, usage_in

_GOES_ON = ("queued", "in_progress", "pause_turn", "server_timeout")


@dataclass
class Answer:
    replies: list[Message] = field(default_factory=list[Message])
    """More than one if the model was asked for several choices."""
    finish_reason: str | None = None
    usage: Usage | None = None
    served_model: str | None = None
    response_id: str | None = None


def read_body(wire: Wire, body: Any) -> Answer:
    """Read a response with all its choices. Raises ModelError."""
    fields = as_dict(body)
    # The program goes on with such a turn itself, so it is no failure.
    if goes_on := next((fields[name] for name in ("status", "stop_reason") if fields.get(name) in _GOES_ON), None):
        body = fields | {"status": "completed", "stop_reason": "end_turn"}
    first = wire.read(body)
    replies = [with_other_items(first.message, fields.get("output") or fields.get("content"))]
    for choice in as_list(fields.get("choices"))[1:]:
        with suppress(ModelError):
            replies.append(wire.read(fields | {"choices": [choice]}).message)
    if goes_on and not (fields.get("output") or fields.get("content")):
        replies = []
    return Answer(replies, goes_on or first.finish_reason, first.usage, first.model, text_or_none(fields.get("id")))


def read_received(wire: Wire, endpoint: Endpoint, data: bytes) -> tuple[Answer, ModelError | None, bool]:
    """Read a body or a stream. Return the answer, any fault in it, and whether it merely stops short."""
    if data.lstrip().removeprefix(b"\xef\xbb\xbf").startswith((b"{", b"[")):
        try:
            body = json.loads(data)
        except (ValueError, RecursionError):
            return Answer(), bad_response("The response is not JSON."), True
        return _read(wire, response_in_api(endpoint, as_dict(body)) or body)
    streams, fault = defaultdict[str, Stream](wire.stream), None
    try:
        for text in event_data_in(data):
            event = response_in_api(endpoint, event_of(text), is_event=True)
            for choice in dicts(event.get("choices")) or [None]:
                streams[str(as_dict(choice).get("index") or 0)].add(event | {"choices": [choice]} if choice else event)
        first, *others = (streams[index].whole() for index in sorted({"0", *streams}))
    except ModelError as error:
        fault = error
    except (ValueError, RecursionError):
        fault = bad_response("An event of the stream is not JSON.")
    else:
        choices = [choice for body in (first, *others) for choice in as_list(body.get("choices"))]
        usage = next((body["usage"] for body in (first, *others) if body.get("usage")), None)
        return _read(wire, first | {"usage": usage} | ({"choices": choices} if choices else {}))
    return _unfinished(wire, streams["0"].so_far()), fault, fault.kind == "BadResponse"


def response_id_in(data: bytes) -> str | None:
    """Find the id in a body of the Responses API, or in the first event of its stream."""
    first = parsed_object(data) or as_dict(parsed_object(next(event_data_in(data), None))).get("response")
    return text_or_none(as_dict(first).get("id"))


def _read(wire: Wire, body: Any) -> tuple[Answer, ModelError | None, bool]:
    try:
        return read_body(wire, body), None, False
    except ModelError as error:  # it may have been paid for all the same
        fields = as_dict(body)
        return Answer(usage=usage_in(fields), served_model=text_or_none(fields.get("model"))), error, False


def note_bill_of_body(error: ModelError, body: Any) -> None:
    """Tell an error what was billed for the response that it rejects."""
    fields = as_dict(body)
    messages = [as_dict(choice.get("message")) for choice in dicts(fields.get("choices"))]
    has_output = any(holder.get(name) for holder in (fields, *messages) for name in ("content", "output", "tool_calls"))
    error.usage = usage_in(fields) or (Usage() if has_output else None)
    error.served_model = text_or_none(fields.get("model"))


def note_bill_of_stream(error: ModelError, wire: Wire, stream: Stream) -> None:
    """Tell an error that its stream was billed, for an unknown amount, if the model had begun to write."""
    answer = _unfinished(wire, stream.so_far())
    if answer.replies:
        error.usage, error.served_model = answer.usage or Usage(), answer.served_model


def _unfinished(wire: Wire, body: Json) -> Answer:
    """Keep what the model had written. How much more it wrote, and was paid for, is unknown."""
    try:
        answer = read_body(wire, body)
    except ModelError:
        answer = Answer(usage=Usage.reported(body.get("usage")))
    answer.finish_reason = None
    if usage := answer.usage:
        usage.output_tokens = usage.reasoning_tokens = usage.cost = usage.charges = None
    return answer
