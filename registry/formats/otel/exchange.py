"""What a model span says about its call, whichever convention it follows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ....layout.values import as_dict
from ...records import Failure, Message, Usage
from ...wires import Answer, Json, Request, finish_reason
from ...wires.requests import tool_definition
from .spans import Span


@dataclass
class Exchange(Answer):
    """An answer, with what was asked."""

    request: Request = field(default_factory=Request)
    is_unread: bool = False
    """Whether the span has content in a form that gave no messages."""

    def fill_from(self, other: "Exchange") -> None:
        """Take what this lacks from another account of the same call."""
        if self.is_unread and other.request.messages and not other.is_unread:
            self.request.messages, self.replies = other.request.messages, other.replies or self.replies
            self.is_unread = False
        is_unread = self.is_unread or (other.is_unread and not self.request.messages)
        if self.usage and other.usage and _counts(self.usage) == _counts(other.usage):
            self.usage = other.usage.model_copy(update=self.usage.model_dump(exclude_none=True))
        for ours, theirs in ((self.request, other.request), (self, other)):
            vars(ours).update({name: value for name, value in vars(theirs).items() if not getattr(ours, name)})
        self.is_unread = is_unread


@dataclass
class ModelCall:
    span: Span
    exchange: Exchange

    @property
    def model(self) -> str | None:
        return self.exchange.request.model or self.exchange.served_model


def _counts(usage: Usage) -> tuple[int | None, int | None]:
    return usage.input_tokens, usage.output_tokens


def definition_of(tool: Json) -> Json:
    """Read a tool's definition. The Vercel AI SDK has its parameters under `inputSchema`."""
    return tool_definition({"parameters" if name == "inputSchema" else name: value for name, value in tool.items()})


def usage_in(span: Span, names: Mapping[str, Sequence[str]]) -> Usage | None:
    """Read a usage. `names` has the attributes that may stand for each key of a provider's."""
    return Usage.reported({key: _number(span.get(*attributes)) for key, attributes in names.items()})


def _number(value: Any) -> Any:
    return int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 20 else value


def reason_of(given: Any) -> str | None:
    if not given or not isinstance(given, str):
        return None
    return "tool_calls" if given in ("tool_call", "tool-calls") else finish_reason(given)


def one_turn(messages: list[Message]) -> list[Message]:
    """Join the assistant's neighbouring messages where they are the items of one turn of the Responses API."""
    joined: list[Message] = []
    for message in messages:
        last = joined[-1] if joined else None
        if last and last.role == message.role == "assistant" and not (last.content and message.content):
            last.content = last.content or message.content
            last.reasoning = "\n\n".join(filter(None, (last.reasoning, message.reasoning))) or None
            last.tool_calls = [*(last.tool_calls or ()), *(message.tool_calls or ())] or None
        else:
            joined.append(message)
    return joined


def failure_of(span: Span, stage: str | None = None) -> Failure | None:
    if span.error is None and not span.get("error.type"):
        return None
    raised = (event["attributes"] for event in reversed(span.events) if event["name"] == "exception")
    exception: Json = as_dict(next(raised, None))
    texts = {name: str(exception.get(f"exception.{name}") or "") for name in ("type", "message", "stacktrace")}
    status = span.get("http.response.status_code")
    return Failure(
        type=texts["type"] or span.text("error.type"),
        message=texts["message"] or span.error or "",
        stage=stage,
        status_code=status if type(status) is int and 400 <= status < 600 else None,
        traceback=texts["stacktrace"] or None,
    )
