"""Write a stored message of any provider in the form of OpenAI's Chat Completions. Reasoning is left out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from ...layout.values import as_dict, as_list
from .part_types import MessagePart, OtherPart, ToolCallPart, ToolResultPart
from .parts import ASSISTANT_ROLES, parts_of
from .tool_use import tool_uses

Json = dict[str, Any]

_MARKERS = ("cachePoint", "step-start")
_AUDIO_FORMATS = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mp3": "mp3", "audio/mpeg": "mp3"}


def openai_request_message(message: Json) -> Json:
    """Return a `Message.to_dict()` as one message of a request.

    Keys that only some servers know, such as `cache_control`, are kept, since the request may go to such a server.
    A message that would become several messages keeps its content as it came.
    """
    parts = parts_of(message, attachments=False)
    converted = openai_messages(message, parts, for_request=True)
    return converted[0] if len(converted) == 1 else {"role": message["role"], "content": message.get("content")}


def openai_conversation(messages: Sequence[Json]) -> list[list[Json]]:
    """Return `openai_messages` for each message of a conversation, with an id that ties each result to its call."""
    parts: list[list[MessagePart | None]] = [list(parts_of(message)) for message in messages]
    for number, use in enumerate(tool_uses(messages, repeats=True)):
        call_id = use.call.id or f"call_{number}"
        # The provider keeps the results of some of its own tools, and Chat Completions wants a result for each call.
        is_dangling = use.call.by_provider and use.result is None
        parts[use.message][use.part] = None if is_dangling else replace(use.call, id=call_id)
        if use.result:
            parts[use.result.message][use.result.part] = replace(use.result.value, call_id=call_id)
    return [openai_messages(message, list(filter(None, own))) for message, own in zip(messages, parts, strict=True)]


def openai_messages(message: Json, parts: Sequence[MessagePart], *, for_request: bool = False) -> list[Json]:
    """Return a message with these parts as one message or more: each tool result is a message of its own."""
    converted: list[Json] = []
    said = [part for part in parts if part.type != "reasoning"]
    for is_result, group in groupby(said, lambda part: part.type == "tool_result"):
        own = list(group)
        if is_result:
            converted += [_tool_message(part, for_request) for part in own if part.type == "tool_result"]
        else:
            converted.append(_message(message, own, for_request, is_whole=len(own) == len(parts)))
    return converted or [_message(message, [], for_request, is_whole=False)]


def _message(message: Json, parts: Sequence[MessagePart], for_request: bool, *, is_whole: bool) -> Json:
    role = "assistant" if message["role"] in ASSISTANT_ROLES else message["role"]
    calls = [_tool_call(part) for part in parts if part.type == "tool_call"]
    refusal = "\n".join(part.text for part in parts if part.type == "refusal" and part.text)
    blocks = list(_blocks(parts, for_request))
    stored = message.get("content")
    was_openai = is_whole and all(map(_is_openai_item, as_list(stored)))
    content = blocks if blocks and was_openai and as_list(stored) else _shortest(blocks)
    if not content and stored != "" and (calls or refusal):
        content = None
    fields: Json = {"role": role, "content": content}
    if calls:
        fields["tool_calls"] = calls
    if refusal and not for_request:
        fields["refusal"] = refusal
    return fields | {key: message[key] for key in ("tool_call_id", "name") if key in message}


def _is_openai_item(item: Any) -> bool:
    return isinstance(item, str) or as_dict(item).get("type") in ("text", "image_url")


def _tool_message(result: ToolResultPart, for_request: bool) -> Json:
    has_file = any(part.type == "image" or (part.type == "other" and part.source) for part in result.parts)
    if for_request and result.raw is None:
        content = "" if result.content is None else result.content
    else:
        content = list(_blocks(result.parts, for_request)) if has_file else result.text
    return {"role": "tool", "content": content} | ({"tool_call_id": result.call_id} if result.call_id else {})


def _shortest(blocks: list[Any]) -> Any:
    is_text = all(as_dict(block).keys() == {"type", "text"} for block in blocks)
    return "\n".join(block["text"] for block in blocks) if is_text else blocks


def _blocks(parts: Sequence[MessagePart], for_request: bool) -> Iterator[Any]:
    for part in parts:
        stored_type = as_dict(part.raw).get("type")
        if part.type == "text":
            is_kept = for_request and stored_type == "text" and "text" in part.raw
            yield part.raw if is_kept else {"type": "text", "text": part.text}
        elif part.type == "image":
            if part.url is None or (for_request and (stored_type == "image_url" or "cache_control" in part.raw)):
                yield part.raw
            else:
                detail = {"detail": part.detail} if part.detail else {}
                yield {"type": "image_url", "image_url": {"url": part.url} | detail}
        elif part.type == "refusal" and for_request and part.text:
            yield {"type": "refusal", "refusal": part.text}
        elif part.type == "other" and part.kind not in _MARKERS:
            yield part.raw if for_request else _other_block(part)


def _other_block(part: OtherPart) -> Any:
    if part.kind in ("file", "input_audio") and part.kind in as_dict(part.raw):
        return part.raw
    if not (url := part.url or "").startswith("data:"):
        return {"type": "text", "text": part.to_text()}
    if audio_format := _AUDIO_FORMATS.get(part.media_type or ""):
        return {"type": "input_audio", "input_audio": {"data": url.partition(",")[2], "format": audio_format}}
    return {"type": "file", "file": {"file_data": url}}


def _tool_call(call: ToolCallPart) -> Json:
    extra = as_dict(as_dict(call.raw).get("extra"))
    if extra.get("type") == "custom":
        return extra | {"id": call.id}
    function = {"name": call.name, "arguments": call.arguments or "{}"}
    return extra | {"id": call.id, "type": "function", "function": function}
