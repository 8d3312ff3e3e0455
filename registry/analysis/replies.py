"""Count the replies that were filtered, refused or empty. They are scored like any other, and so lower the mean."""

from collections import Counter
from collections.abc import Container, Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from ..queries import FILTER_REASONS, Reader, RunSnapshot, suspect_episodes
from ..records import ASSISTANT_ROLES, parts_of


class Replies(NamedTuple):
    """A reply counts as one of these at most."""

    filtered_replies: int
    refused_replies: int
    empty_replies: int


def count_replies(registry: Reader, run_id: str) -> Replies:
    """Count over the current episodes of a run, given by its whole id."""
    with registry.store.read() as connection:
        return read_replies(RunSnapshot.of(connection, run_id))


def read_replies(run: RunSnapshot) -> Replies:
    counts: Counter[str | None] = Counter()
    for episode, blank in suspect_episodes(run):
        for number, trace in enumerate(episode["traces"]):
            counts.update(_faults(trace, {position for at, position in blank if at == number}))
    return Replies(counts["filtered"], counts["refused"], counts["empty"])


def _stopped_as(finish_reason: str | None) -> str | None:
    reason = (finish_reason or "").lower()
    return "refused" if reason == "refusal" else "filtered" if reason.startswith(FILTER_REASONS) else None


def _faults(trace: dict[str, Any], blank: Container[int]) -> Iterator[str | None]:
    """Yield what is wrong with each reply, if anything. `blank` has the messages with no text and no tool calls."""
    messages = trace["messages"]
    replies = [at for at, item in enumerate(messages) if item["role"] in ASSISTANT_ROLES and item.get("sampled", True)]
    stops: dict[int, str | None] = {}
    unplaced: list[str | None] = []
    for call in trace["calls"]:
        stop = _stopped_as(call.get("finish_reason"))
        if "message" in call:
            stops[call["message"]] = stop
        elif "error" not in call:
            unplaced.append(stop)
        else:
            yield stop
    # A harness need not say which message a call gave, or may give only the trace's finish reason.
    if not any(_stopped_as(call.get("finish_reason")) for call in trace["calls"]):
        stops, unplaced = {}, [_stopped_as(trace.get("finish_reason"))]
    others = [position for position in reversed(replies) if position not in stops]
    for position, stop in (*stops.items(), *zip_longest(others, reversed(unplaced))):
        yield stop if position is None else _fault(messages[position], stop, is_blank=position in blank)


def _fault(message: dict[str, Any], stop: str | None, *, is_blank: bool) -> str | None:
    types = {part.type for part in parts_of(message)}
    if "refusal" in types:
        return "refused"
    says_more = bool(types - {"text", "reasoning"})
    return stop or ("empty" if is_blank and not says_more else None)
