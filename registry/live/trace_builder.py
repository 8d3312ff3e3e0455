"""A trace that a harness builds up message by message."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, Unpack

from ..errors import InputError
from ..recording import OpenEpisode, copy_trace
from ..records import Amendment, Call, Episode, Trace
from ..records.keywords import TraceUpdateKeywords
from .awaitable import awaitable

CallLike = Call | dict[str, Any]


class TraceBuilder:
    """A trace of an open episode. Each method returns once its addition is committed."""

    def __init__(self, episode: OpenEpisode, trace_id: str) -> None:
        self.id = trace_id
        self._episode = episode

    def append(self, message: object, *, call: CallLike | None = None) -> int:
        """Add a message, and return its position.

        The message follows the one before it, unless its `parent` names another position, or -1 for a new conversation.

        Args:
            message: A `Message`, or any provider's form of one, as a dict or an SDK object.
            call: The model call that produced the message.

        Raises:
            InputError: The message or the call is not valid.
            ConflictError: The episode has ended.
            StorageError: The run is finished, or the database or the disk failed.

        Example:
            trace.append({"role": "assistant", "content": "4"}, call={"usage": {"input_tokens": 9, "output_tokens": 1}})
        """
        part = _addition({"messages": [message], "calls": [] if call is None else [call]})
        return self._episode.append(Episode(traces=[part]), self.id, call=part.calls.pop() if part.calls else None)

    def extend(
        self, messages: Iterable[object] = (), *, calls: Iterable[CallLike] = (), **fields: Unpack[TraceUpdateKeywords]
    ) -> int:
        """Add messages and calls and set further fields, in one commit. Return the first new message's position.

        Args:
            messages: The messages, each in any form that `append` takes.
            calls: The model calls.
            **fields: Further fields of `Trace`, such as `stop_condition`. The `id` cannot change.

        Raises:
            InputError: A message, a call or a field is not valid.
            ConflictError: The episode has ended.
            StorageError: The run is finished, or the database or the disk failed.

        Example:
            trace.extend([Message.user("Go on.")], stop_condition="max_turns")
        """
        if "id" in fields:
            raise InputError("A trace keeps the id with which it began.")
        part = _addition({"messages": list(messages), "calls": list(calls), **fields})
        return self._episode.append(Episode(traces=[part]), self.id)

    def add_call(self, call: CallLike) -> None:
        """Add a model call that produced no message, such as a call that failed.

        Args:
            call: A `Call`, or its fields.

        Raises:
            InputError: The call is not valid.
            ConflictError: The episode has ended.
            StorageError: The run is finished, or the database or the disk failed.

        Example:
            trace.add_call({"model": "gpt-5-mini", "error": "The connection was lost."})
        """
        self.extend(calls=[call])

    def score(
        self, rewards: Mapping[str, Any] | float | None = None, *, metrics: Mapping[str, Any] | None = None
    ) -> None:
        """Give the trace rewards or metrics. A score replaces the trace's earlier score of that name.

        Args:
            rewards: Scores by name, each a number or `{"score": 1, "weight": 0.5}`, or a lone number.
            metrics: Numbers by name, which add nothing to the reward.

        Raises:
            InputError: A score is not a number.
            ConflictError: The episode has ended, or has a reward of its own with this name and another value.
            StorageError: The run is finished, or the database or the disk failed.

        Example:
            trace.score({"correct": 1.0}, metrics={"steps": 3})
        """
        added = Amendment.parse(rewards, metrics, None)
        self.extend(rewards=added.rewards, weights=added.weights, metrics=added.metrics)

    aappend = awaitable(append)
    aextend = awaitable(extend)
    aadd_call = awaitable(add_call)
    ascore = awaitable(score)


def _addition(fields: dict[str, Any]) -> Trace:
    return copy_trace({"finished_at": datetime.now(UTC)} | fields)
