"""Find the spans that report the same call as another span beside them, so that the call counts once.

An instrumentation reports a call once, so two of its spans are two calls, however alike. Spans of two instrumentations
are one call if one lies within the other in time, and they agree in all that both say.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from ...records import Message
from . import logfire
from .conventions import read_tool_use
from .exchange import Exchange, ModelCall, failure_of
from .openinference import HIDDEN, KIND
from .spans import Span

_CLOCK_SLACK = 5 * 10**6  # in nanoseconds. JavaScript starts a span on a whole millisecond.
_RELEASE = re.compile(r"-(\d{4}-\d\d-\d\d|\d{8}|\d{4}|latest)$")
_MADE_UP_IDS = ("run-", "lc_run-", "aitxt-", "aiobj-", "__fake_id__")
"""How a framework's response id starts when the id is not the provider's."""


def _instrumentation(span: Span) -> tuple[str, bool]:
    return span.scope, KIND in span.attributes


def _side_by_side(spans: Iterable[Span], is_same: Callable[[Span, Span], bool]) -> list[list[Span]]:
    """Group the spans of each event, outermost first. A group has at most one span of each instrumentation."""
    groups: list[list[Span]] = []
    under_way = defaultdict[tuple[str, bool], list[list[Span]]](list)
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        own, fitting = _instrumentation(span), list[list[Span]]()
        for other in sorted(under_way.keys() - {own}):
            under_way[other] = [group for group in under_way[other] if group[0].end > span.start]
            free = (group for group in under_way[other] if own not in map(_instrumentation, group))
            fitting += [group for group in free if all(is_same(member, span) for member in group)]
        if fitting:  # taking the group that ends first leaves the longer ones for the spans that need them
            min(fitting, key=lambda group: group[0].end).append(span)
        else:
            groups.append([span])
            under_way[own].append(groups[-1])
    return groups


def _is_within(first: Span, second: Span) -> bool:
    """Whether either span lies within the other. `first` does not start later."""
    return second.end <= first.end + _CLOCK_SLACK or second.start <= first.start + _CLOCK_SLACK


def distinct_calls(calls: dict[str, ModelCall], depth: Callable[[Span], int]) -> dict[str, ModelCall]:
    """Return each call once, in the order of their start, with all that its spans say."""
    calls = _with_streams_joined(calls)

    def is_same(first: Span, second: Span) -> bool:
        return _is_same_call(calls[first.span_id], calls[second.span_id])

    distinct: dict[str, ModelCall] = {}
    for group in _side_by_side((call.span for call in calls.values()), is_same):
        exchange = calls[group[-1].span_id].exchange  # the innermost span is nearest to what the provider saw
        for outer in reversed(group[:-1]):
            exchange.fill_from(calls[outer.span_id].exchange)
        span = max(group, key=depth)  # a framework's span lies under the agent that made the call
        distinct[span.span_id] = ModelCall(span, exchange)
    return distinct


def _with_streams_joined(calls: dict[str, ModelCall]) -> dict[str, ModelCall]:
    """Give each of Logfire's streamed replies to the span of its request."""
    joined: dict[str, ModelCall] = {}
    unanswered = defaultdict[str, list[ModelCall]](list)
    for span_id, call in calls.items():
        span, exchange = call.span, call.exchange
        if span.is_logfires:
            waiting = unanswered[repr((span.scope, exchange.request))]
            if logfire.ends_stream(span) and waiting:
                asked = waiting.pop().span
                whole = replace(
                    span, span_id=asked.span_id, key=asked.key, parent_id=asked.parent_id, start=asked.start
                )
                joined[asked.span_id] = ModelCall(whole, exchange)
                continue
            if not (exchange.replies or exchange.usage or failure_of(span) or logfire.ends_stream(span)):
                waiting.append(call)
        joined[span_id] = call
    return joined


def _is_same_call(first: ModelCall, second: ModelCall) -> bool:
    ours, theirs = first.exchange, second.exchange
    if (our_id := _response_id(ours)) and (their_id := _response_id(theirs)):
        # Some servers give every reply the same id, so the id alone does not prove much.
        if our_id != their_id or _agree(_output_tokens(ours), _output_tokens(theirs)) is False:
            return False
        return False not in (_agree(_reply(ours), _reply(theirs)), _share_question(ours, theirs)) or (
            _agree(_input_tokens(ours), _input_tokens(theirs)) is True
        )
    if not _is_within(first.span, second.span) or bool(failure_of(first.span)) != bool(failure_of(second.span)):
        return False
    if _models(ours) and _models(theirs) and _models(ours).isdisjoint(_models(theirs)):
        return False
    findings = [_agree(read(ours), read(theirs)) for read in (_input_tokens, _output_tokens, _reply)]
    findings.append(_share_question(ours, theirs))
    return True in findings and False not in findings


def _agree(ours: Any, theirs: Any) -> bool | None:
    return None if ours is None or theirs is None else ours == theirs


def _response_id(exchange: Exchange) -> str | None:
    return None if (exchange.response_id or "").startswith(_MADE_UP_IDS) else exchange.response_id


def _models(exchange: Exchange) -> set[str]:
    names = filter(None, (exchange.request.model, exchange.served_model))
    return {_RELEASE.sub("", name.lower().rpartition("/")[2]) for name in names}


def _input_tokens(exchange: Exchange) -> int | None:
    """Return the count only where no cache was used, since instrumentations differ on whether it includes the cache."""
    usage = exchange.usage
    return usage.input_tokens if usage and not (usage.cached_input_tokens or usage.cache_write_tokens) else None


def _output_tokens(exchange: Exchange) -> int | None:
    return exchange.usage.output_tokens if exchange.usage else None


def _text(message: Message) -> str:
    """Return a message's text without spaces, since instrumentations join its parts differently."""
    return "" if message.text == HIDDEN else "".join(message.text.split())


def _reply(exchange: Exchange) -> tuple[str, list[str | None]] | None:
    if exchange.is_unread or not exchange.replies:
        return None
    text, names = _text(exchange.replies[0]), [call.name for call in exchange.replies[0].tool_calls or ()]
    return (text, names) if text or names else None


def _share_question(ours: Exchange, theirs: Exchange) -> bool | None:
    """Whether the user's last message in one prompt is in the other, which may have lost some to an SDK's limits."""
    first, second = (
        [text for message in each.request.messages if message.role == "user" and (text := _text(message))]
        for each in (ours, theirs)
    )
    if ours.is_unread or theirs.is_unread or not (first and second):
        return None
    return first[-1] in second or second[-1] in first


def repeated_tools(spans: list[Span]) -> set[str]:
    """Return the ids of the tool spans that repeat another instrumentation's span."""
    uses = {span.span_id: read_tool_use(span) for span in spans}

    def is_same(first: Span, second: Span) -> bool:
        ours, theirs = uses[first.span_id], uses[second.span_id]
        is_alike = _agree(ours.call_id, theirs.call_id)
        is_alike = ours.result == theirs.result if is_alike is None else is_alike
        return is_alike and ours.name == theirs.name and _is_within(first, second)

    return {span.span_id for group in _side_by_side(spans, is_same) for span in group[1:]}
