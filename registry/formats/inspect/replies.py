"""Find which model call wrote each reply in a sample's own conversation."""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import NamedTuple

from ....layout.values import as_list
from .messages import Fields, said


class Said(NamedTuple):
    """A converted message, with the id that Inspect gave it. Older logs have no ids."""

    id: str | None
    fields: Fields

    @property
    def key(self) -> str:
        return self.id or said(self.fields)

    @property
    def text(self) -> str:
        content = self.fields["content"]
        return (content if isinstance(content, str) else "\n".join(p.get("text", "") for p in as_list(content))).strip()


class Exchange(NamedTuple):
    """A call that may be the policy's."""

    prompt_backwards: Iterable[Said]
    reply: Said


def locate(conversation: list[Said], exchanges: dict[int, Exchange]) -> dict[int, int]:
    """Return the position of each call's reply, by the call's number. Calls outside the conversation are left out."""
    replies = [
        position
        for position, message in enumerate(conversation)
        if message.fields["role"] == "assistant" and message.fields.get("sampled") is not False
    ]
    waiting = defaultdict[str | None, deque[int]](deque)
    for position in replies:
        for key in filter(None, (conversation[position].id, said(conversation[position].fields))):
            waiting[key].append(position)
    writers: dict[int, int] = {}
    for number, (_, reply) in exchanges.items():
        for positions in (waiting[reply.id], waiting[said(reply.fields)]):
            while positions and positions[0] in writers:
                positions.popleft()
            if positions:
                writers[positions.popleft()] = number
                break
    if len(writers) < min(len(replies), len(exchanges)):
        writers |= _writers_of_edited(conversation, exchanges, set(replies), writers)
    return {number: position for position, number in writers.items()}


def _writers_of_edited(
    conversation: list[Said], exchanges: dict[int, Exchange], replies: set[int], writers: dict[int, int]
) -> dict[int, int]:
    """Match the replies that an agent edited, and that so have another id and content than in their calls.

    `react()` replaces the call of its `submit` tool with the submitted answer. Such a reply is the first after the
    call's prompt, and starts with the text that the model wrote. Where several calls fit, the one whose prompt has the
    fewest further messages wrote it, and of those the last.
    """
    next_reply: dict[int, int] = {}
    for position in reversed(range(len(conversation) - 1)):
        if following := position + 1 if position + 1 in replies else next_reply.get(position + 1):
            next_reply[position] = following
    positions = {message.key: position for position, message in enumerate(conversation)}
    found, distances, matched = dict[int, int](), dict[int, int](), set(writers.values())
    for number, (prompt, reply) in exchanges.items():
        if number in matched:
            continue
        known = ((count, positions[each.key]) for count, each in enumerate(prompt) if each.key in positions)
        distance, last = next(known, (0, -1))
        if (position := next_reply.get(last)) is None or position in writers:
            continue
        if conversation[position].text.startswith(reply.text) and distance <= distances.get(position, distance):
            found[position], distances[position] = number, distance
            positions[reply.key] = position  # later prompts hold the reply as it was before the edit
    return found
