"""LangChain's messages and results, as LangSmith and OpenInference serialise them."""

from typing import Any

from ....layout.values import as_dict, as_list, as_text
from ...records import Message, Usage
from ...wires import Json, Request
from ...wires.requests import chat_message, tool_result
from ...wires.wire import dicts, joined
from .exchange import Exchange, reason_of

_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool", "function": "tool"}
_REASONING = ("reasoning", "thinking")
_CALLS = ("tool_use", "tool_call", "function_call")


def read_exchange(asked: Json, answer: Json) -> Exchange:
    prompt = [fields for item in _first_batch(asked.get("messages")) if (fields := message_fields(item))]
    messages = list(map(_message, prompt)) or [
        Message.user(text) for text in as_list(asked.get("prompts")) if as_text(text)
    ]
    if not (generations := dicts(_first_batch(answer.get("generations")))):
        return Exchange(request=Request(messages=messages))
    replies = [
        message_fields(each.get("message")) or {"type": "ai", "content": each.get("text")} for each in generations
    ]
    output = as_dict(answer.get("llm_output"))
    about = output | as_dict(generations[0].get("generation_info")) | as_dict(replies[0].get("response_metadata"))
    return Exchange(
        list(map(_message, replies)),
        reason_of(about.get("finish_reason") or about.get("stop_reason")),
        usage_in(replies[0]) or Usage.reported(output.get("token_usage")),
        as_text(about.get("model_name") or about.get("model")),
        as_text(about.get("id")),
        Request(messages=messages),
    )


def _first_batch(given: Any) -> list[Any]:
    """LangChain nests a call's messages in a list of calls, which has only that call."""
    items = as_list(given)
    return as_list(items[0]) or items if items else []


def message_fields(given: Any) -> Json:
    """Return the fields of a serialised message, or nothing if the value is no such message."""
    fields = as_dict(given)
    fields = as_dict(fields.get("kwargs") or fields.get("data")) or fields
    kind = str(fields.get("type")).lower().removesuffix("messagechunk")
    return fields | {"type": kind} if "content" in fields and (kind in _ROLES or kind == "chat") else {}


def usage_in(fields: Json) -> Usage | None:
    """Read `usage_metadata`, where a tier other than the default prefixes the names of the details."""
    usage = dict(as_dict(fields.get("usage_metadata")))
    for side in ("input_token_details", "output_token_details"):
        details = as_dict(usage.get(side))
        for tier in ("priority", "flex"):
            if tier in details:
                usage["service_tier"] = tier
                usage[side] = {name.removeprefix(f"{tier}_"): count for name, count in details.items()}
    lifetimes = as_dict(usage.get("input_token_details"))
    if lifetimes.get("ephemeral_5m_input_tokens") or lifetimes.get("ephemeral_1h_input_tokens"):
        usage["cache_creation"] = lifetimes
    return Usage.reported(usage)


def _message(fields: Json) -> Message:
    role, content = _ROLES.get(fields["type"], fields.get("role")), fields["content"]
    if role == "tool":
        result = tool_result(fields.get("tool_call_id"), content, is_error=fields.get("status") == "error")
        result.name = as_text(fields.get("name"))
        return result
    reasoning = as_dict(fields.get("additional_kwargs")).get("reasoning_content")
    if blocks := [
        {"type": "text", "text": item} if isinstance(item, str) else as_dict(item) for item in as_list(content)
    ]:
        thoughts = [block for block in blocks if block.get("type") in _REASONING]
        texts = [block.get(block["type"]) for block in thoughts]
        texts += [part.get("text") for block in thoughts for part in dicts(block.get("summary"))]
        reasoning = joined(texts, "\n\n") or reasoning
        content = [block for block in blocks if block.get("type") not in _REASONING + _CALLS]
    given = dicts(fields.get("tool_calls")) + dicts(fields.get("invalid_tool_calls"))
    calls = [{"id": call.get("id"), "name": call.get("name"), "arguments": call.get("args")} for call in given]
    named = {"role": role, "name": fields.get("name"), "reasoning": reasoning, "tool_calls": calls}
    return chat_message(named | {"content": content or (None if calls else "")})
