"""OpenTelemetry's GenAI conventions, in each form that they have had.

Messages are now `gen_ai.input.messages` and `gen_ai.output.messages`, made of parts, on the span or on one event.
Before that each was an event of its own, and at first they were under `gen_ai.prompt` and `gen_ai.completion`.
"""

import base64
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from ....layout.values import as_dict, as_list, as_text
from ...records import Message
from ...wires import Json, Request
from ...wires.requests import chat_message, image_part, tool_result
from ...wires.wire import dicts, joined, parts_of
from .exchange import Exchange, definition_of, one_turn, reason_of, usage_in
from .spans import Span, parsed, unflattened


def _usage_names(*names: str) -> tuple[str, ...]:
    return tuple(f"{prefix}.usage.{name}" for name in names for prefix in ("gen_ai", "llm"))


_USAGE = {
    "prompt_tokens": _usage_names("input_tokens", "prompt_tokens"),
    "completion_tokens": _usage_names("output_tokens", "completion_tokens"),
    "total_tokens": _usage_names("total_tokens"),
    "cached_input_tokens": _usage_names(
        *("cache_read.input_tokens", "cache_read_input_tokens", "cache_read_tokens", "details.cache_read_tokens"),
        *("input_tokens.cached", "cached_tokens", "cached_input_tokens", "input_tokens_details.cached_tokens"),
    ),
    "cache_write_tokens": _usage_names(
        *("cache_write.input_tokens", "cache_write_input_tokens", "cache_write_tokens", "details.cache_write_tokens"),
        *("cache_creation.input_tokens", "cache_creation_input_tokens", "cache_creation_tokens"),
        "input_tokens.cache_write",
    ),
    "reasoning_tokens": _usage_names(
        "reasoning.output_tokens", "reasoning_tokens", "details.reasoning_tokens", "output_tokens.reasoning"
    ),
    "cost": _usage_names("cost"),
    "service_tier": ("openai.response.service_tier", "gen_ai.openai.response.service_tier"),
}
_SETTING = "gen_ai.request."
_FOLLOWS = ("gen_ai.request.previous_response.id", "gen_ai.request.previous_response_id")
_NOT_SETTINGS = {"gen_ai.request.model", "gen_ai.request.stream", *_FOLLOWS}
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|developer|user|assistant|tool)\.message")
_DETAIL_EVENTS = ("gen_ai.client.inference.operation.details", "gen_ai.content.prompt", "gen_ai.content.completion")


def with_details(span: Span) -> Span:
    """Give a span the attributes that were sent on an event in their place."""
    for event in span.events:
        if event["name"] in _DETAIL_EVENTS:
            span = replace(span, attributes=as_dict(event.get("body")) | event["attributes"] | span.attributes)
    return span


def read_exchange(span: Span) -> Exchange:
    events = list(_message_events(span))
    given = _listed(span, "gen_ai.input.messages", "gen_ai.prompt")
    given = given or [body for name, body in events if name != "gen_ai.choice" and body.keys() != {"role"}]
    instructions = parsed(span.get("gen_ai.system_instructions"))
    if (
        instructions
        and (given or not span.get("gen_ai.input.messages"))
        and not (given and given[0].get("role") == "system")
    ):
        given.insert(0, {"role": "system", "parts": instructions})
    choices = _listed(span, "gen_ai.output.messages", "gen_ai.completion")
    choices = choices or [
        as_dict(parsed(body.get("message"))) | body for name, body in events if name == "gen_ai.choice"
    ]
    choices = [{"role": "assistant"} | choice for choice in choices]
    replies = [message for choice in choices for message in _messages(choice) if _says_something(message)]
    reasons = parsed(span.get("gen_ai.response.finish_reasons", "gen_ai.response.finish_reason"))
    reasons = [*(as_list(reasons) or [reasons]), *(choice.get("finish_reason") for choice in choices)]
    settings = {name: value for name, value in span.attributes.items() if name not in _NOT_SETTINGS}
    request = Request(
        span.text("gen_ai.request.model"),
        one_turn([message for fields in given for message in _messages(fields)]),
        _tools(span),
        {name.removeprefix(_SETTING): value for name, value in settings.items() if name.startswith(_SETTING)},
        span.text(*_FOLLOWS),
    )
    return Exchange(
        replies if span.get("gen_ai.request.choice.count") not in (None, 1) else one_turn(replies),
        next(filter(None, map(reason_of, [*reasons, span.get("anthropic.message.stop_reason")])), None),
        usage_in(span, _USAGE),
        span.text("gen_ai.response.model"),
        span.text("gen_ai.response.id"),
        request,
    )


def _says_something(message: Message) -> bool:
    return message.content is not None or bool(message.tool_calls or message.reasoning or message.extra)


def _listed(span: Span, name: str, old_name: str) -> list[Json]:
    return listed(span.get(name, old_name)) or dicts(unflattened(span.attributes, old_name))


def listed(value: Any) -> list[Json]:
    """Return the messages in an attribute's value, or none if the value has another form."""
    given = parsed(value)
    given = next((given[name] for name in ("messages", "message") if name in as_dict(given)), given)
    if "role" in as_dict(given):
        return [given]
    messages = dicts(given)
    return messages if all({"role", "parts", "content"} & message.keys() for message in messages) else []


def plain_message(role: str, content: Any) -> Message:
    return chat_message({"role": role, "content": content})


def _message_events(span: Span) -> Iterator[tuple[str, Json]]:
    for event in span.events:
        if (found := _MESSAGE_EVENT.fullmatch(event["name"])) or event["name"] == "gen_ai.choice":
            attributes = event["attributes"]
            body = as_dict(parsed(event.get("body") or attributes.get("gen_ai.event.content")))
            body = body or {name: value for name, value in attributes.items() if "." not in name}
            if "message" in body and not as_dict(parsed(body["message"])):
                body = body | {"content": body["message"]}
            yield event["name"], ({"role": found[1]} if found else {}) | body


def _tools(span: Span) -> list[Json]:
    tools = dicts(parsed(span.get("gen_ai.tool.definitions")))
    for function in dicts(unflattened(span.attributes, "llm.request.functions")):
        tools.append({name: parsed(value) for name, value in function.items()})
    return list(map(definition_of, tools))


def _messages(fields: Json) -> Iterator[Message]:
    """Read one message. One with the results of several tools gives a message for each."""
    named = {name: fields.get(name) for name in ("role", "name", "refusal")}
    if "parts" not in fields:
        content = fields.get("content")
        if (parts := dicts(parsed(content))) and all(part.get("type") in ("text", "image_url") for part in parts):
            content = parts
        call_id = fields.get("tool_call_id") or (fields.get("role") == "tool" and fields.get("id"))
        calls = parsed(fields.get("tool_calls"))
        yield chat_message(named | {"content": content, "tool_calls": calls, "tool_call_id": call_id})
        return
    parts = parts_of([fields["parts"]] if as_dict(fields["parts"]) else fields["parts"])
    for is_result, group in groupby(parts, lambda part: part.get("type") == "tool_call_response"):
        if is_result:
            for part in group:
                result = part.get("response", part.get("result"))
                yield tool_result(part.get("id"), result, is_error=part.get("is_error"))
            continue
        kinds: dict[str, list[Json]] = {"reasoning": [], "thinking": [], "tool_call": [], "content": []}
        for part in group:
            kinds.get(str(part.get("type")), kinds["content"]).append(part)
        reasoning = joined((part.get("content") for part in kinds["reasoning"] + kinds["thinking"]), "\n\n")
        content = list(map(_part, kinds["content"])) or None
        yield chat_message(named | {"content": content, "reasoning": reasoning, "tool_calls": kinds["tool_call"]})


def _part(part: Json) -> Json:
    kind, content = str(part.get("type", "text")), part.get("content")
    media_type = as_text(part.get("mime_type")) or ""
    is_image = part.get("modality") == "image" or media_type.startswith("image/")
    if kind == "text" and isinstance(content, str):
        return {"type": "text", "text": content}
    if kind == "uri" and is_image:
        return image_part(part.get("uri"))
    if kind == "blob" and is_image and media_type:
        data: Any = base64.b64encode(content).decode() if isinstance(content, bytes) else content
        return image_part(f"data:{media_type};base64,{data}")
    return part | {"type": kind}
