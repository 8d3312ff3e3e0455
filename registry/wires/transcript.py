"""Turn the calls that another program made, each with its whole prompt, into the messages of one trace."""

import json
from typing import Any

from ..records import NO_PARENT, Message, MessageTree, part_text
from .requests import Request
from .wire import Json, parsed_object, text_of


def same_arguments(arguments: str | None) -> str:
    """Give one text for arguments that differ only in spacing or order, as they do once a program has parsed them."""
    parsed = parsed_object(arguments or "{}")
    return str(arguments) if parsed is None else json.dumps(parsed, sort_keys=True)


def _fingerprint(message: Message) -> object:
    """What stays the same when a message is sent again. Its reasoning may not be."""
    content: Any = message.content or ""
    if not isinstance(content, str):
        is_text = None not in map(part_text, content)
        content = text_of(content) if is_text else json.dumps(content, sort_keys=True, default=repr)
    calls = tuple((call.id, call.name, same_arguments(call.arguments)) for call in message.tool_calls or ())
    return message.role, content, calls, message.tool_call_id


class Transcript(MessageTree):
    """`first` is the trace's first request, whose tools and settings are the trace's own."""

    def __init__(self, first: Request) -> None:
        super().__init__(_fingerprint)
        self._last = first
        self._kept: dict[str, tuple[int, object]] = {}
        """For each response or conversation that the provider keeps, where it ends and its instructions."""
        self._instructions: dict[int, object] = {}

    def add_prompt(self, request: Request) -> tuple[int, Json]:
        """Add what is new in a request. Return where its prompt ends, and what else changed since the call before."""
        messages, last = request.messages, self._last
        instructions = _fingerprint(messages[0]) if messages and messages[0].role == "system" else None
        parent, given_before = self._kept.get(request.follows or "", (NO_PARENT, None))
        for message in messages:
            message.sampled = False if message.role == "assistant" else None
        position = self.extend(messages[1:] if instructions and instructions == given_before else messages, parent)
        self._instructions[position] = instructions or given_before
        self._last = request
        changes: Json = {"tools": request.tools} if request.tools != last.tools else {}
        if request.settings != last.settings:
            changes["sampling"] = request.settings
        if request.follows and parent == NO_PARENT:
            changes["follows"] = request.follows
        return position, changes

    def add_reply(self, reply: Message, prompt: int, *names: str | None) -> int:
        """Add a reply, even if it is like an earlier one. A later request may follow it by one of its `names`."""
        reply.sampled = True
        position = self.extend([reply], prompt, reuse=False)
        self._kept |= {name: (position, self._instructions.get(prompt)) for name in names if name}
        return position
