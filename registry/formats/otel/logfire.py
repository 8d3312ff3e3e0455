"""Logfire's own attributes: those of its OpenAI Agents spans, and the bodies on its spans of a provider's SDK."""

from ....layout.values import as_dict, as_text
from ...records import Usage
from ...wires import Json
from ...wires.requests import chat_message
from ...wires.wire import dicts
from . import bodies
from .exchange import Exchange
from .spans import Span, parsed

_AGENTS = "logfire.openai_agents"
_OPERATIONS = {"Function:": "tool", "Agent run:": "agent", "Guardrail ": "guardrail", "Embedding ": "embedding"}


def operation(span: Span) -> str | None:
    if span.get("logfire.span_type") == "pending_span":  # announces its parent, with the parent's attributes
        return "pending"
    template = span.text("logfire.msg_template") or ""
    named = (name for start, name in _OPERATIONS.items() if template.startswith(start))
    return next(named, None) if span.is_logfires else None


def agents_value(span: Span, name: str) -> str | None:
    """Return an attribute of an OpenAI Agents span. Their names, such as `name` and `input`, mean nothing elsewhere."""
    return span.text(name) if span.scope == _AGENTS else None


def ends_stream(span: Span) -> bool:
    """Whether this is the log with a streamed reply. An earlier span has the same call's request alone."""
    return (span.text("logfire.msg_template") or "").startswith("streaming response from ")


def read_exchange(span: Span) -> Exchange:
    if span.scope == _AGENTS:
        return _from_agents(span)
    answer = as_dict(parsed(span.get("response_data")))
    exchange = bodies.read_exchange(as_dict(parsed(span.get("request_data"))), answer, span.text("gen_ai.system"))
    exchange.usage = exchange.usage or Usage.reported(parsed(span.get("gen_ai.usage.raw")))
    reply = as_dict(answer.get("message")) or {"content": answer.get("combined_chunk_content")}
    if reply.get("content") or reply.get("tool_calls"):
        exchange.replies = [chat_message(reply | {"role": "assistant"})]
    return exchange


def _from_agents(span: Span) -> Exchange:
    settings = as_dict(parsed(span.get("model_settings", "model_config")))
    asked: Json = {name: value for name, value in settings.items() if name not in ("base_url", "include_usage")}
    asked["model"] = span.text("gen_ai.request.model")
    if (given := span.get("raw_input")) is not None or span.get("response"):
        response = as_dict(parsed(span.get("response")))  # the only place that has the instructions and the tools
        asked |= {name: response.get(name) for name in ("instructions", "tools", "previous_response_id")}
        exchange = bodies.read_exchange(asked | {"input": dicts(parsed(given)) or as_text(given)}, response)
    else:
        asked |= {"messages": parsed(span.get("input")), "tools": parsed(span.get("tools"))}
        exchange = bodies.read_exchange(asked, {})
        for output in dicts(parsed(span.get("output"))):
            if output.get("object") == "response":  # the SDK gathers a chat's stream in this form, under a made-up id
                exchange.replies += bodies.read_exchange({}, output | {"status": "completed"}).replies
            elif "role" in output:
                exchange.replies.append(chat_message(output))
    if span.get("gen_ai.request.model"):  # the spans of a turn and of a task repeat their calls' usage
        exchange.usage = exchange.usage or Usage.reported(parsed(span.get("usage")))
    return exchange
