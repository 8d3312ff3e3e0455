"""What a span does and what it says, whichever convention it follows."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from ....layout.values import as_dict, as_text
from . import bodies, genai, langchain, logfire, openinference, vercel
from .exchange import Exchange
from .spans import Span, parsed

MODEL = {"llm", "chat", "text_completion", "generate_content", "completion", "responses"}
TOOL = {"tool", "execute_tool"}
NOT_GENERATION = {"embedding", "embeddings", "reranker", "rerank", "retriever", "retrieval", "pending", "step"}

_LANGSMITH_KIND = "langsmith.span.kind"
_OPERATION = (openinference.KIND, _LANGSMITH_KIND, "gen_ai.operation.name", "llm.request.type", "traceloop.span.kind")
_PROMPT = ("gen_ai.input.messages", "gen_ai.prompt", "ai.prompt.messages")
_REPLY = ("gen_ai.output.messages", "gen_ai.completion")
_NAME_OF_TEXT = re.compile(
    r"(?i)(prompt|message|input|output|completion|content|request|response|text|answer)s?([._](data|body|value|\d+))?$"
)


def operation(span: Span) -> str:
    """Say what a span does. Early conventions had no attribute for the operation."""
    # LangSmith calls a prompt template a chat, and gives a chain the usage of any reply that passes through.
    if span.scope == "langsmith" and span.get(_LANGSMITH_KIND) in ("chain", "prompt", "parser"):
        return "step"
    named = logfire.operation(span) or span.text(*_OPERATION) or vercel.operation(span)
    names_model = span.get("gen_ai.request.model", "llm.model_name")
    return (named or ("tool" if span.get("gen_ai.tool.name") else "llm" if names_model else "")).lower()


def agent_name(span: Span) -> str | None:
    named = span.text("gen_ai.agent.name", "agent.name")
    return named or (logfire.agents_value(span, "name") if logfire.operation(span) in ("agent", "guardrail") else None)


def read_exchange(span: Span) -> Exchange:
    """Read a model span in each convention, the most exact first."""
    span, exchange = genai.with_details(span), Exchange()
    if span.get(_LANGSMITH_KIND):
        asked, answer = (as_dict(parsed(span.get(name))) for name in ("gen_ai.prompt", "gen_ai.completion"))
        exchange = bodies.read_exchange(asked, answer, span.text("gen_ai.system"))
    if vercel.operation(span):
        exchange.fill_from(vercel.read_exchange(span))
    exchange.fill_from(genai.read_exchange(span))
    exchange.fill_from(openinference.read_exchange(span))
    if span.is_logfires:
        exchange.fill_from(logfire.read_exchange(span))
    _keep_unread_text(span, exchange)
    if exchange.finish_reason in ("stop", None) and exchange.replies and exchange.replies[0].tool_calls:
        exchange.finish_reason = "tool_calls"
    return exchange


def _keep_unread_text(span: Span, exchange: Exchange) -> None:
    """Take a prompt or a reply that holds no messages as one message, and mark the call if that may be wrong."""
    bare = openinference.bare_texts(span)
    if not exchange.request.messages and parsed(prompt := span.get(*_PROMPT) or bare[0]):
        exchange.request.messages = [genai.plain_message("user", prompt)]
        exchange.is_unread = _is_structure(prompt)
    if not exchange.replies and (reply := span.get(*_REPLY) or bare[1]) and not genai.listed(reply) and parsed(reply):
        exchange.replies = [genai.plain_message("assistant", reply)]
        # A model may well answer in JSON, but these two places never hold a bare answer.
        exchange.is_unread |= _is_structure(reply) and bool(span.get("gen_ai.output.messages", _LANGSMITH_KIND))
    if not (exchange.request.messages or exchange.replies):
        blank = (None, "", "[]", openinference.HIDDEN)
        texts = (name for name, value in span.attributes.items() if as_text(value) not in blank)
        exchange.is_unread = any(map(_NAME_OF_TEXT.search, texts))


def _is_structure(value: Any) -> bool:
    """Whether a value is JSON, which may have been cut short."""
    return not isinstance(value, str) or re.match(r'\s*(\[\s*)*\{\s*"', value) is not None


class ToolUse(NamedTuple):
    name: str | None
    call_id: str | None
    arguments: Any
    result: Any


def read_tool_use(span: Span) -> ToolUse:
    name = span.text("gen_ai.tool.name", "tool.name", "traceloop.entity.name", "ai.toolCall.name")
    call_id = span.text("gen_ai.tool.call.id", "tool_call.id", "tool.id", "ai.toolCall.id")
    arguments = span.get("gen_ai.tool.call.arguments", "input.value", "traceloop.entity.input", "ai.toolCall.args")
    result = span.get("gen_ai.tool.call.result", "output.value", "traceloop.entity.output", "ai.toolCall.result")
    if span.get(_LANGSMITH_KIND) and result is None:
        arguments, result = span.get("gen_ai.prompt"), parsed(span.get("gen_ai.completion"))
        result = result["output"] if as_dict(result).keys() == {"output"} else result
    if (message := langchain.message_fields(parsed(result))) and "tool_call_id" in message:
        call_id, result = call_id or as_text(message["tool_call_id"]), message["content"]
    elif span.scope in ("ai", "gen_ai") and isinstance(result, str) and result.startswith('"'):
        with suppress(ValueError):  # the Vercel AI SDK gives even a text as JSON
            result = json.loads(result)
    return ToolUse(
        name or logfire.agents_value(span, "name") or span.name.removeprefix("execute_tool ") or None,
        call_id,
        logfire.agents_value(span, "input") if arguments is None else arguments,
        logfire.agents_value(span, "output") if result is None else result,
    )
