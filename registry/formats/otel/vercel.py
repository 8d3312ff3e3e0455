"""The Vercel AI SDK's `ai.*` attributes."""

from collections.abc import Iterator
from typing import Any

from ....layout.values import as_dict, as_list, as_text
from ...records import Message, Usage
from ...wires import Json, Request
from ...wires.requests import chat_message, image_part, tool_result
from ...wires.wire import dicts, joined, parts_of
from .exchange import Exchange, definition_of, reason_of, usage_in
from .spans import Span, parsed

_USAGE = {
    "prompt_tokens": ("ai.usage.inputTokens", "ai.usage.promptTokens"),
    "completion_tokens": ("ai.usage.outputTokens", "ai.usage.completionTokens"),
    "total_tokens": ("ai.usage.totalTokens",),
    "cached_input_tokens": ("ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens"),
    "cache_write_tokens": ("ai.usage.inputTokenDetails.cacheWriteTokens",),
    "reasoning_tokens": ("ai.usage.outputTokenDetails.reasoningTokens", "ai.usage.reasoningTokens"),
}


def operation(span: Span) -> str | None:
    """Name what a span does, in the words of the GenAI conventions."""
    if (name := span.text("ai.operationId")) is None:
        return None
    if name.endswith((".doGenerate", ".doStream")):
        return "chat"
    return "tool" if name == "ai.toolCall" else "embedding" if name.startswith(("ai.embed", "ai.rerank")) else "chain"


def read_exchange(span: Span) -> Exchange:
    request = Request(
        span.text("ai.model.id"),
        [message for fields in dicts(parsed(span.get("ai.prompt.messages"))) for message in _messages(fields)],
        [definition_of(tool) for tool in dicts(list(map(parsed, as_list(span.get("ai.prompt.tools")))))],
    )
    reply = {
        "content": span.get("ai.response.text", "ai.response.object"),
        "reasoning": span.get("ai.response.reasoning"),
        "tool_calls": list(map(_call, dicts(parsed(span.get("ai.response.toolCalls"))))),
    }
    # Up to version 5 of the SDK, Anthropic's input count leaves out the cache. The provider's own usage has it all.
    anthropic = as_dict(as_dict(parsed(span.get("ai.response.providerMetadata"))).get("anthropic"))
    own_usage = Usage.reported(anthropic.get("usage")) if operation(span) == "chat" else None
    return Exchange(
        [chat_message(reply | {"role": "assistant"})] if any(reply.values()) else [],
        reason_of(span.get("ai.response.finishReason")),
        own_usage or usage_in(span, _USAGE),
        span.text("ai.response.model"),
        span.text("ai.response.id"),
        request,
    )


def _call(part: Json) -> Json:
    return {
        "id": part.get("toolCallId"),
        "name": part.get("toolName"),
        "arguments": part.get("input", part.get("args")),
    }


def _messages(fields: Json) -> Iterator[Message]:
    kinds: dict[str, list[Json]] = {"reasoning": [], "tool-call": [], "tool-result": [], "content": []}
    for part in parts_of(fields.get("content")):
        kinds.get(str(part.get("type")), kinds["content"]).append(part)
    if fields.get("role") != "tool":
        reasoning = joined((part.get("text") for part in kinds["reasoning"]), "\n\n")
        content, calls = list(map(_part, kinds["content"])) or None, list(map(_call, kinds["tool-call"]))
        yield chat_message(
            {"role": fields.get("role"), "content": content, "reasoning": reasoning, "tool_calls": calls}
        )
    for part in kinds["tool-result"]:
        output = as_dict(part.get("output"))
        result: Any = output.get("value", output or part.get("result"))
        yield tool_result(part.get("toolCallId"), result, is_error=str(output.get("type")).startswith("error"))


def _part(part: Json) -> Json:
    media_type = as_text(part.get("mediaType")) or ""
    if media_type.startswith("image/") and (data := as_text(part.get("data"))):
        return image_part(data if ":" in data[:16] else f"data:{media_type};base64,{data}")
    return {"type": "text"} | {name: value for name, value in part.items() if name != "providerOptions"}
