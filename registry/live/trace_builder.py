"""A trace that a harness builds up message by message."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from ..errors import InputError
from ..recording import OpenEpisode, copy_trace
from ..records import Amendment, Call, Episode, Trace
from .awaitable import awaitable

CallLike = Call | dict[str, Any]


class TraceBuilder:
    """A trace of an open episode. Each method returns once its addition is committed."""

    def __init__(self, episode: OpenEpisode, trace_id: str) -> None:
        self.id = trace_id
        self._episode = episode

    def append(self, message: object, *, call: CallLike | None = None) -> int:
        """Add a message, with the model call that produced it if there is one, and return its position.

        It follows the message before it, unless its `parent` names another position, or -1 for a new conversation.
        """
        part = _addition({"messages": [message], "calls": [] if call is None else [call]})
        return self._episode.append(Episode(traces=[part]), self.id, call=part.calls.pop() if part.calls else None)

    def extend(self, messages: Iterable[object] = (), *, calls: Iterable[CallLike] = (), **fields: Any) -> int:
        """Add messages and calls and set further fields of `Trace`, in one commit. Return the first new position."""
        if "id" in fields:
            raise InputError("A trace keeps the id with which it began.")
        part = _addition({"messages": list(messages), "calls": list(calls), **fields})
        return self._episode.append(Episode(traces=[part]), self.id)

    def add_call(self, call: CallLike) -> None:
        """Add a model call, such as one that failed and so produced no message."""
        self.extend(calls=[call])

    def score(
        self, rewards: Mapping[str, Any] | float | None = None, *, metrics: Mapping[str, Any] | None = None
    ) -> None:
        """Give the trace rewards or metrics."""
        added = Amendment.parse(rewards, metrics, None)
        self.extend(rewards=added.rewards, weights=added.weights, metrics=added.metrics)

    aappend = awaitable(append)
    aextend = awaitable(extend)
    aadd_call = awaitable(add_call)
    ascore = awaitable(score)


def _addition(fields: dict[str, Any]) -> Trace:
    return copy_trace({"finished_at": datetime.now(UTC)} | fields)
