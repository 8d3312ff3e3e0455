"""Turn the model spans and the tool spans of one agent into a trace."""

from itertools import chain
from typing import Any

from ....layout.values import as_dict
from ...records import NO_PARENT, Agent, Call, Message, ToolCall, Trace
from ...wires import Request, Transcript
from ...wires.requests import tool_call, tool_result
from ...wires.transcript import same_arguments
from .conventions import ToolUse
from .exchange import ModelCall, failure_of
from .spans import Span, moment, parsed


class TraceBuilder:
    """Takes one agent's spans in the order of their start."""

    def __init__(self, agent: Agent, first: Request) -> None:
        agent.sampling = first.settings or None
        self._trace = Trace(agent=agent, tools=first.tools or None)
        self._transcript = Transcript(first)
        self._tip = NO_PARENT
        self._unanswered: list[ToolCall] = []
        self._results: list[Message] = []
        """From the tool spans since the last call. The next prompt may or may not have them."""
        self._spans: list[Span] = []

    def awaits(self, call_id: str) -> bool:
        return any(call.id == call_id for call in self._unanswered)

    def add_call(self, given: ModelCall) -> None:
        span, exchange, transcript = given.span, given.exchange, self._transcript
        self._place_results(exchange.request.messages)
        prompt, source = transcript.add_prompt(exchange.request)
        positions = [transcript.add_reply(reply, prompt, exchange.response_id) for reply in exchange.replies]
        if exchange.served_model not in (None, given.model):
            source["served_model"] = exchange.served_model
        call = Call(
            model=given.model,
            message=positions[0] if positions else None,
            finish_reason=exchange.finish_reason,
            usage=exchange.usage,
            started_at=moment(span.start),
            seconds=_seconds(span),
            error=failure_of(span, "model"),
            source={"span_id": span.span_id} | source,
        )
        self._trace.calls.append(call)
        self._spans.append(span)
        if positions or prompt != NO_PARENT:
            self._tip = positions[0] if positions else prompt
        self._unanswered = list(exchange.replies[0].tool_calls or ()) if positions else []

    def add_tool(self, span: Span, use: ToolUse) -> None:
        name, failure, given = use.name, failure_of(span), use.result
        call_id = use.call_id or self._call_of(name, use.arguments)
        self._unanswered = [call for call in self._unanswered if call.id != call_id]
        result = tool_result(call_id, str(failure) if given is None and failure else given, is_error=failure)
        result.name = name
        result.extra = (result.extra or {}) | {"span_id": span.span_id, "seconds": _seconds(span)}
        self._results.append(result)
        self._spans.append(span)

    def _call_of(self, name: str | None, arguments: Any) -> str | None:
        """Find the call that a span without its id answers: by name, and among several by the arguments."""
        named = [call for call in self._unanswered if call.name == name]
        given = same_arguments(tool_call({"arguments": as_dict(parsed(arguments))}).arguments)
        return next(
            (call.id for call in [*(it for it in named if same_arguments(it.arguments) == given), *named]), None
        )

    def _place_results(self, prompt: list[Message]) -> None:
        """Add the results that the next prompt lacks. One that it has stays as the model saw it, and gets the notes."""
        shown = [message for message in reversed(prompt) if message.role == "tool"]
        for result in self._results:
            if (at := _position_in(shown, result)) is None:
                self._tip = self._transcript.extend([result], self._tip, reuse=False)
            else:
                message = shown.pop(at)
                message.name, message.extra = message.name or result.name, (result.extra or {}) | (message.extra or {})
        self._results.clear()

    def finish(self) -> Trace:
        self._place_results([])
        trace = self._trace
        trace.messages = self._transcript.messages
        trace.started_at = moment(min(span.start for span in self._spans))
        trace.finished_at = moment(max(span.end for span in self._spans))
        return trace


def _position_in(shown: list[Message], result: Message) -> int | None:
    """Look for a result by its call's id, and then by its text, since instrumentations disagree on the ids."""
    by_id = (at for at, it in enumerate(shown) if it.tool_call_id and it.tool_call_id == result.tool_call_id)
    by_text = (at for at, it in enumerate(shown) if it.content == result.content)
    return next(chain(by_id, by_text), None)


def _seconds(span: Span) -> float | None:
    return (span.end - span.start) / 1e9 if 0 < span.start <= span.end else None
