"""OpenInference's conventions: messages as numbered attributes, and often the request and the response as they were."""

from typing import Any

from ....layout.values import as_dict, as_list, as_text
from ...records import Message
from ...wires import Json, Request
from ...wires.requests import chat_message, image_part, settings_of, tool_definition
from ...wires.wire import dicts, joined
from . import bodies
from .exchange import Exchange, one_turn, reason_of, usage_in
from .spans import Span, parsed, unflattened

KIND = "openinference.span.kind"
HIDDEN = "__REDACTED__"
_USAGE = {
    "prompt_tokens": ("llm.token_count.prompt",),
    "completion_tokens": ("llm.token_count.completion",),
    "total_tokens": ("llm.token_count.total",),
    "cached_input_tokens": ("llm.token_count.prompt_details.cache_read",),
    "cache_write_tokens": ("llm.token_count.prompt_details.cache_write",),
    "reasoning_tokens": ("llm.token_count.completion_details.reasoning",),
    "cost": ("llm.cost.total",),
}


def read_exchange(span: Span) -> Exchange:
    """Prefer the bodies, since an SDK keeps only 128 attributes of a span, which a long conversation outgrows."""
    asked, answer = (as_dict(parsed(span.get(name))) for name in ("input.value", "output.value"))
    # A chain that hands a provider's response on has that response as its output, but made no call.
    is_model = span.get(KIND) in ("LLM", "AGENT") or span.get("llm.model_name", "gen_ai.request.model")
    exchange = bodies.read_exchange(asked, answer, span.text("llm.system")) if is_model else Exchange()
    exchange.fill_from(_from_attributes(span))
    if span.get(KIND) == "LLM":  # a model without a chat template
        prompts = as_list(span.get("llm.prompts")) or [span.get("llm.prompts.0.prompt.text")]
        reply = span.text("llm.choices.0.completion.text")
        plain = Request(messages=[Message.user(text) for text in prompts if as_text(text) not in (None, "", HIDDEN)])
        exchange.fill_from(Exchange([Message(role="assistant", content=reply)] if reply else [], request=plain))
    return exchange


def bare_texts(span: Span) -> tuple[Any, Any]:
    """Return a model span's input and output as they came, unless the user had them hidden."""
    if span.get(KIND) != "LLM" or span.get("input.value") == HIDDEN:
        return None, None
    return span.get("input.value"), span.get("output.value")


def _from_attributes(span: Span) -> Exchange:
    parameters = as_dict(parsed(span.get("llm.invocation_parameters")))
    tools = [as_dict(item.get("tool")).get("json_schema") for item in dicts(unflattened(span.attributes, "llm.tools"))]
    request = Request(
        as_text(parameters.get("model")) or span.text("llm.request.model_name"),
        one_turn(_messages(span, "llm.input_messages", "user")),
        list(map(tool_definition, dicts(list(map(parsed, tools))) or dicts(parameters.get("tools")))),
        settings_of(parameters),
        as_text(parameters.get("previous_response_id")),
    )
    replies = _messages(span, "llm.output_messages", "assistant")
    return Exchange(
        one_turn(replies) if parameters.get("n") in (None, 1) else replies,
        reason_of(span.get("llm.finish_reason")),
        usage_in(span, _USAGE),
        span.text("llm.response.model_name", "llm.model_name"),
        request=request,
    )


def _messages(span: Span, prefix: str, role: str) -> list[Message]:
    listed = (as_dict(item.get("message")) for item in dicts(unflattened(span.attributes, prefix)))
    return [_message({"role": role} | fields) for fields in listed]


def _message(fields: Json) -> Message:
    parts = [as_dict(item.get("message_content")) for item in dicts(fields.get("contents"))]
    reasoning = joined((part.get("text") for part in parts if part.get("type") == "reasoning"), "\n\n")
    content = [_part(part) for part in parts if part.get("type") not in ("reasoning", "tool_use")]
    calls = [as_dict(item.get("tool_call")) for item in dicts(fields.get("tool_calls"))]
    if name := fields.get("function_call_name"):
        calls.append({"name": name, "arguments": fields.get("function_call_arguments_json")})
    named = {name: fields.get(name) for name in ("name", "tool_call_id")}
    role = "tool" if fields.get("tool_call_id") else "assistant" if fields["role"] == "model" else fields["role"]
    content = content or fields.get("content")
    return chat_message(named | {"role": role, "content": content, "reasoning": reasoning, "tool_calls": calls})


def _part(part: Json) -> Json:
    url = as_dict(as_dict(part.get("image")).get("image")).get("url")
    return image_part(url) if url else {"type": "text"} | part
