"""A trace's prompt: the messages that the model was shown before it first answered."""

from collections.abc import Iterable, Sequence
from typing import Any


def prompt_length(turns: Iterable[tuple[str, bool | None]]) -> int | None:
    """Count the prompt's messages, given each message's `role` and `sampled`. None means all of the messages.

    The first answer is the first message with `sampled=True`. In a trace that has no such message, the first answer is
    the first assistant message that is not marked as a few-shot example with `sampled=False`.
    """
    first_unmarked = None
    for position, (role, sampled) in enumerate(turns):
        if sampled:
            return position
        if first_unmarked is None and sampled is None and role == "assistant":
            first_unmarked = position
    return first_unmarked


def prompt_of(messages: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the prompt of a trace whose messages are `Message.to_dict()`s."""
    return list(messages[: prompt_length((message["role"], message.get("sampled")) for message in messages)])
