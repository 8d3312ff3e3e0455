"""Read a request that another program made, on any of the three APIs. Any field may be missing or malformed."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from ...layout import codec
from ...layout.values import as_dict, as_list, plain
from ..records import Message, ToolCall
from .anthropic import AnthropicWire
from .responses import ResponsesWire
from .wire import Api, Json, calls_in, dicts, parts_of, text_or_none, without_nulls

_NOT_SETTINGS = frozenset(
    {"model", "messages", "input", "system", "instructions", "tools", "previous_response_id", "conversation"}
    | {"stream", "stream_options", "thread", "fallback_credit_token"}
)
_IN_MESSAGE = frozenset({"message", "reasoning", "function_call", "text", "thinking", "redacted_thinking", "tool_use"})


@dataclass
class Request:
    """What a model was asked, in Chat Completions' form."""

    model: str | None = None
    messages: list[Message] = field(default_factory=list[Message])
    tools: list[Json] = field(default_factory=list[Json])
    settings: Json = field(default_factory=dict[str, Any])
    follows: str | None = None
    """The response or the conversation that the provider keeps, and puts before these messages."""


def read_request(api: Api, body: Json) -> Request:
    opening = body.get("system") or body.get("instructions")
    messages = [Message(role="system", content=content_of(opening))] if opening else []
    messages += _READERS[api](body)
    conversation = body.get("conversation")
    previous = body.get("previous_response_id") or as_dict(body.get("thread")).get("previous_message_id")
    return Request(
        text_or_none(body.get("model")),
        messages,
        [tool_definition(tool) for tool in dicts(body.get("tools"))],
        settings_of(body),
        text_or_none(previous or as_dict(conversation).get("id") or conversation),
    )


def settings_of(body: Json) -> Json:
    return {name: value for name, value in body.items() if name not in _NOT_SETTINGS and value is not None}


def tool_definition(tool: Json) -> Json:
    """Nest a function as Chat Completions does. A tool that the provider runs stays as it came."""
    if "function" in tool or not (tool.get("type", "function") == "function" or "input_schema" in tool):
        return tool
    function = {name: value for name, value in tool.items() if name not in ("type", "input_schema", "cache_control")}
    return {"type": "function", "function": without_nulls(function | _named("parameters", tool.get("input_schema")))}


def _named(name: str, value: Any) -> Json:
    return {name: value} if value else {}


def content_of(given: Any) -> str | list[Any] | None:
    """Give text as text, and images as `image_url` parts. Any other value becomes its JSON."""
    if given is None or isinstance(given, str):
        return given
    if not (items := as_list(given)) or not all(isinstance(as_dict(item).get("type"), str) for item in items):
        return codec.dumps(plain(given)).decode()
    parts = list(map(_part, items))
    return parts[0]["text"] if len(parts) == 1 and parts[0].keys() == {"type", "text"} else parts


def image_part(url: Any, detail: Any = None) -> Json:
    return {"type": "image_url", "image_url": {"url": url} | _named("detail", detail != "auto" and detail)}


def _part(part: Json) -> Json:
    kind, source = part["type"], as_dict(part.get("source"))
    if kind in ("text", "input_text", "output_text") and isinstance(part.get("text"), str):
        return {"type": "text", "text": part["text"]}
    if kind in ("input_image", "computer_screenshot") and part.get("image_url"):
        return image_part(part["image_url"], part.get("detail"))
    if kind == "image" and source.get("type") in ("base64", "url"):
        return image_part(source.get("url") or f"data:{source.get('media_type')};base64,{source.get('data')}")
    # A cache mark moves on with each turn, and changes nothing that the model sees.
    return {name: value for name, value in part.items() if name != "cache_control" and value is not None}


def chat_message(fields: Json) -> Message:
    """Read one message of Chat Completions. Keys that it does not know go to `extra`."""
    texts = {name: text_or_none(fields.get(name)) for name in ("tool_call_id", "name")}
    known = {"role", "content", "tool_calls", "reasoning", "reasoning_content", "parsed", "cache_control", *texts}
    return Message(
        role=text_or_none(fields.get("role")) or "user",
        content=content_of(fields.get("content")),
        reasoning=text_or_none(fields.get("reasoning_content") or fields.get("reasoning")),
        tool_calls=[tool_call(as_dict(call.get("function")) | call) for call in calls_in(fields)] or None,
        extra={name: value for name, value in fields.items() if name not in known and value} or None,
        tool_call_id=texts["tool_call_id"],
        name=texts["name"],
    )


def tool_call(fields: Json) -> ToolCall:
    names = {name: text_or_none(fields.get(name)) for name in ("id", "name")}
    return ToolCall.model_validate(names | {"arguments": fields.get("arguments")})


def tool_result(call_id: Any, content: Any, *, is_error: object = False) -> Message:
    extra = {"is_error": True} if is_error else None
    return Message(role="tool", tool_call_id=text_or_none(call_id), content=content_of(content), extra=extra)


def with_other_items(message: Message, items: Any) -> Message:
    """Keep in `extra` what a reply holds beside text, reasoning and function calls, such as a search or a click."""
    if others := [without_nulls(item) for item in dicts(items) if str(item.get("type", "message")) not in _IN_MESSAGE]:
        message.extra = (message.extra or {}) | {"items": others}
    return message


def _chat(body: Json) -> Iterable[Message]:
    return map(chat_message, dicts(body.get("messages")))


def _responses(body: Json) -> Iterator[Message]:
    given = body.get("input")
    items = [{"role": "user", "content": given}] if isinstance(given, str) else dicts(given)
    for is_models, group in groupby(items, _is_models_item):
        if is_models:
            output = [{"type": "message"} | without_nulls(item) for item in group]
            yield with_other_items(
                _shown(ResponsesWire().read({"status": "completed", "output": output}).message), output
            )
            continue
        for item in group:
            if item.get("role"):
                yield Message(role=str(item["role"]), content=content_of(item.get("content")))
            else:
                result = item.get("output", [item])
                yield tool_result(item.get("call_id"), [result] if "type" in as_dict(result) else result)


def _is_models_item(item: Json) -> bool:
    role = item.get("role")
    return role == "assistant" if role else not str(item.get("type")).endswith(("_output", "_response"))


def _anthropic(body: Json) -> Iterator[Message]:
    for message in dicts(body.get("messages")):
        role, blocks = str(message.get("role")), parts_of(message.get("content"))
        if role == "assistant":
            reply = AnthropicWire().read({"content": blocks, "stop_reason": "end_turn"})
            yield with_other_items(_shown(reply.message), blocks)
            continue
        for is_result, group in groupby(blocks, lambda block: block.get("type") == "tool_result"):
            if is_result:
                for block in group:
                    yield tool_result(block.get("tool_use_id"), block.get("content"), is_error=block.get("is_error"))
            else:
                yield Message(role=role, content=content_of(list(group)))


def _shown(message: Message) -> Message:
    message.sampled = None
    return message


_READERS: dict[Api, Callable[[Json], Iterable[Message]]] = {
    "chat": _chat,
    "responses": _responses,
    "anthropic": _anthropic,
}
