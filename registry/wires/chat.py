"""Chat Completions, as OpenAI and the many servers that follow it speak it."""

import re
from collections.abc import Sequence
from typing import Any

from ...layout.values import as_dict, as_list
from ..records import ToolCall
from .chat_stream import ChatStream, merged_parts
from .errors import bad_response, error_text, raise_if_error
from .wire import (
    Json,
    Reply,
    Turn,
    Wire,
    calls_in,
    dicts,
    joined,
    logprobs_of,
    reply_of,
    sendable,
    text_of,
    text_or_none,
    without_nulls,
)

_GIVEN_UP = re.compile(
    r"(?i)^(error|abort|insufficient_system_resource|network_error)$"
    r"|malformed|unexpected_tool_call|too_many_tool_calls|function_call_filter|missing_thought_signature"
)
_FINISH_REASONS = {
    **dict.fromkeys(("stop", "end_turn", "eos", "eos_token", "stop_sequence", "refusal"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "model_length", "model_context_window_exceeded"), "length"),
    "repetition": "length",  # vLLM cut off a model that was repeating itself, before the token limit would have
    **dict.fromkeys(("tool_calls", "function_call", "tool_use"), "tool_calls"),
    **dict.fromkeys(
        ("content_filter", "safety", "recitation", "blocklist", "prohibited_content", "spii", "sensitive"),
        "content_filter",
    ),
}
_REASONING = ("reasoning_content", "reasoning")
_SENT_BACK = (*_REASONING, "reasoning_details", "extra_content", "thinking_blocks")
_READ_ELSEWHERE = {"role", "content", "tool_calls", *_REASONING}


class ChatWire(Wire):
    path = "/chat/completions"
    for_streams = {"stream": True, "stream_options": {"include_usage": True}}
    for_training = {"logprobs": True, "return_token_ids": True}

    def parameters(self, sampling: Json) -> Json:
        return dict(sampling)

    def prompt(self, turns: Sequence[Turn], tools: Sequence[Json]) -> Json:
        # Without tools no server needs its reasoning back, and some refuse it.
        messages = [_mended(_as_it_came(reply) if reply and tools else message) for message, reply, _ in turns]
        return {"messages": messages, "tools": list(tools)} if tools else {"messages": messages}

    def stream(self) -> ChatStream:
        return ChatStream()

    def read(self, body: Any) -> Reply:
        raise_if_error(response := as_dict(body))
        raise_if_error(choice := _choice(response))
        fields, given = as_dict(choice.get("message")), text_or_none(choice.get("finish_reason"))
        native = text_or_none(choice.get("native_finish_reason"))  # OpenRouter's word for what its provider said
        for said in (native, given):
            if said and _GIVEN_UP.search(said):
                raise bad_response(f"The server gave up on the reply (finish_reason {said!r}).")
        reason = "length" if native == "repetition" else given and finish_reason(given)
        has_reply = any(value for key, value in fields.items() if key != "role")
        if not (has_reply or (fields and reason) or reason in ("length", "content_filter")):
            raise bad_response(f"The response has no choices with a reply: {error_text(body)[:300]}")

        content, thinking, refusal = _content(fields.get("content"))
        extra = {key: value for key, value in fields.items() if key not in _READ_ELSEWHERE and _is_set(value)}
        if refusal or "refusal" in (given, native):
            extra.setdefault("refusal", refusal or True)
        entries = dicts(as_dict(choice.get("logprobs")).get("content"))
        return reply_of(
            response,
            reason,
            content=content,
            reasoning=next(filter(text_or_none, map(fields.get, _REASONING)), thinking or _details_text(fields)),
            tool_calls=[_tool_call(call, number) for number, call in enumerate(calls_in(fields))],
            token_ids=_token_ids(choice.get("token_ids") or choice.get("response_token_ids"))
            or _token_ids([entry.get("token_id") for entry in entries]),
            logprobs=logprobs_of(entries),
            extra=extra,
            prompt_token_ids=_token_ids(response.get("prompt_token_ids") or choice.get("prompt_token_ids")),
        )


def finish_reason(given: str) -> str:
    """Translate any server's word for why a reply ended. One that means none of ours is kept."""
    return _FINISH_REASONS.get(given.lower().partition(":")[0], given)  # `content_filter: SAFETY`


def as_completion(reply: Reply, model: str) -> Json:
    """A reply of any API as a chat completion, for code that knows no other. Unfinished tool calls are left out."""
    message, usage = reply.message, reply.usage
    completion: Json = {"id": "", "object": "chat.completion", "created": 0, "model": reply.model or model}
    if choice := _choice(reply.body):
        completion |= without_nulls(reply.body)
        fields = as_dict(choice.get("message"))
    else:
        fields = without_nulls({"reasoning_content": message.reasoning})
        if refusal := (message.extra or {}).get("refusal"):
            fields["refusal"] = text_or_none(refusal) or "The model refused."
        if usage and usage.input_tokens is not None and usage.output_tokens is not None:
            counts = {"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens}
            completion["usage"] = counts | {"total_tokens": sum(counts.values())}
    fields = fields | message.to_openai() | {"content": message.content}
    if reply.has_unfinished_calls or not message.tool_calls:
        fields.pop("tool_calls", None)
    if reply.has_unfinished_calls:  # verifiers would take an empty reply for an error, and leave it out of the mean
        fields["content"] = message.content or " "
    return completion | {"choices": [choice | {"index": 0, "message": fields, "finish_reason": reply.finish_reason}]}


def _choice(response: Json) -> Json:
    return as_dict(next(iter(as_list(response.get("choices"))), None))


def _as_it_came(reply: Reply) -> Json:
    """The reply's message with its reasoning, under the names that the server used. An empty text counts too."""
    given = as_dict(_choice(reply.body).get("message"))
    kept = {name: given[name] for name in _SENT_BACK if given.get(name) not in (None, [])}
    has_thinking = any(part.get("type") == "thinking" for part in dicts(given.get("content")))
    return reply.message.to_openai() | kept | ({"content": given["content"]} if has_thinking else {})


def _mended(message: Json) -> Json:
    if not (calls := calls_in(message)):
        return message
    return message | {
        "tool_calls": [
            call | {"function": sendable(call["function"])} if "function" in call else call for call in calls
        ]
    }


def _is_set(value: Any) -> bool:
    return value not in (None, [], "")


def _content(content: Any) -> tuple[Any, str, str]:
    """The content, and the thinking and the refusal that some servers give as parts of it."""
    if not (parts := merged_parts(as_list(content))):
        return str(content or ""), "", ""
    thinking = joined(text_of(part.get("thinking")) for part in parts if part.get("type") == "thinking")
    refusal = joined(part.get("refusal") for part in parts if part.get("type") == "refusal")
    rest = merged_parts([part for part in parts if part.get("type") not in ("thinking", "refusal")])
    is_text = all(part.get("type") == "text" for part in rest)
    return text_of(rest) if is_text else rest, thinking, refusal


def _details_text(fields: Json) -> str:
    return joined(part.get("text") or part.get("summary") for part in dicts(fields.get("reasoning_details")))


def _token_ids(value: Any) -> list[int] | None:
    ids = as_list(value)
    return ids if ids and all(type(token) is int for token in ids) else None


def _tool_call(fields: Json, number: int) -> ToolCall:
    function = as_dict(fields.get("function"))
    arguments = function.get("arguments", fields.get("arguments"))
    return ToolCall.model_validate(
        {
            **{key: value for key, value in fields.items() if key not in ("function", "index", "type", "extra")},
            "id": str(fields.get("id") or f"call_{number}"),
            "name": text_or_none(function.get("name") or fields.get("name")),
            "arguments": "" if arguments is None else arguments,
        }
    )
